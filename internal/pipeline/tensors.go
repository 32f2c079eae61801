package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"ninferkit/format/quant"
	"ninferkit/internal/arch"
	"ninferkit/internal/checkpoint"
	"ninferkit/internal/ordered"
	"ninferkit/recipes"
)

// A tensorKey names a tensor of a source, as the model's table spells it.
type tensorKey struct{ source, name string }

// A found tensor has been checked against the shape that the config implies.
type found struct {
	*checkpoint.Tensor
	source *source
}

var floatTypes = []quant.DType{quant.DTypeBF16, quant.DTypeF16, quant.DTypeF32, quant.DTypeF64}

// findTensors opens the sources that the recipe draws on and finds every
// tensor needed. It reports all that are missing or unfit together.
func (c *conversion) findTensors(ctx context.Context) (map[tensorKey]found, error) {
	needs := map[string][]arch.Parameter{} // by source
	for i, p := range c.model.Parameters() {
		for _, selection := range c.choices.Parameters[i].Selections {
			if p.Source.Name != "" {
				needs[selection.Source] = append(needs[selection.Source], p)
			}
		}
	}
	tensors := map[tensorKey]found{}
	var errs []error
	if parameters := needs[recipes.BaseSource]; len(parameters) > 0 {
		errs = append(errs, c.findIn(ctx, c.base, parameters, tensors))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Sources)) {
		if len(needs[name]) == 0 {
			c.notef("--source %s has no effect, as no rule takes anything from it", name)
			continue
		}
		s, err := c.sourceNamed(ctx, name)
		if err == nil && !slices.Contains(arch.DrafterComponents, name) {
			err = c.checkGeometry(ctx, s, needs[name])
		}
		if err == nil {
			err = c.findIn(ctx, s, needs[name], tensors)
		}
		errs = append(errs, err)
	}
	return tensors, errors.Join(errs...)
}

// findIn adds the tensors of these parameters to tensors.
func (c *conversion) findIn(ctx context.Context, s *source, parameters []arch.Parameter, tensors map[tensorKey]found) error {
	var names []string
	firstUser := map[string]arch.Parameter{}
	for _, p := range parameters {
		if _, seen := firstUser[p.Source.Name]; !seen {
			firstUser[p.Source.Name], names = p, append(names, p.Source.Name)
		}
	}
	missing, err := s.Load(ctx, names)
	if err != nil {
		return err
	}
	errs := explainMissing(s, missing, firstUser)
	var packed []*checkpoint.Tensor
	unindexed := map[string]bool{}
	for _, name := range names {
		tensor, err := s.Tensor(name)
		switch want := firstUser[name].Source.Shape; {
		case errors.Is(err, checkpoint.ErrNoTensor): // missing, or not fetched because another is
		case err != nil:
			errs = append(errs, err)
		case !slices.Contains(floatTypes, quant.DType(tensor.DType)):
			packed = append(packed, tensor)
		case !slices.Equal(tensor.Shape, want):
			errs = append(errs, fmt.Errorf("%s: tensor %q has shape %v, but the model's config implies %v",
				s.Path(tensor.File), tensor.Name, tensor.Shape, want))
		default:
			tensors[tensorKey{s.name, name}], s.used[tensor.Name] = found{tensor, s}, true
			if s.Unindexed(tensor) && !unindexed[tensor.File] {
				unindexed[tensor.File] = true
				c.notef("using tensors of %s that the index does not list", s.Path(tensor.File))
			}
		}
	}
	if len(packed) > 0 {
		errs = append(errs, fmt.Errorf("%s: tensor %q is %s, and %d in all are not BF16, F16, F32 or F64; supply the model before quantization",
			s.Path(packed[0].File), packed[0].Name, packed[0].DType, len(packed)))
	}
	return errors.Join(errs...)
}

// explainMissing gives an error for each missing tensor, or one for all those
// of an optional component of which the source has nothing.
func explainMissing(s *source, missing []string, firstUser map[string]arch.Parameter) (errs []error) {
	componentOf := func(tensor string) string {
		component, _, _ := strings.Cut(firstUser[tensor].Name, "/")
		return component
	}
	present := map[string]int{} // tensors, by component
	for name := range firstUser {
		present[componentOf(name)]++
	}
	for _, name := range missing {
		present[componentOf(name)]--
	}
	explained := map[string]bool{}
	for _, name := range missing {
		switch component := componentOf(name); {
		case present[component] > 0 || component != arch.ComponentVision && component != arch.ComponentMTP:
			errs = append(errs, fmt.Errorf("%s has no tensor %q, which %s needs", s.location, name, firstUser[name].Name))
		case !explained[component]:
			explained[component] = true
			errs = append(errs, fmt.Errorf(`%s has no %s weights, such as %q; drop %[2]s from --components, `+
				`or take them from another checkpoint with --source other=PATH and the rule {match: "%[2]s/*", source: other}`,
				s.location, component, name))
		}
	}
	return errs
}

// checkGeometry compares a further source's own config, if it has one, with the
// base's. Shapes alone would let 8 heads of 128 pass for 4 of 256.
func (c *conversion) checkGeometry(ctx context.Context, s *source, parameters []arch.Parameter) error {
	text, err := s.Config(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var config ordered.Object
	if err := config.UnmarshalJSON(text); err != nil {
		return fmt.Errorf("%s: %w", s.Path(checkpoint.ConfigName), err)
	}
	if _, describesModel := config.Get("architectures"); !describesModel {
		return nil
	}
	other, err := arch.FromCheckpoint(text, []string{arch.ComponentText})
	if err != nil {
		return fmt.Errorf("%s: %w", s.location, err)
	}
	for _, p := range parameters {
		if theirs, ours := geometryOf(other.Text, p.Name), geometryOf(c.model.Text, p.Name); theirs != ours {
			return fmt.Errorf("%s cannot supply %s: its config has %s, and the base model's has %s", s.location, p.Name, theirs, ours)
		}
	}
	return nil
}

// geometryOf describes what gives a parameter its meaning, beyond its shape.
func geometryOf(text arch.Text, parameter string) string {
	description := fmt.Sprintf("the architecture %s", text.Family)
	switch a, g := text.Attention, text.GDN; {
	case strings.HasPrefix(parameter, arch.ComponentVision+"/"):
	case strings.Contains(parameter, "/attention/"):
		description += fmt.Sprintf(" with %d query and %d key heads of %d", a.Heads, a.KVHeads, a.HeadDim)
	case strings.Contains(parameter, "/gdn/"):
		description += fmt.Sprintf(" with %d linear key heads of %d and %d value heads of %d", g.KeyHeads, g.KeyDim, g.ValueHeads, g.ValueDim)
	case strings.HasSuffix(parameter, "head"):
		description += fmt.Sprintf(" with tie_word_embeddings %t", text.Tied)
	}
	return description
}
