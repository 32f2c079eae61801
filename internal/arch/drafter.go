package arch

import (
	"errors"
	"slices"
	"strconv"

	"ninferkit/internal/ordered"
)

// SlidingAttention is a drafter's layer that sees only [Drafter.Window] positions.
const SlidingAttention LayerKind = "sliding_attention"

// DrafterComponents are the components that come from a checkpoint of their own.
var DrafterComponents = []string{ComponentDFlash, ComponentDFlash2}

var drafterArchitectures = map[string]string{ComponentDFlash: "DFlashDraftModel", ComponentDFlash2: "DFlash2DraftModel"}

// Drafter is the geometry of a DFlash or DFlash2 block drafter. Its hidden size
// and vocabulary are the text's, and its norms add no offset.
type Drafter struct {
	Component    string // ComponentDFlash or ComponentDFlash2
	Intermediate int
	MaxPositions int
	NormEps      float32
	Attention    Attention
	Layers       []LayerKind // FullAttention or SlidingAttention
	Window       int         // 0 if no layer slides
	TargetLayers []int       // the text layers whose outputs it reads, in the order joined
	MaskToken    int

	// These are zero for DFlash.
	ConvTaps, ConvGroup        int
	SelectorRank, SelectorTopK int
}

// Drafters returns the selected drafters in the order an artifact lists them.
func (m *Model) Drafters() []*Drafter {
	return slices.DeleteFunc([]*Drafter{m.DFlash, m.DFlash2}, func(d *Drafter) bool { return d == nil })
}

// AddDrafter adds one of [DrafterComponents], given its own config.json.
func (m *Model) AddDrafter(component string, configJSON []byte) error {
	s, err := parseConfig(configJSON)
	if err != nil {
		return err
	}
	m.readDrafter(component, s)
	return s.err()
}

// ErrNoDrafter is the answer of [DrafterAlone] to another kind of config.
var ErrNoDrafter = errors.New("the config does not describe a drafter")

// DrafterAlone returns a drafter's parameters without its target at hand, and
// as much of the target's geometry as the drafter's config repeats.
func DrafterAlone(configJSON []byte) ([]Parameter, Text, error) {
	s, err := parseConfig(configJSON)
	if err != nil {
		return nil, Text{}, err
	}
	component, ok := drafterOf(s)
	if !ok {
		return nil, Text{}, ErrNoDrafter
	}
	m := &Model{Text: Text{
		Family: Qwen35, Hidden: s.count("hidden_size", maxWidth), Vocab: s.count("vocab_size", maxVocab),
		Layers: make([]LayerKind, s.countOr("num_target_layers", maxLayers, maxLayers)),
	}}
	if m.readDrafter(component, s); s.err() != nil {
		return nil, Text{}, s.err()
	}
	l := new(listing)
	l.addDrafter(m.Drafters()[0], &m.Text)
	return l.parameters, m.Text, nil
}

func drafterOf(s section) (component string, ok bool) {
	for component, architecture := range drafterArchitectures {
		if same(s.get("architectures"), []any{architecture}) {
			return component, true
		}
	}
	return "", false
}

func (m *Model) readDrafter(component string, s section) {
	if other, ok := drafterOf(s); ok && other != component {
		s.fail("architectures", "names %s; give this checkpoint as the source and component %s", drafterArchitectures[other], other)
		return
	}
	if m.Text.Family != Qwen35 {
		s.fail("architectures", "names a drafter, which is %w for %s models; leave %s out of the components", ErrUnsupported, m.Text.Family, component)
		return
	}
	s.fixed("architectures", `["`+drafterArchitectures[component]+`"]`)
	s.fixed("model_type", `"qwen3"`)
	s.fixed("hidden_act", `"silu"`)
	s.fixed("attention_bias", "false")
	s.fixed("is_causal", "false")
	s.sameAsTarget("hidden_size", m.Text.Hidden)
	s.sameAsTarget("vocab_size", m.Text.Vocab)
	s.sameAsTarget("num_target_layers", len(m.Text.Layers))
	d := &Drafter{
		Component:    component,
		Intermediate: s.count("intermediate_size", maxWidth),
		MaxPositions: s.count("max_position_embeddings", maxPositions),
		NormEps:      s.real("rms_norm_eps", 1e-6),
		Attention:    readDrafterAttention(s),
	}
	d.readLayers(s)
	own := s.child("dflash_config")
	d.TargetLayers = readTargetLayers(own, len(m.Text.Layers))
	d.MaskToken = own.index("mask_token_id", m.Text.Vocab)
	if component == ComponentDFlash {
		m.DFlash = d
		return
	}
	d.readSecondGeneration(s, own, &m.Text)
	m.DFlash2 = d
}

func (s section) sameAsTarget(key string, want int) {
	if value, present := s.values.Get(key); present && spell(value) != strconv.Itoa(want) {
		s.fail(key, "is %s, and the model has %d; this drafter was trained for another model", spell(value), want)
	}
}

func readDrafterAttention(s section) Attention {
	a := Attention{
		Heads:    s.count("num_attention_heads", maxHeads),
		KVHeads:  s.count("num_key_value_heads", maxHeads),
		HeadDim:  s.count("head_dim", maxHeadDim),
		Theta:    ropeReal(s.rope(), s, "rope_theta", 1e7),
		HeadNorm: true,
	}
	a.RotaryDim, a.Sections = a.HeadDim, [3]int{a.HeadDim / 2, 0, 0}
	a.checkHeads(s)
	s.require(a.HeadDim%2 == 0, "head_dim", "must be even, not %d", a.HeadDim)
	return a
}

func (d *Drafter) readLayers(s section) {
	d.Layers = make([]LayerKind, s.count("num_hidden_layers", maxLayers))
	if s.has("layer_types") {
		readListedKinds(d.Layers, s, SlidingAttention)
	} else {
		slides, first := s.flag("use_sliding_window", false), 28
		if s.has("max_window_layers") {
			first = s.index("max_window_layers", maxPositions)
		}
		for i := range d.Layers {
			d.Layers[i] = FullAttention
			if slides && i >= first {
				d.Layers[i] = SlidingAttention
			}
		}
	}
	if slices.Contains(d.Layers, SlidingAttention) {
		d.Window = s.count("sliding_window", maxPositions)
	}
}

func readTargetLayers(s section, layers int) []int {
	const key = "target_layer_ids"
	list, _ := s.get(key).([]any)
	var ids []int
	for _, value := range list {
		id, ok := integer(value)
		if !ok || id < 0 || id >= layers || slices.Contains(ids, id) {
			break
		}
		ids = append(ids, id)
	}
	if len(list) == 0 || len(ids) < len(list) {
		s.fail(key, "must list distinct layers from 0 to %d, not %s", layers-1, spell(s.get(key)))
	}
	return ids
}

// readSecondGeneration reads the convolutions and the selector that DFlash2 adds.
func (d *Drafter) readSecondGeneration(root, own section, t *Text) {
	for _, s := range []section{root, own} {
		s.fixed("sample_from_anchor", "false")
		s.fixed("input_embedding_scale", "1")
		s.fixed("output_multiplier", "1")
		if s.has("final_logit_softcapping") {
			s.fixed("final_logit_softcapping", "0")
		}
	}
	d.ConvTaps = own.count("conv_kernel_size", maxKernel)
	d.ConvGroup = own.count("conv_group_size", maxWidth)
	d.SelectorRank = own.count("selector_rank", maxWidth)
	d.SelectorTopK = own.count("selector_top_k", t.Vocab)
	own.require(t.Hidden%d.ConvGroup == 0, "conv_group_size", "(%d) must divide hidden_size (%d)", d.ConvGroup, t.Hidden)
}

func (d *Drafter) config() ordered.Object {
	config := ordered.Object{
		{Key: "architectures", Value: []string{drafterArchitectures[d.Component]}},
		{Key: "model_type", Value: "qwen3"},
		{Key: "intermediate_size", Value: d.Intermediate},
		{Key: "num_attention_heads", Value: d.Attention.Heads},
		{Key: "num_key_value_heads", Value: d.Attention.KVHeads},
		{Key: "head_dim", Value: d.Attention.HeadDim},
		{Key: "num_hidden_layers", Value: len(d.Layers)},
		{Key: "max_position_embeddings", Value: d.MaxPositions},
		{Key: "rms_norm_eps", Value: float64(d.NormEps)},
		{Key: "rope_parameters", Value: ordered.Object{{Key: "rope_theta", Value: float64(d.Attention.Theta)}}},
		{Key: "layer_types", Value: kindNames(d.Layers)},
	}
	if d.Window > 0 {
		config.Set("sliding_window", d.Window)
	}
	own := ordered.Object{{Key: "target_layer_ids", Value: d.TargetLayers}, {Key: "mask_token_id", Value: d.MaskToken}}
	if d.Component == ComponentDFlash2 {
		own.Set("conv_kernel_size", d.ConvTaps)
		own.Set("conv_group_size", d.ConvGroup)
		own.Set("selector_rank", d.SelectorRank)
		own.Set("selector_top_k", d.SelectorTopK)
	}
	return append(config, ordered.Member{Key: "dflash_config", Value: own})
}

func (l *listing) addDrafter(d *Drafter, t *Text) {
	prefix, H, R := d.Component+"/", t.Hidden, d.SelectorRank
	l.add(prefix, "", table{rows: []row{
		{"feature_projection", dims(H, H*len(d.TargetLayers)), from("fc.weight"), "~target_features"},
		{"context_norm", dims(H), from("hidden_norm.weight"), ""},
		{"final_norm", dims(H), from("norm.weight"), ""},
	}})
	layer := drafterLayerTable(d, H)
	for i := range d.Layers {
		l.addLayer(prefix, "layers.", i, layer)
	}
	if d.Component == ComponentDFlash2 {
		l.add(prefix+"candidate_selector/", "candidate_selector.", table{rows: []row{
			{"hidden_projection", dims(R, H), from("hidden_projection.weight"), prefix + "final_hidden"},
			{"predecessor_codebook", dims(t.Vocab, R), from("predecessor_codebook"), ""},
			{"successor_codebook", dims(t.Vocab, R), from("successor_codebook"), ""},
		}})
	}
}

func drafterLayerTable(d *Drafter, hidden int) table {
	a, context := d.Attention, d.Component+"/context_input"
	H, D, Q, K, I := hidden, a.HeadDim, a.Heads*a.HeadDim, a.KVHeads*a.HeadDim, d.Intermediate
	rows := []row{
		{"input_norm", dims(H), from("input_layernorm.weight"), ""},
		{"post_attention_norm", dims(H), from("post_attention_layernorm.weight"), ""},
		{"attention/query", dims(Q, H), from("self_attn.q_proj.weight"), "~query_projection_input"},
		{"attention/key", dims(K, H), from("self_attn.k_proj.weight"), "~query_projection_input"},
		{"attention/context_key", dims(K, H), from("self_attn.k_proj.weight"), context},
		{"attention/value", dims(K, H), from("self_attn.v_proj.weight"), "~query_projection_input"},
		{"attention/context_value", dims(K, H), from("self_attn.v_proj.weight"), context},
		{"attention/query_norm", dims(D), from("self_attn.q_norm.weight"), ""},
		{"attention/key_norm", dims(D), from("self_attn.k_norm.weight"), ""},
		{"attention/output", dims(H, Q), from("self_attn.o_proj.weight"), "~attention_output"},
		{"mlp/gate", dims(I, H), from("mlp.gate_proj.weight"), "~mlp_input"},
		{"mlp/up", dims(I, H), from("mlp.up_proj.weight"), "~mlp_input"},
		{"mlp/down", dims(H, I), from("mlp.down_proj.weight"), "~mlp_product"},
	}
	if W := d.ConvTaps; W > 0 {
		for _, conv := range []string{"attention_conv", "mlp_conv"} {
			rows = append(rows,
				row{conv + "/base_kernel", dims(2, W, H), from(conv + ".base_kernel"), ""},
				row{conv + "/kernel_projection", dims(2*W*H/d.ConvGroup, H), from(conv + ".kernel_projection.weight"), "~" + conv + "_input"})
		}
	}
	return table{rows, [][]string{{"attention/query", "attention/key", "attention/value"}, {"mlp/gate", "mlp/up"}}}
}
