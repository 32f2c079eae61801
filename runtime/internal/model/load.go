package model

import (
	"context"
	"fmt"
	"math"
	"slices"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/runtime/internal/backend"
)

// Options configure [Load].
type Options struct {
	Tokens      int // the number of ids that may be sampled
	Cache       backend.CacheType
	A8          bool // let steps ask for 8-bit inputs where the artifact allows them
	DraftTokens int
}

// Load gives a backend the text weights of an artifact, and the one drafter and
// the proposal head if config has them. It reads nothing else. The file must stay
// open for as long as the model is used.
func Load(ctx context.Context, file *format.File, config *arch.Model, opts Options, b backend.Backend) (*Model, error) {
	l := newLoader(file, config, b)
	l.cache = opts.Cache
	m := &Model{backend: b, hidden: l.text.Hidden}
	m.whole, m.headOnly = &backend.Program{Issue: m.forward}, &backend.Program{Issue: m.predict}
	m.embedding = l.matrix("text/", "token_embedding")
	l.cost = Cost{} // a token reads one row of the embedding, not all of it
	if opts.A8 {
		l.allowA8 = a8Parameters(file.Directory().Uses)
	}
	for i, kind := range l.text.Layers {
		l.fail(ctx.Err())
		if l.err != nil {
			return nil, l.err
		}
		m.layers = append(m.layers, l.layer(fmt.Sprintf("text/layers/%d/", i), kind))
	}
	m.A8, l.allowA8 = l.usesA8, nil // heads and drafters do too little of prefill to gain
	layerWeights := l.cost.layerWeights
	m.finalNorm = l.norm("text/final_norm")
	m.x = l.buffer("residual", backend.PerColumn, l.text.Hidden)
	m.head = l.head("text/output_head", opts.Tokens)
	m.Cost = l.cost
	m.Cost.layerWeights = layerWeights // prefill runs the head on one column only

	if drafters := config.Drafters(); len(drafters) > 0 {
		m.draftHead = l.draftHead(m, config.Proposal)
		m.drafter = l.blockDrafter(m, drafters[0], m.draftHead, opts.DraftTokens)
	} else if config.MTP {
		m.draftHead = l.draftHead(m, config.Proposal)
		m.drafter = l.mtp(m, m.draftHead)
	}
	return m, l.err
}

func (l *loader) layer(prefix string, kind arch.LayerKind) layer {
	if kind == arch.FullAttention {
		return layer{mixer: l.attention(prefix), ffn: l.ffn(prefix)}
	}
	return layer{mixer: l.deltaNet(prefix), ffn: l.ffn(prefix)}
}

func (l *loader) attention(prefix string) *attention {
	spec := l.attentionSpec(prefix+"attention/", l.text.Attention)
	l.cost.cacheBytes += float64(spec.KVHeads * cacheBytes(spec.Cache, spec.HeadDim))
	l.cost.queryValues += float64(spec.OutputWidth())
	return l.attentionOf(prefix, spec)
}

func (l *loader) attentionSpec(own string, a arch.Attention) backend.AttentionSpec {
	spec := backend.AttentionSpec{
		Heads: a.Heads, KVHeads: a.KVHeads, HeadDim: a.HeadDim, Gated: a.Gated, Rope: ropeOf(a), Cache: l.cache,
	}
	if a.HeadNorm {
		spec.QueryNorm = l.normSpec(own+"query_norm", l.text.NormOffset)
		spec.KeyNorm = l.normSpec(own+"key_norm", l.text.NormOffset)
	}
	return spec
}

func (l *loader) attentionOf(prefix string, spec backend.AttentionSpec) *attention {
	inputs := []string{"query", "key", "gate", "value"}
	if !spec.Gated {
		inputs = slices.Delete(inputs, 2, 3)
	}
	return &attention{l.mixer(prefix, prefix+"attention/", inputs, spec), made(l, l.backend.NewAttention, spec)}
}

// ropeOf assigns the rotary pairs to time, row and column in turn, for as long as
// the last two have pairs left in their sections.
func ropeOf(a arch.Attention) backend.Rope {
	var rope backend.Rope
	for r := range a.RotaryDim / 2 {
		axis := r % 3
		if r >= 3*a.Sections[axis] {
			axis = 0
		}
		rope.Axes = append(rope.Axes, axis)
		rope.Frequencies = append(rope.Frequencies, math.Pow(float64(a.Theta), -2*float64(r)/float64(a.RotaryDim)))
	}
	return rope
}

func (l *loader) deltaNet(prefix string) branch {
	g, own := l.text.GDN, prefix+"gdn/"
	spec := backend.DeltaNetSpec{
		KeyHeads: g.KeyHeads, KeyDim: g.KeyDim, ValueHeads: g.ValueHeads, ValueDim: g.ValueDim, Taps: g.ConvTaps,
		Convolution: l.values(own + "convolution"),
		ALog:        l.values(own + "a_log"),
		DtBias:      l.values(own + "dt_bias"),
		Norm:        l.normSpec(own+"norm", 0), // the one norm that never adds 1 to its weight
	}
	inputs := []string{"query", "key", "value", "z", "a_projection", "b_projection"}
	l.cost.stateBytes += float64(g.ValueHeads * g.ValueDim * g.KeyDim * 4)
	return &deltaNet{l.mixer(prefix, own, inputs, spec), made(l, l.backend.NewDeltaNet, spec)}
}

type mixerSpec interface {
	InputWidth() int
	OutputWidth() int
}

func (l *loader) mixer(prefix, own string, inputs []string, spec mixerSpec) mixer {
	return mixer{
		norm:      l.norm(prefix + "input_norm"),
		input:     l.matrix(own, inputs...),
		output:    l.matrix(own, "output"),
		projected: l.buffer("projected", backend.PerColumn, spec.InputWidth()),
		mixed:     l.buffer("mixed", backend.Operand, spec.OutputWidth()),
	}
}

func (l *loader) ffn(prefix string) branch {
	if l.text.IsMoE() {
		return l.mixture(prefix)
	}
	return l.mlp(prefix)
}

func (l *loader) mlp(prefix string) *mlp {
	return &mlp{
		norm:    l.norm(prefix + "post_attention_norm"),
		gateUp:  l.gatedMatrix(prefix + "mlp/"),
		down:    l.matrix(prefix, "mlp/down"),
		product: l.buffer("product", backend.Operand, l.text.Intermediate),
	}
}

func (l *loader) mixture(prefix string) *mixture {
	own, geometry := prefix+"moe/", l.text.MoE
	spec := backend.ExpertsSpec{Shared: l.expert(own + "shared/"), Chosen: geometry.Chosen}
	spec.Router, _ = l.stack(own, "router", "shared_score")
	always := l.cost
	for e := 0; e < geometry.Experts && l.err == nil; e++ {
		spec.Routed = append(spec.Routed, l.expert(fmt.Sprintf("%sexperts/%d/", own, e)))
	}
	share := float64(geometry.Chosen) / float64(geometry.Experts)
	l.cost.weightBytes = always.weightBytes + share*(l.cost.weightBytes-always.weightBytes)
	l.cost.layerWeights = always.layerWeights + share*(l.cost.layerWeights-always.layerWeights)
	return &mixture{l.norm(prefix + "post_attention_norm"), made(l, l.backend.NewExperts, spec)}
}

func (l *loader) expert(prefix string) backend.Expert {
	return backend.Expert{Gate: l.rows(prefix + "gate"), Up: l.rows(prefix + "up"), Down: l.rows(prefix + "down")}
}
