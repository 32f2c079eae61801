package model

import (
	"context"
	"fmt"
	"math"
	"slices"

	"ninferkit/format"
	"ninferkit/format/quant"
	"ninferkit/internal/arch"
	"ninferkit/runtime/internal/backend"
)

// Load gives the text weights of an artifact to a backend. It reads no other
// component. tokens is the number of ids that may be sampled. The file must stay
// open for as long as the model is used.
func Load(ctx context.Context, file *format.File, config *arch.Model, tokens int, b backend.Backend) (*Model, error) {
	l := &loader{
		file: file, text: config.Text, backend: b,
		shapes: map[string][]int64{}, buffers: map[bufferKey]backend.Buffer{},
	}
	for _, p := range config.Parameters() {
		l.shapes[p.Name] = p.Shape
	}
	m := &Model{backend: b}
	m.program = &backend.Program{Issue: m.forward}
	m.embedding = made(l, b.NewMatrix, l.rows("text/token_embedding"))
	l.cost = Cost{} // a token reads one row of the embedding, not all of it
	for i, kind := range l.text.Layers {
		l.fail(ctx.Err())
		if l.err != nil {
			return nil, l.err
		}
		m.layers = append(m.layers, l.layer(fmt.Sprintf("text/layers/%d/", i), kind))
	}
	layerWeights := l.cost.layerWeights
	m.finalNorm = l.norm("text/final_norm")
	m.head = made(l, b.NewMatrix, l.rows("text/output_head"))
	m.sampler = made(l, b.NewSampler, tokens)
	m.x = l.buffer("residual", backend.PerColumn, l.text.Hidden)
	m.final = l.buffer("final", backend.PerOutput, l.text.Hidden)
	m.logits = l.buffer("logits", backend.PerOutput, l.text.Vocab)
	m.Cost = l.cost
	m.Cost.layerWeights = layerWeights // prefill runs the head on one column only
	return m, l.err
}

// A loader keeps its first error and does nothing after it.
type loader struct {
	file    *format.File
	text    arch.Text
	shapes  map[string][]int64
	backend backend.Backend
	buffers map[bufferKey]backend.Buffer
	cost    Cost
	err     error
}

type bufferKey struct {
	role  string
	width int
}

func (l *loader) fail(err error) {
	if l.err == nil {
		l.err = err
	}
}

// made calls one of the backend's constructors, unless loading has failed.
func made[Spec, Object any](l *loader, construct func(Spec) (Object, error), spec Spec) (object Object) {
	if l.err == nil {
		object, l.err = construct(spec)
	}
	return object
}

func (l *loader) layer(prefix string, kind arch.LayerKind) layer {
	if kind == arch.FullAttention {
		return layer{l.attention(prefix), l.mlp(prefix)}
	}
	return layer{l.deltaNet(prefix), l.mlp(prefix)}
}

func (l *loader) attention(prefix string) branch {
	a, own := l.text.Attention, prefix+"attention/"
	spec := backend.AttentionSpec{Heads: a.Heads, KVHeads: a.KVHeads, HeadDim: a.HeadDim, Gated: a.Gated, Rope: ropeOf(a)}
	if a.HeadNorm {
		spec.QueryNorm = l.normSpec(own+"query_norm", l.text.NormOffset)
		spec.KeyNorm = l.normSpec(own+"key_norm", l.text.NormOffset)
	}
	inputs := []string{"query", "key", "value"}
	if a.Gated {
		inputs = []string{"query", "key", "gate", "value"}
	}
	l.cost.cacheBytes += float64(2 * a.KVHeads * a.HeadDim * 2)
	l.cost.queryValues += float64(spec.OutputWidth())
	return &attention{l.mixer(prefix, own, inputs, spec), made(l, l.backend.NewAttention, spec)}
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
	var stacked []quant.Matrix
	for _, name := range inputs {
		stacked = append(stacked, l.rows(own+name)...)
	}
	return mixer{
		norm:      l.norm(prefix + "input_norm"),
		input:     made(l, l.backend.NewMatrix, stacked),
		output:    made(l, l.backend.NewMatrix, l.rows(own+"output")),
		projected: l.buffer("projected", backend.PerColumn, spec.InputWidth()),
		mixed:     l.buffer("mixed", backend.Operand, spec.OutputWidth()),
	}
}

func (l *loader) mlp(prefix string) branch {
	gate := l.rows(prefix + "mlp/gate")
	withGate := func(up []quant.Matrix) (backend.GatedMatrix, error) { return l.backend.NewGatedMatrix(gate, up) }
	return &mlp{
		norm:    l.norm(prefix + "post_attention_norm"),
		gateUp:  made(l, withGate, l.rows(prefix+"mlp/up")),
		down:    made(l, l.backend.NewMatrix, l.rows(prefix+"mlp/down")),
		product: l.buffer("product", backend.Operand, l.text.Intermediate),
	}
}

// buffer returns the one buffer that all layers use for a role.
func (l *loader) buffer(role string, kind backend.BufferKind, width int) backend.Buffer {
	key := bufferKey{role, width}
	if l.buffers[key] == nil && l.err == nil {
		l.buffers[key], l.err = l.backend.NewBuffer(kind, width)
	}
	return l.buffers[key]
}

func (l *loader) norm(name string) backend.Norm {
	return made(l, l.backend.NewNorm, l.normSpec(name, l.text.NormOffset))
}

func (l *loader) normSpec(name string, offset float32) backend.NormSpec {
	weight := l.values(name)
	for i := range weight {
		weight[i] += offset
	}
	return backend.NormSpec{Weight: weight, Eps: l.text.NormEps}
}

// rows returns a matrix as it is stored, and counts it into the cost.
func (l *loader) rows(name string) []quant.Matrix {
	shape := l.shapes[name]
	runs, err := l.file.Rows(name, int(shape[0]), int(shape[1]))
	l.fail(err)
	if slices.ContainsFunc(runs, func(run quant.Matrix) bool { return run.Format == quant.Int32 }) {
		l.fail(fmt.Errorf("%s is stored as %s, which is no format for a matrix; convert it with another", name, quant.Int32))
	}
	for _, run := range runs {
		l.cost.weightBytes += float64(len(run.Base) + len(run.High) + len(run.Scales))
		l.cost.layerWeights += float64(run.Rows) * float64(run.Cols)
	}
	return runs
}

// values returns a small parameter, decoded.
func (l *loader) values(name string) []float32 {
	want := int64(1)
	for _, size := range l.shapes[name] {
		want *= size
	}
	values, err := l.file.Values(name)
	l.fail(err)
	if int64(len(values)) != want {
		l.fail(fmt.Errorf("%s has %d values, but the config gives it the shape %v; convert the model again", name, len(values), l.shapes[name]))
	}
	return values
}
