package conformance

import (
	"math"
	"slices"

	"ninferkit/runtime/internal/backend"
)

// scoreDeviation is the spread of attention's scores: enough for the softmax to
// be far from a plain mean.
const scoreDeviation = 2

type attentionCase struct {
	name                      string
	heads, kvHeads, dim, axes int
	rotary                    int
	gatedAndNormed            bool
	long                      bool // gets a long context even without Options.Large
}

var attentionCases = []attentionCase{
	{name: "24_4x256_gated", heads: 24, kvHeads: 4, dim: 256, rotary: 64, axes: 3, gatedAndNormed: true},
	{name: "9_3x64", heads: 9, kvHeads: 3, dim: 64, rotary: 64, axes: 1},
	{name: "8_2x128", heads: 8, kvHeads: 2, dim: 128, rotary: 128, axes: 1},
	{name: "2_2x64_gated", heads: 2, kvHeads: 2, dim: 64, rotary: 16, axes: 3, gatedAndNormed: true, long: true},
}

func (h *harness) attentionSpec(c attentionCase) backend.AttentionSpec {
	spec := backend.AttentionSpec{Heads: c.heads, KVHeads: c.kvHeads, HeadDim: c.dim, Gated: c.gatedAndNormed}
	if c.gatedAndNormed {
		spec.QueryNorm, spec.KeyNorm = h.normSpec(c.dim, scoreDeviation), h.normSpec(c.dim, 1)
	}
	for r := range c.rotary / 2 {
		spec.Rope.Frequencies = append(spec.Rope.Frequencies, math.Pow(1e7, -2*float64(r)/float64(c.rotary)))
		spec.Rope.Axes = append(spec.Rope.Axes, r%c.axes)
	}
	return spec
}

func testAttend(h *harness) {
	for _, c := range attentionCases {
		if h.Brief && c.heads*c.dim > 1000 {
			continue
		}
		h.subtest(c.name, func(h *harness) {
			spec := h.attentionSpec(c)
			layer := h.made(h.backend.NewAttention(spec))
			m := h.newMixer(spec, func(out, in backend.Buffer) { h.backend.Attend(out, in, layer) })
			m.checkEvery = 7
			m.newSource = func(h *harness) source {
				return &attentionSource{h, attentionReference{AttentionSpec: spec}, c.axes > 1}
			}
			// The scores amplify the roundings of query and key. Weights, values
			// and the output add theirs.
			const amplified = 2*scoreDeviation*scoreDeviation + 3
			m.roundings = func(tokens int) roundings { return roundings{fp32: amplified * (c.dim + tokens), bf16: amplified} }
			h.testMixer(m)
			if c.long && !h.Brief || h.Large {
				m.checkEvery = 53
				h.subtest("long context", func(h *harness) { longContext(h.newSession(m)) })
			}
		})
	}
}

// longContext decodes at lengths on both sides of powers of two, beside a short
// sequence, until the context is full.
func longContext(s *session) {
	s.feed(0, 300, 211, 1, 1, 1, 300, 208, 4, 300, 300, 300, 121, 1, 1)
	s.step(chunk{1, 1}, chunk{0, 1})
	s.step(chunk{0, 9}, chunk{1, 7})
	if s.Large {
		s.feed(0, slices.Repeat([]int{291}, 7)...)
		s.feed(0, 1, 1, limits.Context-s.slots[0].consumed-3, 1)
	}
}

type mixerSpec interface {
	InputWidth() int
	OutputWidth() int
}

func (h *harness) newMixer(spec mixerSpec, stage func(out, in backend.Buffer)) *mixer {
	in, out := h.buffer(backend.PerColumn, spec.InputWidth()), h.buffer(backend.Operand, spec.OutputWidth())
	return &mixer{in: in, out: out, checkEvery: 1, program: &backend.Program{Issue: func(*backend.Step) { stage(out.handle, in.handle) }}}
}

type attentionSource struct {
	h *harness
	attentionReference
	threeAxes bool
}

func (a *attentionSource) next() ([]float32, *[3]int32) {
	index := int32(len(a.inputs))
	position := [3]int32{index, index, index}
	if a.threeAxes {
		position = [3]int32{250_000 + index, 90_000 + a.h.rng.Int32N(50), a.h.rng.Int32N(3000)}
	}
	input := slices.Concat(a.h.normal(a.OutputWidth(), 0, scoreDeviation), a.h.normal(a.InputWidth()-a.OutputWidth(), 0, 1))
	a.append(input, position)
	for j := 1; j < a.Heads; j += 3 {
		a.aim(j)
	}
	if a.threeAxes {
		return input, &position
	}
	return input, nil
}

// aim points a query head of the newest token at one key. Losing one token among
// thousands would otherwise change the output by less than the tolerance.
func (a *attentionSource) aim(j int) {
	newest := len(a.inputs) - 1
	anywhere := a.h.rng.IntN(newest + 1)
	pageStart := anywhere / backend.PageTokens * backend.PageTokens
	targets := []int{newest, newest - 1, 0, anywhere, pageStart, pageStart - 1}
	target := max(targets[a.h.rng.IntN(len(targets))], 0)

	var back [3]int32
	for axis := range back {
		back[axis] = a.positions[target][axis] - a.positions[newest][axis]
	}
	key := widen(head(a.inputs[target], a.Heads+j/(a.Heads/a.KVHeads), a.HeadDim))
	copy(head(a.inputs[newest], j, a.HeadDim), narrow(scaled(rope(key, a.Rope, back), scoreDeviation)))
}

func testRecur(h *harness) {
	cases := []struct {
		name                      string
		keyHeads, valueHeads, dim int
		short                     bool // gets one short schedule unless Options.Large
	}{
		{"16_48x128", 16, 48, 128, true},
		{"2_4x128", 2, 4, 128, false},
		{"2_6x32", 2, 6, 32, false},
	}
	for _, c := range cases {
		h.subtest(c.name, func(h *harness) {
			spec := backend.DeltaNetSpec{
				KeyHeads: c.keyHeads, KeyDim: c.dim, ValueHeads: c.valueHeads, ValueDim: c.dim, Taps: 4,
				ALog: h.normal(c.valueHeads, -2, 1.5), DtBias: h.normal(c.valueHeads, -1, 1), Norm: h.normSpec(c.dim, 1),
			}
			spec.Convolution = h.normal(spec.Taps*spec.Channels(), 0, 0.5)
			spec.ALog[0] = -6 // a head that remembers, even through a large a
			layer := h.made(h.backend.NewDeltaNet(spec))
			m := h.newMixer(spec, func(out, in backend.Buffer) { h.backend.Recur(out, in, layer) })
			m.newSource = func(h *harness) source { return &deltaNetSource{h, deltaNetReference{DeltaNetSpec: spec}} }
			// A query and a key are nearly orthogonal, which amplifies the error of
			// their product about tenfold. BF16 may touch them, the value and the output.
			m.roundings = func(tokens int) roundings { return roundings{fp32: 100 * (c.dim + tokens), bf16: 4} }
			if c.short && !h.Large || c.dim > 32 && h.Brief {
				s := h.newSession(m)
				s.feed(1, 2, 1, 17)
				s.step(chunk{0, 3}, chunk{1, 1})
				return
			}
			h.testMixer(m)
			h.subtest("widest step", func(h *harness) { h.newSession(m).feed(0, limits.Columns, 1) })
		})
	}
}

type deltaNetSource struct {
	h *harness
	deltaNetReference
}

func (d *deltaNetSource) next() ([]float32, *[3]int32) {
	input := d.h.normal(d.InputWidth(), 0, 1)
	a := input[d.Channels()+d.OutputWidth():][:d.ValueHeads]
	switch len(d.inputs) % 11 {
	case 4:
		a[0], a[1] = 120, 120 // exp(a) overflows FP32, but softplus must not
	case 7:
		a[1] = -120
	}
	d.append(input)
	return input, nil
}
