package pipeline

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"ninferkit/format"
	"ninferkit/internal/atomicfile"
	"ninferkit/internal/checkpoint"
	"ninferkit/internal/cli"
	"ninferkit/internal/ordered"
	"ninferkit/internal/pipeline/lock"
	"ninferkit/recipes"
)

// loadLock reads the lock that a locked build is held to. Otherwise it makes sure
// that writing one will destroy nothing but an older lock.
func (c *conversion) loadLock() error {
	if c.Lock == "" {
		return nil
	}
	text, err := checkpoint.ReadJSON(c.Lock)
	switch {
	case errors.Is(err, fs.ErrNotExist) && c.Locked:
		return fmt.Errorf("--locked: %w; build once without --locked to write it", err)
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("--lock: %w", err)
	}
	old, err := lock.Parse(text)
	if err != nil && (c.Locked || !c.Force) {
		return fmt.Errorf("--lock %s: %w", c.Lock, err)
	}
	if c.Locked {
		c.locked = old
	}
	return nil
}

// checkInputs records the inputs, and holds them to the pins and the lock.
func (c *conversion) checkInputs(ctx context.Context) error {
	inputs, err := c.describeInputs(ctx)
	if err != nil {
		return err
	}
	c.record = &lock.Lock{Version: lock.Version, Converter: cli.Version(), Inputs: inputs}
	if c.record.Settings, err = c.settings(); err != nil {
		return err
	}
	err = c.checkPins(ctx, inputs)
	if c.Locked {
		err = errors.Join(err, c.explainDrift(c.locked.InputDrift(c.record)))
	}
	return err
}

func (c *conversion) settings() (lock.Settings, error) {
	s := lock.Settings{Method: string(c.Method), Name: c.Name, MaxFileBytes: cmp.Or(c.MaxFileBytes, format.DefaultMaxFileBytes)}
	for _, component := range c.model.Components() {
		s.Components = append(s.Components, component.Name)
	}
	if c.model.Proposal != nil {
		s.ProposalRows = c.model.Proposal.Rows
	}
	var recipeErr, overrideErr error
	s.Recipe, recipeErr = identify(c.recipe)
	if c.override != nil {
		s.Override, overrideErr = identify(c.override)
	}
	return s, errors.Join(recipeErr, overrideErr)
}

// identify hashes a recipe's meaning, so that comments, layout and the
// description may change.
func identify(recipe *recipes.Recipe) (lock.Recipe, error) {
	var members ordered.Object
	text, err := json.Marshal(recipe)
	if err == nil {
		err = members.UnmarshalJSON(text)
	}
	if err == nil {
		members.Set("description", "")
		text, err = ordered.Style{SortKeys: true}.Marshal(members)
	}
	return lock.Recipe{Name: recipe.Name(), SHA256: sum(text)}, err
}

func (c *conversion) explainDrift(drift []string) error {
	if len(drift) == 0 {
		return nil
	}
	return fmt.Errorf("the build has drifted from %s:\n  %s\nUndo that, or accept it by building without --locked", c.Lock, strings.Join(drift, "\n  "))
}

// checkOutputs records the finished files, and holds them to the lock.
func (c *conversion) checkOutputs(files []File) error {
	for _, file := range files {
		c.record.Outputs = append(c.record.Outputs, lock.Output{Name: filepath.Base(file.Path), Bytes: file.Bytes, SHA256: file.SHA256})
	}
	if !c.Locked {
		return nil
	}
	drift := c.locked.OutputDrift(c.record.Outputs)
	if len(drift) > 0 {
		drift = append(drift, fmt.Sprintf("the inputs are the same; this converter is %s, and the lock's was %s", c.record.Converter, c.locked.Converter))
	}
	return c.explainDrift(drift)
}

// commit publishes the artifact and then the lock. The lock is not one of the
// writer's attachments, as it replaces an older one without --force.
func (c *conversion) commit(w *format.Writer) (err error) {
	if c.Lock == "" || c.Locked {
		return w.Commit()
	}
	set, err := atomicfile.Begin(c.Lock, atomicfile.Options{Overwrite: true, MakeFolders: true})
	if err != nil {
		return fmt.Errorf("--lock: %w", err)
	}
	defer func() { err = errors.Join(err, set.Discard()) }()
	if err := errors.Join(cli.WriteJSON(set.Main(), c.record), set.Main().Sync()); err != nil {
		return fmt.Errorf("--lock: %w", err)
	}
	if err := w.Commit(); err != nil {
		return err
	}
	return set.Commit()
}
