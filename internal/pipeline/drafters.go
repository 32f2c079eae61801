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

// checkSelector compares a DFlash2 drafter with the tokenizer.
func (c *conversion) checkSelector(tokens int) error {
	if d := c.model.DFlash2; d != nil && d.SelectorTopK > tokens {
		return fmt.Errorf("%s: selector_top_k is %d, but the tokenizer has only %d tokens", c.Sources[d.Component], d.SelectorTopK, tokens)
	}
	return nil
}

// sourceNamed returns a source, which it opens on first use.
func (c *conversion) sourceNamed(ctx context.Context, name string) (*source, error) {
	if s := c.opened(name); s != nil {
		return s, nil
	}
	return c.openSource(ctx, name, c.Sources[name])
}

func (c *conversion) opened(name string) *source {
	if i := slices.IndexFunc(c.sources, func(s *source) bool { return s.name == name }); i >= 0 {
		return c.sources[i]
	}
	return nil
}
