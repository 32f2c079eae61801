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
		s, err := c.openSource(ctx, name, c.Sources[name])
		if err == nil {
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
	seen := map[string]bool{}
	parameters = slices.DeleteFunc(parameters, func(p arch.Parameter) bool {
		repeated := seen[p.Source.Name]
		seen[p.Source.Name], names = true, append(names, p.Source.Name)
		return repeated
	})
	if err := s.Load(ctx, names); err != nil {
		return err
	}
	errs, parameters := absentComponents(s, parameters)
	var packed []*checkpoint.Tensor
	unindexed := map[string]bool{}
	for _, p := range parameters {
		tensor, err := s.Tensor(p.Source.Name)
		switch {
		case err != nil:
			errs = append(errs, fmt.Errorf("%w, which %s needs", err, p.Name))
		case !slices.Contains(floatTypes, quant.DType(tensor.DType)):
			packed = append(packed, tensor)
		case !slices.Equal(tensor.Shape, p.Source.Shape):
			errs = append(errs, fmt.Errorf("%s: tensor %q has shape %v, but the model's config implies %v",
				s.Path(tensor.File), tensor.Name, tensor.Shape, p.Source.Shape))
		default:
			tensors[tensorKey{s.name, p.Source.Name}], s.used[tensor.Name] = found{tensor, s}, true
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

// absentComponents gives one error for each optional component of which the
// source has nothing, and returns the parameters of the others.
func absentComponents(s *source, parameters []arch.Parameter) (errs []error, rest []arch.Parameter) {
	for _, component := range []string{arch.ComponentVision, arch.ComponentMTP} {
		belongs := func(p arch.Parameter) bool { return strings.HasPrefix(p.Name, component+"/") }
		present := func(p arch.Parameter) bool {
			_, err := s.Tensor(p.Source.Name)
			return belongs(p) && !errors.Is(err, checkpoint.ErrNoTensor)
		}
		if first := slices.IndexFunc(parameters, belongs); first >= 0 && !slices.ContainsFunc(parameters, present) {
			errs = append(errs, fmt.Errorf(`%s has no %s weights, such as %q; drop %[2]s from --components, `+
				`or take them from another checkpoint with --source other=PATH and the rule {match: "%[2]s/*", source: other}`,
				s.location, component, parameters[first].Source.Name))
			parameters = slices.DeleteFunc(parameters, belongs)
		}
	}
	return errs, parameters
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
