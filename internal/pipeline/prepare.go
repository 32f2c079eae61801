package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"ninferkit/internal/arch"
	"ninferkit/internal/artifact/compat"
	"ninferkit/internal/atomicfile"
	"ninferkit/internal/checkpoint/hub"
	"ninferkit/internal/ordered"
	"ninferkit/internal/pipeline/plan"
	"ninferkit/recipes"
)

// prepare does the cheap checks first, since the last step may download for hours.
func (c *conversion) prepare(ctx context.Context) error {
	if err := c.loadRecipes(); err != nil {
		return err
	}
	if err := c.completeOptions(); err != nil {
		return err
	}
	if err := errors.Join(c.checkDestination(), c.loadLock()); err != nil {
		return err
	}
	c.finder.VerifyAll = c.hashesAskedFor()
	if err := c.rehearse(ctx); err != nil {
		return err
	}
	return c.examine(ctx)
}

// rehearse makes a dry run of a build that a pin, a lock or an engine may yet
// refuse, so that the refusal does not wait for a download.
func (c *conversion) rehearse(ctx context.Context) error {
	if _, isID := hub.ParseID(c.Model); exists(c.Model) || !isID || c.dry || !c.hashesAskedFor() && c.RequireEngine == "" {
		return nil
	}
	snapshot, err := c.finder.Repository(ctx, c.Model)
	if err != nil {
		return err
	} else if !snapshot.Online() {
		return nil
	}
	quiet := c.Options
	quiet.Note, quiet.Progress = nil, nil
	r := newConversion(quiet)
	defer r.close()
	r.dry, r.recipe, r.override, r.pins, r.locked, r.finder = true, c.recipe, c.override, c.pins, c.locked, c.finder
	return r.examine(ctx)
}

// examine opens the inputs, plans the artifact and judges both.
func (c *conversion) examine(ctx context.Context) error {
	if err := c.loadModel(ctx); err != nil {
		return err
	}
	var err error
	if c.choices, err = c.resolve(); err != nil {
		return err
	}
	textErr := c.loadText(ctx)
	if textErr != nil && (c.base.hub != nil && !c.dry || ctx.Err() != nil) {
		return textErr
	}
	tensors, tensorErr := c.findTensors(ctx)
	if err := errors.Join(textErr, tensorErr); err != nil {
		return err
	}
	if c.plan, err = c.makePlan(); err != nil {
		return err
	}
	if err := errors.Join(c.judge(), c.prepareMethods(ctx), c.checkInputs(ctx)); err != nil || c.dry {
		return err
	}
	if c.ModelCard {
		if err := c.draftCard(ctx); err != nil {
			return fmt.Errorf("--model-card: %w", err)
		}
	}
	c.jobs, err = c.makeJobs(tensors)
	return err
}

// judge finds out which engines will run the plan.
func (c *conversion) judge() error {
	divisors := map[string]float32{}
	for _, auxiliary := range c.plan.Auxiliaries {
		divisors[auxiliary.ID] = auxiliary.Value
	}
	c.verdict = compat.Check(&c.plan.Directory, divisors)
	if c.RequireEngine == "" {
		return nil
	}
	return c.verdict.Require(c.RequireEngine)
}

// checkDestination anticipates the writer's own check.
func (c *conversion) checkDestination() error {
	if c.dry {
		return nil
	}
	// A killed conversion may have placed a report, which is not to count as taken.
	if err := atomicfile.Recover(c.Out); err != nil {
		return err
	}
	taken := map[string]bool{}
	if c.Lock != "" {
		taken[absolute(c.Lock)] = true
	}
	for _, path := range append([]string{c.Out, c.Out + ReportSuffix}, c.cardPaths()...) {
		switch info, err := os.Lstat(path); {
		case taken[absolute(path)]:
			return fmt.Errorf("two of the files to write are both %s; choose another --out or --lock", path)
		case err == nil && info.IsDir():
			return fmt.Errorf("%s is a folder; name a file to write, such as model.ninfer", path)
		case err == nil && !c.Force:
			return fmt.Errorf("%s: %w", path, fs.ErrExist)
		}
		taken[absolute(path)] = true
	}
	return nil
}

func (c *conversion) loadRecipes() error {
	var recipeErr, overrideErr error
	c.recipe, recipeErr = recipes.Load(c.Recipe)
	if c.Override != "" {
		c.override, overrideErr = recipes.Load(c.Override)
	}
	return errors.Join(recipeErr, overrideErr)
}

func (c *conversion) loadModel(ctx context.Context) (err error) {
	if c.base, err = c.openSource(ctx, recipes.BaseSource, c.Model); err != nil {
		return err
	}
	config, err := c.base.Config(ctx)
	if err != nil {
		return err
	}
	if c.model, err = arch.FromCheckpoint(config, c.Components); err != nil {
		return fmt.Errorf("%s: %w", c.base.Path("config.json"), err)
	}
	if err := errors.Join(c.addDrafters(ctx), c.adopt(ctx)); err != nil {
		return err
	}
	if !c.Proposal {
		return nil
	}
	if err := c.openRanking(ctx); err != nil {
		return fmt.Errorf("--ranking: %w", err)
	}
	c.ProposalRows = cmp.Or(c.ProposalRows, DefaultProposalRows)
	if err := c.model.AddProposal(c.ProposalRows); err != nil {
		return fmt.Errorf("%w; set --proposal-rows", err)
	}
	return nil
}

func (c *conversion) resolve() (*recipes.Choices, error) {
	model := c.describe(slices.Sorted(maps.Keys(c.Sources)))
	var overrides []*recipes.Recipe
	if c.override != nil {
		overrides = append(overrides, c.override)
	}
	choices, err := recipes.Resolve(model, c.recipe, overrides...)
	if err == nil {
		c.applyMethod(choices)
	}
	return choices, err
}

func (c *conversion) makePlan() (*plan.Plan, error) {
	// No path, version or time: the same inputs are to give the same file anywhere.
	provenance := ordered.Object{{Key: "converter", Value: "ninferkit"}, {Key: "recipe", Value: c.recipe.Name()}}
	if c.override != nil {
		provenance.Set("override", c.override.Name())
	}
	if methods := c.ownMethods(); len(methods) > 0 {
		provenance.Set("methods", methods)
	}
	text, err := ordered.Marshal(provenance)
	if err != nil {
		return nil, err
	}
	sizes := map[string]int64{}
	for role, r := range c.resources {
		sizes[role] = int64(len(r.data))
	}
	return plan.New(plan.Input{Model: c.model, Choices: c.choices, ResourceBytes: sizes, Divisors: c.divisors, Name: c.Name, Provenance: text})
}
