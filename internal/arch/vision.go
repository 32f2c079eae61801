package arch

import (
	"math"
	"strconv"

	"ninferkit/internal/ordered"
)

// Vision is the geometry of the vision tower.
type Vision struct {
	Depth, Hidden, Intermediate, Heads int

	Patch         int // pixels on a side of a patch
	TemporalPatch int // frames in a patch
	Merge         int // patches on a side of the square that becomes one token
	Positions     int // a square number of learned position embeddings
}

func (m *Model) readVision(s section) {
	if m.Text.Family != Qwen35 {
		s.fail("depth", "describes a vision tower, which is %w for %s models; leave vision out of the components", ErrUnsupported, m.Text.Family)
		return
	}
	s.fixed("in_channels", "3")
	s.fixed("hidden_act", `"gelu_pytorch_tanh"`)
	s.fixed("deepstack_visual_indexes", "[]")
	s.fixed("out_hidden_size", strconv.Itoa(m.Text.Hidden))
	v := &Vision{
		Depth:         s.count("depth", maxLayers),
		Hidden:        s.count("hidden_size", maxWidth),
		Intermediate:  s.count("intermediate_size", maxWidth),
		Heads:         s.count("num_heads", maxHeads),
		Patch:         s.count("patch_size", maxKernel),
		TemporalPatch: s.count("temporal_patch_size", maxKernel),
		Merge:         s.count("spatial_merge_size", maxMerge),
		Positions:     s.count("num_position_embeddings", maxWidth),
	}
	s.require(v.Hidden%(4*v.Heads) == 0, "hidden_size", "(%d) must give each of the %d heads a multiple of 4 channels", v.Hidden, v.Heads)
	side := int(math.Sqrt(float64(v.Positions)))
	s.require(side*side == v.Positions, "num_position_embeddings", "must be a square number, not %d", v.Positions)
	m.Vision = v
}

func (v *Vision) config(t *Text) ordered.Object {
	return ordered.Object{
		{Key: "model_type", Value: t.qwenType("vision")},
		{Key: "depth", Value: v.Depth},
		{Key: "hidden_size", Value: v.Hidden},
		{Key: "intermediate_size", Value: v.Intermediate},
		{Key: "num_heads", Value: v.Heads},
		{Key: "patch_size", Value: v.Patch},
		{Key: "temporal_patch_size", Value: v.TemporalPatch},
		{Key: "spatial_merge_size", Value: v.Merge},
		{Key: "num_position_embeddings", Value: v.Positions},
	}
}
