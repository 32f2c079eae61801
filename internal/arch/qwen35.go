package arch

import (
	"slices"
	"strings"

	"ninferkit/internal/ordered"
)

var qwen35Architectures = []string{
	"Qwen3_5ForCausalLM", "Qwen3_5ForConditionalGeneration", "Qwen3_5MoeForCausalLM", "Qwen3_5MoeForConditionalGeneration",
}

// qwenName returns the architecture name with that ending, for a dense or MoE model.
func (t *Text) qwenName(ending string) string {
	if t.IsMoE() {
		return "Qwen3_5Moe" + ending
	}
	return "Qwen3_5" + ending
}

// qwenType does the same for a model_type.
func (t *Text) qwenType(ending string) string {
	if t.IsMoE() {
		return "qwen3_5_moe_" + ending
	}
	return "qwen3_5_" + ending
}

func readQwen35(m *Model, s section) {
	t := &m.Text
	t.NormOffset = 1
	if strings.HasPrefix(m.architecture, "Qwen3_5Moe") {
		t.MoE = readMoE(s, len(t.Layers))
	} else {
		t.Intermediate = s.count("intermediate_size", maxWidth)
	}
	s.fixed("attn_output_gate", "true")
	if m.MTP {
		// Tools that drop the head write 0 or null, and people then graft one back.
		if count := s.get("mtp_num_hidden_layers"); count != nil && spell(count) != "0" {
			s.fixed("mtp_num_hidden_layers", "1")
		}
		s.fixed("mtp_use_dedicated_embeddings", "false")
	}
	readLayerKinds(t.Layers, s)
	if m.MTP || slices.Contains(t.Layers, FullAttention) {
		t.Attention = readGatedAttention(s)
	}
	if slices.Contains(t.Layers, LinearAttention) {
		t.GDN = readGDN(s, len(t.Layers))
	}
}

func readLayerKinds(layers []LayerKind, s section) {
	if !s.has("layer_types") {
		interval := s.countOr("full_attention_interval", maxPositions, 4)
		for i := range layers {
			layers[i] = LinearAttention
			if (i+1)%interval == 0 {
				layers[i] = FullAttention
			}
		}
		return
	}
	readListedKinds(layers, s, LinearAttention)
}

// readListedKinds reads layer_types, in which each layer is full or of the other kind.
func readListedKinds(layers []LayerKind, s section, other LayerKind) {
	list, _ := s.get("layer_types").([]any)
	s.require(len(list) == len(layers), "layer_types", "must list %d layers, as num_hidden_layers says, not %d", len(layers), len(list))
	for i, value := range list[:min(len(list), len(layers))] {
		name, _ := value.(string)
		layers[i] = LayerKind(name)
		if layers[i] != FullAttention && layers[i] != other {
			s.fail("layer_types", "has %s at layer %d; it must be %q or %q", spell(value), i, FullAttention, other)
			return
		}
	}
}

func readGatedAttention(s section) Attention {
	rope := s.rope()
	rope.fixed("mrope_interleaved", "true")
	a := Attention{
		Heads:        s.count("num_attention_heads", maxHeads),
		KVHeads:      s.count("num_key_value_heads", maxHeads),
		HeadDim:      s.count("head_dim", maxHeadDim),
		Theta:        ropeReal(rope, s, "rope_theta", 1e7),
		rotaryFactor: ropeReal(rope, s, "partial_rotary_factor", 0.25),
		Gated:        true,
		HeadNorm:     true,
	}
	a.checkHeads(s)
	rope.require(a.rotaryFactor <= 1, "partial_rotary_factor", "must be at most 1, not %v", a.rotaryFactor)
	a.RotaryDim = int(float64(a.HeadDim) * float64(min(a.rotaryFactor, 1)))
	rope.require(a.RotaryDim > 0 && a.RotaryDim%2 == 0, "partial_rotary_factor",
		"leaves %d rotary channels of %d; they must be a positive even number", a.RotaryDim, a.HeadDim)
	a.Sections = readSections(rope, a.RotaryDim/2)
	return a
}

// ropeReal reads a number that older configs keep outside the rope objects.
func ropeReal(rope, s section, key string, fallback float32) float32 {
	if _, present := rope.values.Get(key); present {
		return rope.real(key, fallback)
	}
	return s.real(key, fallback)
}

func readSections(rope section, pairs int) (sections [3]int) {
	const key = "mrope_section"
	list, _ := rope.get(key).([]any)
	valid := len(list) == len(sections)
	for i := 0; valid && i < len(sections); i++ {
		n, ok := integer(list[i])
		sections[i], valid = n, ok && n >= 0 && n <= maxHeadDim
	}
	if !valid {
		rope.fail(key, "must be three integers from 0 to %d, not %s", maxHeadDim, spell(rope.get(key)))
	}
	rope.require(sections[0]+sections[1]+sections[2] == pairs, key, "%v must add up to the %d rotary pairs", sections, pairs)
	// Height takes pairs 1, 4, 7, ... and width pairs 2, 5, 8, ...
	rope.require(sections[1] <= (pairs+1)/3 && sections[2] <= pairs/3, key, "%v cannot be interleaved over %d rotary pairs", sections, pairs)
	return sections
}

func readGDN(s section, layers int) GDN {
	s.fixed("mamba_ssm_dtype", `"float32"`)
	g := GDN{
		KeyHeads:   s.count("linear_num_key_heads", maxHeads),
		KeyDim:     s.count("linear_key_head_dim", maxHeadDim),
		ValueHeads: s.count("linear_num_value_heads", maxHeads),
		ValueDim:   s.count("linear_value_head_dim", maxHeadDim),
		ConvTaps:   s.count("linear_conv_kernel_dim", maxKernel),
	}
	s.require(g.ValueHeads%g.KeyHeads == 0, "linear_num_key_heads", "(%d) must divide linear_num_value_heads (%d)", g.KeyHeads, g.ValueHeads)
	values := int64(layers) * int64(g.ConvTaps) * int64(2*g.KeyHeads*g.KeyDim+g.ValueHeads*g.ValueDim)
	s.require(values <= maxConvolution, "linear_conv_kernel_dim", "gives the layers' convolutions %d values, and they may have %d; is this a real model's config?", values, maxConvolution)
	return g
}

func kindNames(layers []LayerKind) []string {
	names := make([]string, len(layers))
	for i, kind := range layers {
		names[i] = string(kind)
	}
	return names
}

func qwen35Config(m *Model) ordered.Object {
	t := &m.Text
	config := append(t.commonConfig(t.Architecture(), t.qwenType("text")), ordered.Member{Key: "layer_types", Value: kindNames(t.Layers)})
	if a := t.Attention; a.Heads > 0 {
		config = append(config, a.config(ordered.Object{
			{Key: "partial_rotary_factor", Value: float64(a.rotaryFactor)},
			{Key: "mrope_section", Value: a.Sections[:]},
		})...)
	}
	if g := t.GDN; g.KeyHeads > 0 {
		config = append(config, ordered.Object{
			{Key: "linear_num_key_heads", Value: g.KeyHeads},
			{Key: "linear_key_head_dim", Value: g.KeyDim},
			{Key: "linear_num_value_heads", Value: g.ValueHeads},
			{Key: "linear_value_head_dim", Value: g.ValueDim},
			{Key: "linear_conv_kernel_dim", Value: g.ConvTaps},
		}...)
	}
	if t.IsMoE() {
		return append(config, t.MoE.config()...)
	}
	return append(config, ordered.Member{Key: "intermediate_size", Value: t.Intermediate})
}
