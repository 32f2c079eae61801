package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/checkpoint"
	"ninferkit/internal/ordered"
)

// checkGeometry compares a further source's own config, if it has one, with the
// base's. Shapes alone would let 8 heads of 128 pass for 4 of 256.
func (c *conversion) checkGeometry(ctx context.Context, s *source, needs []need) error {
	if s == c.base {
		return nil
	}
	models := map[string]*arch.Model{} // by component; nil if the source does not describe it
	for _, n := range needs {
		other, known := models[n.Component()]
		if !known {
			var err error
			if other, err = c.describedModel(ctx, s, n.Component()); err != nil {
				return fmt.Errorf("%s: %w", s.location, err)
			}
			models[n.Component()] = other
		}
		if other == nil {
			continue
		}
		if theirs, ours := geometryOf(other, n.Parameter, s), geometryOf(c.model, n.Parameter, s); theirs != ours {
			return fmt.Errorf("%s cannot supply %s: its config has %s, and the base model's has %s", s.location, n.Name, theirs, ours)
		}
	}
	return nil
}

// describedModel returns a source's text model with one further component.
func (c *conversion) describedModel(ctx context.Context, s *source, component string) (*arch.Model, error) {
	wanted := []string{arch.ComponentText}
	if component != arch.ComponentText && slices.Contains(c.Components, component) {
		wanted = append(wanted, component)
	}
	if s.artifact != nil {
		var components []format.Component
		for _, name := range wanted {
			found, ok := s.artifact.Directory().Component(name)
			if !ok {
				return nil, fmt.Errorf("the artifact has no component %s; drop it from --components", name)
			}
			components = append(components, found)
		}
		return arch.FromArtifact(components)
	}
	text, err := s.Config(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var config ordered.Object
	if err := config.UnmarshalJSON(text); err != nil {
		return nil, fmt.Errorf("%s: %w", checkpoint.ConfigName, err)
	}
	_, describesModel := config.Get("architectures")
	switch _, seesImages := config.Get("vision_config"); {
	case !describesModel, component == arch.ComponentVision && !seesImages:
		return nil, nil
	case slices.Contains(arch.DrafterComponents, component):
		other := &arch.Model{Text: c.model.Text}
		return other, other.AddDrafter(component, text)
	}
	return arch.FromCheckpoint(text, wanted)
}

// geometryOf describes what gives a parameter its meaning, beyond its shape.
func geometryOf(m *arch.Model, p *arch.Parameter, s *source) string {
	for _, d := range m.Drafters() {
		if a := d.Attention; d.Component == p.Component() {
			return fmt.Sprintf("%d query and %d key heads of %d over the layers %v", a.Heads, a.KVHeads, a.HeadDim, d.TargetLayers)
		}
	}
	description := "the architecture " + string(m.Text.Family)
	switch a, g := m.Text.Attention, m.Text.GDN; {
	case p.Component() == arch.ComponentVision:
		description += fmt.Sprintf(" with %d vision heads and patches of %d", m.Vision.Heads, m.Vision.Patch)
	case strings.Contains(p.Name, "/attention/"):
		description += fmt.Sprintf(" with %d query and %d key heads of %d", a.Heads, a.KVHeads, a.HeadDim)
	case strings.Contains(p.Name, "/gdn/"):
		description += fmt.Sprintf(" with %d linear key heads of %d and %d value heads of %d", g.KeyHeads, g.KeyDim, g.ValueHeads, g.ValueDim)
	case strings.Contains(p.Name, "/moe/"):
		description += fmt.Sprintf(" with %d experts", m.Text.MoE.Experts)
	case strings.HasSuffix(p.Name, "head") && s.artifact == nil:
		description += fmt.Sprintf(" with tie_word_embeddings %t", m.Text.Tied)
	}
	return description
}
