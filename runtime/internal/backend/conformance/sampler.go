package conformance

import (
	"fmt"
	"math"
	"slices"

	"ninferkit/runtime/internal/backend"
)

// sampling is a sampler under test. Its columns end in padding that beats every token.
type sampling struct {
	*harness
	logits  buffer
	program *backend.Program
}

func (h *harness) newSampling(tokens, width int) sampling {
	sampler, logits := h.made(h.backend.NewSampler(tokens)), h.buffer(backend.PerOutput, width)
	return sampling{h, logits, &backend.Program{Issue: func(*backend.Step) { h.backend.Sample(logits.handle, sampler) }}}
}

// draw runs a step with the given logits for each of its outputs.
func (s sampling) draw(step *backend.Step, columns [][]float32) []int32 {
	s.Helper()
	padded := each(columns, func(column []float32) []float32 {
		return slices.Concat(column, slices.Repeat([]float32{1000}, s.logits.width-len(column)))
	})
	s.write(s.logits, padded)
	tokens := slices.Clone(s.run(step, s.program))
	if len(tokens) != step.Shape().Draws {
		s.Fatalf("got %d tokens for %d draws", len(tokens), step.Shape().Draws)
	}
	s.sameBits("logits after sampling", s.read(s.logits, len(columns)), padded)
	return tokens
}

// turn is one draw and the token that it must give.
type turn struct {
	logits []float32
	draw   backend.Draw
	want   int32
}

// samplerRules are worked examples over four tokens, each a series of draws in one slot.
// Each draw counts the token before it.
func samplerRules() map[string][]turn {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	// At temperature 1 the weights are 1/4, 1, 1/8 and 1/2, so tokens 1, 3, 0
	// and 2 end at the running sums 1, 1.5, 1.75 and 1.875.
	halves := []float32{-2 * math.Ln2, 0, -3 * math.Ln2, -math.Ln2}
	flat, steps := []float32{3, 3, 3, 3}, []float32{4, 3, 1.5, -9}
	greedy := func(presence, frequency float32) backend.Draw {
		return backend.Draw{TopK: 4, TopP: 1, Presence: presence, Frequency: frequency, Uniform: 0.99}
	}
	random := func(k int, topP, minP, uniform float32) backend.Draw {
		return backend.Draw{Temperature: 1, TopK: k, TopP: topP, MinP: minP, Uniform: uniform}
	}
	masked := func(d backend.Draw, mask uint32) backend.Draw {
		d.Mask = []uint32{mask}
		return d
	}
	hot := random(4, 1, 0, 0.45)
	hot.Temperature = 2
	return map[string][]turn{
		"greedy takes the largest":       {{halves, greedy(0, 0), 1}, {[]float32{-7, -6, -5, -4}, greedy(0, 0), 3}},
		"a tie goes to the lower id":     {{[]float32{1, 5, 5, 5}, greedy(0, 0), 1}, {flat, random(2, 1, 0, 0.99), 1}},
		"the two zeros tie":              {{[]float32{-1, float32(math.Copysign(0, -1)), 0, -1}, greedy(0, 0), 1}},
		"uniform walks down the ranking": {{halves, random(4, 1, 0, 0), 1}, {halves, random(4, 1, 0, 0.6), 3}, {halves, random(4, 1, 0, 0.9), 0}},
		"a running sum must exceed":      {{flat, random(4, 1, 0, 0.5), 2}},
		"the largest uniform":            {{halves, random(4, 1, 0, 1-0x1p-24), 2}},
		"temperature flattens":           {{halves, hot, 3}},
		"top-k cuts":                     {{halves, random(1, 1, 0, 0.99), 1}, {halves, random(3, 1, 0, 0.99), 0}},
		"top-k beyond the vocabulary":    {{halves, random(1<<30, 1, 0, 0.99), 2}},
		"top-p keeps what reaches it":    {{halves, random(4, 0.6, 0, 0.99), 3}, {flat, random(4, 0.5, 0, 0.99), 1}},
		"min-p drops":                    {{halves, random(4, 1, 0.3, 0.99), 3}, {flat, random(4, 1, 1, 0.99), 3}},
		"top-p counts what min-p drops":  {{halves, random(4, 0.6, 0.3, 0.99), 3}},
		"the first always stays":         {{halves, random(4, 0, 1, 0.99), 1}},
		"presence counts once":           {{steps, greedy(2, 0), 0}, {steps, greedy(2, 0), 1}, {steps, greedy(2, 0), 0}, {steps, greedy(2, 0), 0}},
		"frequency counts each time":     {{steps, greedy(0, 0.75), 0}, {steps, greedy(0, 0.75), 0}, {steps, greedy(0, 0.75), 1}},
		"a mask hides the best":          {{halves, masked(greedy(0, 0), 0b0101), 0}, {halves, masked(random(4, 1, 0, 0.99), 0b1001), 0}},
		"top-k counts allowed tokens":    {{halves, masked(random(2, 1, 0, 0.99), 0b1101), 0}},
		"min-p follows the best allowed": {{halves, masked(random(4, 1, 0.4, 0.99), 0b0101), 2}},
		"a mask that allows nothing":     {{halves, masked(greedy(0, 0), 0), backend.NoToken}, {halves, masked(hot, 0xFFFF_FFF0), backend.NoToken}},
		"NaN gives no token": {
			{[]float32{1, 2, nan, 0}, greedy(0, 0), backend.NoToken}, {[]float32{nan, 2, 1, 0}, random(2, 1, 0, 0), backend.NoToken},
			{steps, greedy(2, 0), 0},
		},
		"infinity gives no token": {
			{[]float32{1, inf, 2, 0}, greedy(0, 0), backend.NoToken}, {[]float32{1, 2, 0, -inf}, random(2, 1, 0, 0), backend.NoToken},
		},
		"NaN in the padding is ignored": {{[]float32{1, 2, 3, 0, nan}, greedy(0, 0), 2}},
	}
}

func testSample(h *harness) {
	small := h.newSampling(4, 7)
	for name, turns := range samplerRules() {
		h.subtest(name, func(h *harness) {
			s := sampling{h, small.logits, small.program}
			for i, turn := range turns {
				span := backend.Span{Slot: 2, Tokens: []int32{3}, Pages: []int32{0}, Outputs: 1, Draws: []backend.Draw{turn.draw}, ResetCounts: i == 0}
				if i > 0 && turns[i-1].want != backend.NoToken {
					span.Counted = []int32{turns[i-1].want}
				}
				step := &backend.Step{Spans: []backend.Span{span}}
				if got := s.draw(step, [][]float32{turn.logits})[0]; got != turn.want {
					h.Errorf("draw %d, %+v from %v: got token %d, want %d", i, turn.draw, turn.logits, got, turn.want)
				}
			}
		})
	}
	for _, c := range []struct{ tokens, width, steps int }{{61, 61, 60}, {700, 704, 30}, {5003, 5120, 12}, {248077, 248320, 2}} {
		if h.Brief && c.tokens > 10_000 {
			continue
		}
		if h.Minimal {
			c.steps = 2
		}
		h.subtest(fmt.Sprintf("%d of %d", c.tokens, c.width), func(h *harness) {
			h.newSampling(c.tokens, c.width).randomDraws(c.tokens, c.steps)
		})
	}
}

func testShortlist(h *harness) {
	for _, c := range some(h, 2, []struct{ k, tokens, width int }{{16, 5003, 5120}, {61, 61, 61}, {1, 300, 301}, {64, 248077, 248320}}) {
		if h.Brief && c.tokens > 10_000 {
			continue
		}
		h.subtest(fmt.Sprintf("%d of %d", c.k, c.tokens), func(h *harness) {
			sampler, logits := h.made(h.backend.NewSampler(c.tokens)), h.buffer(backend.PerOutput, c.width)
			out := h.buffer(backend.PerOutput, 2*c.k)
			s := sampling{h, logits, programOf(func() { h.backend.Shortlist(out.handle, logits.handle, sampler) })}
			columns := [][]float32{h.gridLogits(c.tokens), h.gridLogits(c.tokens), h.normal(c.tokens, -20, 1)}
			columns[1][h.rng.IntN(c.tokens)] = float32(oneOf(h, math.NaN(), math.Inf(1), math.Inf(-1)))
			// The last comes after as many as one launch on a GPU takes.
			columns = slices.Insert(columns, 2, slices.Repeat(columns[:1], 14)...)
			step, _ := outputStep([]int{18, 1}, []int{16, 1})
			h.poison(out, len(columns))
			s.draw(step, columns)
			for i, got := range h.read(out, len(columns)) {
				want := slices.Repeat([]float32{backend.NoToken}, c.k)
				if i != 1 {
					best := ranked(widen(columns[i]))[:c.k]
					want = append(each(best, func(id int32) float32 { return float32(id) }), each(best, func(id int32) float32 { return columns[i][id] })...)
				}
				if !slices.Equal(got[:len(want)], want) {
					h.Errorf("output %d: got %v, want %v", i, got, want)
				}
			}
		})
	}
}
