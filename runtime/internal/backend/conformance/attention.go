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
	bidirectional             bool
	window                    int
	cache                     backend.CacheType
	inMinimal                 bool // runs under Options.Minimal
	large                     bool // runs only under Options.Large
}

func attentionCases() []attentionCase {
	cases := []attentionCase{
		{name: "24_4x256_gated", heads: 24, kvHeads: 4, dim: 256, rotary: 64, axes: 3, gatedAndNormed: true},
		{name: "9_3x64", heads: 9, kvHeads: 3, dim: 64, rotary: 64, axes: 1},
		{name: "8_2x128", heads: 8, kvHeads: 2, dim: 128, rotary: 128, axes: 1},
		{name: "2_2x64_gated", heads: 2, kvHeads: 2, dim: 64, rotary: 16, axes: 3, gatedAndNormed: true, long: true, inMinimal: true},
		{name: "3_3x72_bidirectional", heads: 3, kvHeads: 3, dim: 72, rotary: 72, axes: 3, bidirectional: true, inMinimal: true},
		{name: "4_1x128_bidirectional", heads: 4, kvHeads: 1, dim: 128, rotary: 128, axes: 1, bidirectional: true},
		{name: "4_2x64_bidirectional_window_5", heads: 4, kvHeads: 2, dim: 64, rotary: 64, axes: 1, bidirectional: true, window: 5},
		{name: "4_1x128_bidirectional_window_100", heads: 4, kvHeads: 1, dim: 128, rotary: 128, axes: 1, bidirectional: true, window: 100, long: true, inMinimal: true},
		{name: "2_1x64_window_40", heads: 2, kvHeads: 1, dim: 64, rotary: 64, axes: 1, window: 40},
	}
	for _, cache := range cacheTypes[1:] {
		cases = append(cases,
			attentionCase{name: "4_2x64_" + cache.name, heads: 4, kvHeads: 2, dim: 64, rotary: 64, axes: 1, cache: cache.kind},
			attentionCase{name: "2_1x128_" + cache.name, heads: 2, kvHeads: 1, dim: 128, rotary: 128, axes: 1, cache: cache.kind, inMinimal: cache.kind == backend.CacheRK8V4},
			attentionCase{name: "3_1x256_gated_" + cache.name, heads: 3, kvHeads: 1, dim: 256, rotary: 64, axes: 3, gatedAndNormed: true, cache: cache.kind, inMinimal: true},
			attentionCase{name: "16_2x256_gated_" + cache.name, heads: 16, kvHeads: 2, dim: 256, rotary: 64, axes: 3, gatedAndNormed: true, cache: cache.kind, large: true})
	}
	return cases
}

func (h *harness) attentionSpec(c attentionCase) backend.AttentionSpec {
	spec := backend.AttentionSpec{
		Heads: c.heads, KVHeads: c.kvHeads, HeadDim: c.dim, Gated: c.gatedAndNormed,
		Bidirectional: c.bidirectional, Window: c.window, Cache: c.cache,
	}
	if c.gatedAndNormed {
		spec.QueryNorm, spec.KeyNorm = h.normSpec(c.dim, scoreDeviation), h.normSpec(c.dim, 1)
	}
	for r := range c.rotary / 2 {
		spec.Rope.Frequencies = append(spec.Rope.Frequencies, math.Pow(1e7, -2*float64(r)/float64(c.rotary)))
		spec.Rope.Axes = append(spec.Rope.Axes, r%c.axes)
	}
	return spec
}

// attention is an attention layer under test.
type attention struct {
	*mixer
	spec  backend.AttentionSpec
	layer backend.Attention
}

func (h *harness) newAttention(c attentionCase) attention {
	spec := h.attentionSpec(c)
	layer := h.made(h.backend.NewAttention(spec))
	m := h.newMixer(spec, func(out, in backend.Buffer) { h.backend.Attend(out, in, layer) })
	m.checkEvery, m.looksAhead = 7, c.bidirectional
	m.newSource = func(h *harness) source {
		return &attentionSource{h, attentionReference{AttentionSpec: spec}, c.axes > 1}
	}
	// The scores amplify the roundings of query and key. Weights, values
	// and the output add theirs.
	const amplified = 2*scoreDeviation*scoreDeviation + 3
	m.roundings = func(tokens int) roundings { return roundings{fp32: amplified * (c.dim + tokens), bf16: amplified} }
	return attention{m, spec, layer}
}

func testAttend(h *harness) {
	for _, c := range attentionCases() {
		if c.large && !h.Large || h.Minimal && !c.inMinimal || h.Brief && !c.inMinimal && c.heads*c.dim > 256 {
			continue
		}
		h.subtest(c.name, func(h *harness) {
			a := h.newAttention(c)
			h.testMixer(a.mixer)
			h.subtest("appended", func(h *harness) { a.afterAppend(h.newSession(a.mixer)) })
			h.subtest("damage shows", a.damageShows)
			if c.long && !h.Brief || h.Large {
				a.checkEvery = 53
				h.subtest("long context", func(h *harness) { longContext(h.newSession(a.mixer)) })
			}
		})
	}
}

// afterAppend attends to what Append stored, in part over an earlier block's keys.
func (a attention) afterAppend(s *session) {
	width := a.spec.KVHeads * a.spec.HeadDim
	in := s.buffer(backend.PerColumn, 2*width)
	program := programOf(func() { s.backend.Append(in.handle, a.layer) })
	for _, chunks := range some(s.harness, 1, [][]chunk{{{1, 61}, {0, 2}}, {{0, 3}, {1, 5}}, {{1, 1}, {0, 7}}}) {
		var step backend.Step
		var inputs [][]float32
		for _, c := range chunks {
			span, columns := s.span(round{c, final})
			step.Spans = append(step.Spans, span)
			for _, x := range columns {
				inputs = append(inputs, slices.Concat(x[a.spec.OutputWidth():][:width], x[len(x)-width:]))
			}
		}
		s.write(in, inputs)
		s.run(&step, program)
		s.step(chunk{0, 4}, chunk{1, 8})
		s.play(round{chunk{0, 0}, 4}, round{chunk{1, 0}, 8})
	}
}

// damageShows checks that a cached value that is not finite reaches the next token's
// output, where rounding it to a code would pass it off as a number.
func (a attention) damageShows(h *harness) {
	firstKey, lastValue := a.spec.OutputWidth(), a.in.width-1
	for _, damage := range []struct {
		index int
		value float64
	}{{firstKey, math.NaN()}, {lastValue, math.NaN()}, {lastValue, math.Inf(-1)}} {
		s := h.newSession(a.mixer)
		s.slots[0] = &sequence{spoiled: true, inputs: h.columns(2, a.in.width)}
		s.slots[0].inputs[0][damage.index] = float32(damage.value)
		if sum := total(widen(s.feed(0, 1, 1)[1])); !math.IsNaN(sum) && !math.IsInf(sum, 0) {
			h.Errorf("the output is finite after a token whose input %d was %v", damage.index, damage.value)
		}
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
	for m := range a.KVHeads {
		key, value := head(input, a.Heads+m, a.HeadDim), a.value(input, m)
		if index == 5 {
			clear(key)
			clear(value)
		} else if a.Cache != backend.CacheBF16 {
			a.settle(key, value, position)
		}
	}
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
	if a.Window > 0 {
		targets = append(targets, newest-a.Window, newest-a.Window+1)
	}
	target := max(targets[a.h.rng.IntN(len(targets))], 0)

	var back [3]int32
	for axis := range back {
		back[axis] = a.positions[target][axis] - a.positions[newest][axis]
	}
	key := widen(head(a.inputs[target], a.Heads+j/(a.Heads/a.KVHeads), a.HeadDim))
	copy(head(a.inputs[newest], j, a.HeadDim), narrow(scaled(rope(key, a.Rope, back), scoreDeviation)))
}
