package pipeline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"ninferkit/internal/pipeline/lock"
	"ninferkit/recipes"
)

// checkPins holds the inputs to the recipe's hashes, and names all that differ.
func (c *conversion) checkPins(ctx context.Context, inputs map[string]lock.Input) error {
	var errs []error
	compare := func(pin recipes.Input, what, got, want string) {
		if got == "" {
			errs = append(errs, fmt.Errorf("%s: %s is pinned, but there is no such file", pin.Origin, what))
		} else if got != want && got != lock.Unhashed {
			errs = append(errs, fmt.Errorf("%s: %s has the SHA-256 %s, but is pinned to %s; use the revision that the pin was made for, or update the pin",
				pin.Origin, what, got, want))
		}
	}
	for _, s := range c.sources {
		pin, known := c.pins[s.inputName()], inputs[s.inputName()].Files
		names := slices.Sorted(maps.Keys(pin.Files))
		hashes, err := c.hashFiles(ctx, s.hub, s.OpenFile, slices.DeleteFunc(slices.Clone(names), func(name string) bool { return known[name] != "" }))
		if err != nil {
			return err
		}
		maps.Copy(hashes, known)
		for _, name := range names {
			compare(pin, s.Path(name), hashes[name], pin.Files[name])
		}
	}
	for _, role := range c.roles() {
		if pin := c.pins[resourceInput+role]; pin.SHA256 != "" {
			compare(pin, c.resources[role].origin, sum(c.resources[role].read), pin.SHA256)
		}
	}
	if pin := c.pins[sourceInput+CalibrationSource]; c.statistics != nil {
		for _, name := range slices.Sorted(maps.Keys(pin.Files)) {
			beside := c.statistics.found
			beside.Name = path.Join(path.Dir(filepath.ToSlash(beside.Name)), name)
			hash, err := c.hashLone(ctx, beside)
			if err != nil {
				return err
			}
			compare(pin, beside.Name, hash, pin.Files[name])
		}
	}
	if pin := c.pins[rankingInput]; pin.SHA256 != "" && c.ranking != nil {
		hash, err := c.hashLone(ctx, c.ranking.File)
		if err != nil {
			return err
		}
		compare(pin, c.Ranking, hash, pin.SHA256)
	}
	return errors.Join(errs...)
}

// hashesAskedFor reports whether a lock or a pin depends on the inputs' bytes.
func (c *conversion) hashesAskedFor() bool {
	return c.Lock != "" || slices.ContainsFunc(slices.Collect(maps.Values(c.pins)), func(pin recipes.Input) bool {
		return pin.SHA256 != "" || len(pin.Files) > 0
	})
}
