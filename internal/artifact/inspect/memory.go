package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ninferkit/internal/arch"
	"ninferkit/internal/kvtype"
	"ninferkit/internal/suggest"
)

// Serving holds the server's flags that decide how much memory it takes. Zero
// values stand for the server's defaults.
type Serving struct {
	MaxContext     int    `json:"max_context"`
	KVCapacity     int    `json:"kv_capacity"`
	KVType         string `json:"kv_dtype"`
	MaxConcurrency int    `json:"max_concurrency"`
}

const (
	defaultContext = 8192
	pageTokens     = 64
	prefillColumns = 1024
	logitColumns   = 64
	savedStates    = 4         // the fewest that are kept for prompts to resume from
	driverBytes    = 512 << 20 // an allowance: it depends on the card and the driver
	floatBytes     = 4
)

// CheckKVType reports whether any engine has a KV cache of that name.
func CheckKVType(name string) error {
	if _, ok := kvtype.HeadBytes[name]; !ok {
		known := slices.Sorted(maps.Keys(kvtype.HeadBytes))
		return fmt.Errorf("unknown type %q (known: %s)%s", name, strings.Join(known, ", "), suggest.Hint(name, known))
	}
	return nil
}

// Memory is an estimate of the GPU memory that serving takes.
type Memory struct {
	Serving
	ModelContext int          `json:"model_context"` // the most that MaxContext can be
	Parts        []MemoryPart `json:"parts"`
	TextBytes    int64        `json:"text_bytes"` // with no optional component
	AllBytes     int64        `json:"all_bytes"`  // with vision, the proposal head and the largest drafter
}

// A MemoryPart is taken only if its component is loaded.
type MemoryPart struct {
	Component string `json:"component"`
	Part      string `json:"part"`
	Bytes     int64  `json:"bytes"`
	Basis     string `json:"basis"`
}

func estimate(model *arch.Model, sizes []Size, s Serving) *Memory {
	t := &model.Text
	s.MaxContext = cmp.Or(s.MaxContext, min(defaultContext, t.MaxPositions))
	s.KVCapacity, s.KVType, s.MaxConcurrency = max(s.KVCapacity, s.MaxContext), cmp.Or(s.KVType, "bf16"), cmp.Or(s.MaxConcurrency, 1)
	m := &Memory{Serving: s, ModelContext: t.MaxPositions}
	weights := map[string]int64{}
	for _, size := range sizes {
		if size.Component != unusedComponent && size.Format != resourceFormat {
			weights[size.Component] += size.Bytes
		}
	}
	for i, size := range sizes {
		if i == 0 || sizes[i-1].Component != size.Component {
			m.addComponent(model, size.Component, weights[size.Component])
		}
	}
	byComponent := map[string]int64{}
	for _, p := range m.Parts {
		byComponent[p.Component] += p.Bytes
	}
	m.TextBytes = byComponent[arch.ComponentText]
	m.AllBytes = m.TextBytes + byComponent[arch.ComponentVision] + byComponent["proposal"] +
		max(byComponent[arch.ComponentMTP], byComponent[arch.ComponentDFlash], byComponent[arch.ComponentDFlash2])
	return m
}

func (m *Memory) add(component, part string, bytes int64, basis string, args ...any) {
	if bytes > 0 {
		m.Parts = append(m.Parts, MemoryPart{component, part, bytes, fmt.Sprintf(basis, args...)})
	}
}

func (m *Memory) addComponent(model *arch.Model, name string, weights int64) {
	m.add(name, "weights", weights, "as stored")
	t := &model.Text
	switch name {
	case arch.ComponentText:
		m.addCache(name, t.Attention, countLayers(t.Layers, arch.FullAttention), m.KVCapacity, m.KVType)
		m.addStates(t)
		m.add(name, "workspace", workspace(t, min(prefillColumns, m.MaxContext)), "activations and logits of one step")
		m.add(name, "driver", driverBytes, "an allowance for the CUDA context")
	case arch.ComponentMTP:
		m.addCache(name, t.Attention, 1, m.KVCapacity, m.KVType)
	}
	for _, d := range model.Drafters() {
		if d.Component == name {
			m.addCache(name, d.Attention, countLayers(d.Layers, arch.FullAttention), m.KVCapacity, "bf16")
			m.addCache(name, d.Attention, countLayers(d.Layers, arch.SlidingAttention), min(d.Window*m.MaxConcurrency, m.KVCapacity), "bf16")
		}
	}
}

func countLayers(layers []arch.LayerKind, kind arch.LayerKind) (n int) {
	for _, layer := range layers {
		if layer == kind {
			n++
		}
	}
	return n
}

func (m *Memory) addCache(component string, a arch.Attention, layers, tokens int, kvType string) {
	tokens = (tokens + pageTokens - 1) / pageTokens * pageTokens
	head := (kvtype.HeadBytes[kvType]*int64(a.HeadDim) + 255) / 256
	m.add(component, "KV cache", int64(tokens)*int64(layers)*int64(a.KVHeads)*head,
		"%d tokens x %d layers x %d heads x %d bytes", tokens, layers, a.KVHeads, head)
}

func (m *Memory) addStates(t *arch.Text) {
	g, layers := t.GDN, countLayers(t.Layers, arch.LinearAttention)
	state := int64(g.ValueHeads*g.KeyDim*g.ValueDim+(g.ConvTaps-1)*channels(g)) * floatBytes
	saved := max(savedStates, 2*m.MaxConcurrency)
	m.add(arch.ComponentText, "recurrent state", int64(m.MaxConcurrency+saved)*int64(layers)*state,
		"(%d running + %d saved) x %d layers x %d bytes", m.MaxConcurrency, saved, layers, state)
}

func channels(g arch.GDN) int { return 2*g.KeyHeads*g.KeyDim + g.ValueHeads*g.ValueDim }

// workspace counts one FP32 buffer for each intermediate result of a layer.
func workspace(t *arch.Text, columns int) int64 {
	a, g := t.Attention, t.GDN
	width := 2*t.Hidden + (3*a.Heads+2*a.KVHeads)*a.HeadDim + channels(g) + 2*g.ValueHeads*g.ValueDim +
		t.Intermediate + t.MoE.Chosen*(t.MoE.Width+t.Hidden) + t.MoE.SharedWidth
	return (int64(columns)*int64(width) + logitColumns*int64(t.Vocab)) * floatBytes
}
