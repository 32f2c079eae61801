package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"ninferkit/internal/arch"
	"ninferkit/internal/checkpoint"
)

// addDrafters reads the config of each selected drafter from the source of its name.
func (c *conversion) addDrafters(ctx context.Context) error {
	var errs []error
	for _, name := range arch.DrafterComponents {
		if slices.Contains(c.Components, name) {
			errs = append(errs, c.addDrafter(ctx, name))
		}
	}
	return errors.Join(errs...)
}

func (c *conversion) addDrafter(ctx context.Context, name string) error {
	if _, given := c.Sources[name]; !given {
		return fmt.Errorf("the component %s is a checkpoint of its own; give it with --source %[1]s=PATH, or drop it from --components", name)
	}
	s, err := c.sourceNamed(ctx, name)
	if err != nil {
		return err
	}
	config, err := s.Config(ctx)
	if err != nil {
		return err
	}
	if err := c.model.AddDrafter(name, config); err != nil {
		return fmt.Errorf("%s: %w", s.Path(checkpoint.ConfigName), err)
	}
	return nil
}
