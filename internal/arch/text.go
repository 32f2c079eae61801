package arch

import (
	"maps"
	"slices"
	"strings"

	"ninferkit/internal/ordered"
)

// Family names a line of models that share one forward pass.
type Family string

// The families that have an adapter.
const (
	Qwen35 Family = "qwen3_5"
	Llama  Family = "llama"
)

// LayerKind says how a layer mixes information between positions.
type LayerKind string

// The kinds of layer, spelled as in a config.
const (
	FullAttention   LayerKind = "full_attention"
	LinearAttention LayerKind = "linear_attention" // a gated delta network
)

// Text is the geometry of the language model.
type Text struct {
	Family       Family
	Hidden       int
	Vocab        int
	MaxPositions int
	Intermediate int  // of the MLP; 0 in a mixture of experts
	Tied         bool // the checkpoint's embedding is also its output head
	NormEps      float32
	NormOffset   float32 // RMS norms multiply by NormOffset + weight
	Layers       []LayerKind
	Attention    Attention // zero if nothing attends
	GDN          GDN       // zero without a linear layer
	MoE          MoE       // zero in a dense model
}

// Attention is the geometry of the full-attention layers.
type Attention struct {
	Heads, KVHeads, HeadDim int

	RotaryDim int // the leading channels of each head that rotate
	Theta     float32
	Sections  [3]int // rotary pairs driven by time, height and width
	Gated     bool   // a sigmoid gate multiplies the heads' output
	HeadNorm  bool   // each query and key head has an RMS norm

	rotaryFactor float32 // as the config gave it; RotaryDim is rounded down
}

// GDN is the geometry of the linear-attention layers.
type GDN struct {
	KeyHeads, KeyDim     int
	ValueHeads, ValueDim int
	ConvTaps             int
}

// An adapter translates one family's text config. The tables of parameters need
// only what it puts in [Text].
type adapter struct {
	architectures []string                    // the names that configs give it
	read          func(m *Model, s section)   // fills in what the families do not share
	config        func(*Model) ordered.Object // the inverse: the config an artifact stores
}

var adapters = map[Family]adapter{
	Qwen35: {qwen35Architectures, readQwen35, qwen35Config},
	Llama:  {[]string{llamaArchitecture}, readLlama, llamaConfig},
}

func (m *Model) readText(root section) {
	family, ok := m.readFamily(root)
	if !ok {
		return
	}
	s := root
	m.textPrefix = "model."
	if root.has("text_config") {
		s, m.textPrefix = root.child("text_config"), "model.language_model."
	}
	s.fixed("hidden_act", `"silu"`)
	s.fixed("attention_bias", "false")
	m.Text = Text{
		Family:       family,
		Hidden:       s.count("hidden_size", maxWidth),
		Vocab:        s.count("vocab_size", maxVocab),
		MaxPositions: s.count("max_position_embeddings", maxPositions),
		NormEps:      s.real("rms_norm_eps", 1e-6),
		Layers:       make([]LayerKind, s.count("num_hidden_layers", maxLayers)),
	}
	if s.has("tie_word_embeddings") {
		m.Text.Tied = s.flag("tie_word_embeddings", false)
	} else {
		m.Text.Tied = root.flag("tie_word_embeddings", false)
	}
	adapters[family].read(m, s)
}

func (m *Model) readFamily(root section) (Family, bool) {
	list, _ := root.get("architectures").([]any)
	if len(list) != 1 {
		root.fail("architectures", "must list exactly one name, not %s", spell(root.get("architectures")))
		return "", false
	}
	m.architecture, _ = list[0].(string)
	var known []string
	for _, family := range slices.Sorted(maps.Keys(adapters)) {
		if slices.Contains(adapters[family].architectures, m.architecture) {
			return family, true
		}
		known = append(known, adapters[family].architectures...)
	}
	if component, ok := drafterOf(root); ok {
		root.fail("architectures", "names a drafter; give its target as the model, and this with --source %s=PATH", component)
		return "", false
	}
	root.fail("architectures", "names %s, which is %w; use a model of %s", spell(list[0]), ErrUnsupported, strings.Join(known, ", "))
	return "", false
}

// commonConfig returns the keys with which every family's stored config begins.
func (t *Text) commonConfig(architecture, modelType string) ordered.Object {
	return ordered.Object{
		{Key: "architectures", Value: []string{architecture}},
		{Key: "model_type", Value: modelType},
		{Key: "hidden_size", Value: t.Hidden},
		{Key: "vocab_size", Value: t.Vocab},
		{Key: "num_hidden_layers", Value: len(t.Layers)},
		{Key: "max_position_embeddings", Value: t.MaxPositions},
		{Key: "tie_word_embeddings", Value: t.Tied},
		{Key: "rms_norm_eps", Value: float64(t.NormEps)},
	}
}

func (a *Attention) checkHeads(s section) {
	s.require(a.Heads%a.KVHeads == 0, "num_key_value_heads", "(%d) must divide num_attention_heads (%d)", a.KVHeads, a.Heads)
}

// config returns the attention keys; rope holds those that follow rope_theta.
func (a *Attention) config(rope ordered.Object) ordered.Object {
	return ordered.Object{
		{Key: "num_attention_heads", Value: a.Heads},
		{Key: "num_key_value_heads", Value: a.KVHeads},
		{Key: "head_dim", Value: a.HeadDim},
		{Key: "rope_parameters", Value: append(ordered.Object{{Key: "rope_theta", Value: float64(a.Theta)}}, rope...)},
	}
}

// Architecture returns the name that an artifact records for the model.
func (t *Text) Architecture() string {
	if t.Family == Llama {
		return llamaArchitecture
	}
	return t.qwenName("ForCausalLM")
}
