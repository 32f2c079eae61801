package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"ninferkit/format"
	"ninferkit/format/quant"
	"ninferkit/internal/arch"
	"ninferkit/internal/cli"
	"ninferkit/internal/pipeline/fit"
	"ninferkit/internal/pipeline/plan"
	"ninferkit/recipes"
)

// A Fitted recipe is the answer of [Fit].
type Fitted struct {
	Recipe []byte // YAML, to be stored at Options.Out
	Bytes  int64  // of all the files of the artifact that it gives
}

// Fit returns a recipe under which the conversion that options describe takes at
// most size bytes, with the bits where they are estimated to do the most good.
// It extends Options.Recipe, or the architecture's usual one, and chooses anew
// among q4 to q8 for the text objects that have one of them.
func Fit(ctx context.Context, options Options, size int64) (*Fitted, error) {
	c := newConversion(options)
	defer c.close()
	c.fitting = true
	f := &fitter{conversion: c, description: fmt.Sprintf("Formats chosen by convert fit for at most %d bytes.", size)}
	if err := f.prepare(ctx); err != nil {
		return nil, err
	}
	if err := f.measure(ctx); err != nil {
		return nil, err
	}
	if err := f.keepToEngine(); err != nil {
		return nil, err
	}
	smallest, err := f.try(f.units, fit.Allocate(f.units, 0))
	if err != nil {
		return nil, err
	} else if smallest.Bytes > size {
		return nil, fmt.Errorf("the smallest artifact that can be made takes %s (%d bytes); raise --size, or leave out components",
			cli.FormatSize(smallest.Bytes), smallest.Bytes)
	}
	// Alignment and the directory also depend on the choice, though by little.
	for spare := size - smallest.Bytes; ; {
		fitted, err := f.try(f.units, fit.Allocate(f.units, spare))
		switch {
		case err != nil:
			return nil, err
		case fitted.Bytes <= size:
			return fitted, f.judge()
		}
		spare -= fitted.Bytes - size
	}
}

type fitter struct {
	*conversion
	extends, description string
	units                []fit.Unit
}

func (f *fitter) prepare(ctx context.Context) (err error) {
	if f.Recipe == "" {
		if f.Recipe, err = usualRecipe(ctx, f.Options); err != nil {
			return err
		}
	}
	if f.extends = f.Recipe; !slices.Contains(recipes.Builtins(), f.Recipe) {
		if f.extends, err = filepath.Rel(filepath.Dir(absolute(f.Out)), absolute(f.Recipe)); err != nil {
			return fmt.Errorf("--out must be on the same drive as --recipe: %w", err)
		}
		f.extends = filepath.ToSlash(f.extends)
	}
	if err := f.loadRecipes(); err != nil {
		return err
	}
	if err := f.completeOptions(); err != nil {
		return err
	}
	if err := f.examine(ctx); err != nil {
		return err
	}
	if f.statistics == nil && f.Sources[CalibrationSource] != "" {
		return f.openStatistics(ctx)
	}
	return nil
}

func usualRecipe(ctx context.Context, options Options) (string, error) {
	options.Note, options.Components, options.Proposal, options.Sources = nil, []string{arch.ComponentText}, false, nil
	c := newConversion(options)
	defer c.close()
	c.dry, c.recipe = true, new(recipes.Recipe)
	switch err := c.loadModel(ctx); {
	case err != nil:
		return "", err
	case c.model.Text.IsMoE():
		return "qwen3_6_35b_a3b", nil
	case c.model.Text.Family == arch.Llama:
		return "llama_q4q5", nil
	}
	return "qwen3_6_27b", nil
}

// isFree reports whether an object's format is for the fit to choose.
func (f *fitter) isFree(weight plan.Weight) bool {
	return slices.Contains(recipes.GroupedMethods(), weight.Method) && !slices.ContainsFunc(weight.Members, func(m plan.Member) bool {
		p := m.Parameter
		return p.Component() != arch.ComponentText || len(p.Shape) != 2 || m.End-m.Begin < p.Shape[0]
	})
}

// keepToEngine drops the formats that the required engine lacks for a class of
// units, which it finds by asking about each in turn.
func (f *fitter) keepToEngine() error {
	if f.RequireEngine == "" {
		return nil
	}
	classes := map[string][]fit.Unit{}
	for _, u := range f.units {
		classes[u.Class()] = append(classes[u.Class()], u)
	}
	allowed := map[string][]quant.Format{}
	for class, units := range classes {
		for _, candidate := range fit.Formats {
			if _, err := f.try(units, slices.Repeat([]fit.Option{{Format: candidate}}, len(units))); err != nil {
				return err
			} else if f.judge() == nil {
				allowed[class] = append(allowed[class], candidate)
			}
		}
		if allowed[class] == nil {
			return fmt.Errorf("%s runs no one format for all of %s; start from another --recipe", f.RequireEngine, class)
		}
	}
	for i := range f.units {
		f.units[i].Keep(allowed[f.units[i].Class()])
	}
	return nil
}

// try plans the conversion by the very text that would be written.
func (f *fitter) try(units []fit.Unit, chosen []fit.Option) (_ *Fitted, err error) {
	fitted := &Fitted{Recipe: fit.Recipe(f.extends, f.description, units, chosen)}
	if f.recipe, err = recipes.Parse(f.Out, fitted.Recipe); err != nil {
		return nil, err
	}
	if f.choices, err = f.resolve(); err != nil {
		return nil, err
	}
	if f.plan, err = f.makePlan(); err != nil {
		return nil, err
	}
	layout, err := format.Arrange(f.plan.Directory, "model.ninfer", cmp.Or(f.MaxFileBytes, format.DefaultMaxFileBytes))
	if err != nil {
		return nil, err
	}
	for _, size := range layout.FileBytes() {
		fitted.Bytes += size
	}
	return fitted, nil
}
