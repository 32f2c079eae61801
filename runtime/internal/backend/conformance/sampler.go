package conformance

import (
	"cmp"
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
	restart, hot := greedy(2, 0), random(4, 1, 0, 0.45)
	restart.First, hot.Temperature = true, 2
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
		"first forgets":                  {{steps, greedy(0, 0), 0}, {steps, restart, 0}, {steps, greedy(2, 0), 1}},
		"NaN gives no token": {
			{[]float32{1, 2, nan, 0}, greedy(0, 0), backend.NoToken}, {[]float32{nan, 2, 1, 0}, random(2, 1, 0, 0), backend.NoToken},
			{steps, restart, 0},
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
				turn.draw.First = turn.draw.First || i == 0
				step := freshStep(1)
				step.Spans[0].Slot, step.Spans[0].Outputs, step.Spans[0].Draw = 2, 1, &turn.draw
				if got := s.draw(step, [][]float32{turn.logits})[0]; got != turn.want {
					h.Errorf("draw %d, %+v from %v: got token %d, want %d", i, turn.draw, turn.logits, got, turn.want)
				}
			}
		})
	}
	for _, c := range []struct{ tokens, width, steps int }{{61, 61, 60}, {5003, 5120, 30}, {248077, 248320, 4}} {
		if h.Brief && c.tokens > 10_000 {
			continue
		}
		h.subtest(fmt.Sprintf("%d of %d", c.tokens, c.width), func(h *harness) {
			h.newSampling(c.tokens, c.width).randomDraws(c.tokens, c.steps)
		})
	}
}

// randomDraws runs steps of four spans in changing slots, of which three draw.
func (s sampling) randomDraws(tokens, steps int) {
	// Logits and penalties lie on a grid, which makes ties common and step 1
	// exact. Reusing the logits lets the penalties bite.
	logits := each(make([]int, 3), func(int) []float32 {
		return each(s.normal(tokens, 0, 3), func(v float32) float32 { return float32(math.Round(float64(v)*8) / 8) })
	})
	counts := make([]map[int32]int, limits.Slots)
	topKs, drawn := []int{20, 1, 40, tokens + 5, 2, 300, 64, tokens, 65, 1025, 7}, 0
	for range steps {
		step, _ := outputStep([]int{3, 1, 2, 1}, []int{2, 1, 1, 1})
		columns, silent := [][]float32{nans(tokens)}, s.rng.IntN(len(step.Spans))
		for i, slot := range s.rng.Perm(limits.Slots)[:len(step.Spans)] {
			step.Spans[i].Slot, columns = slot, append(columns, logits[slot%len(logits)])
			if i != silent {
				step.Spans[i].Draw = s.randomDraw(topKs[drawn%len(topKs)], counts[slot] == nil)
				drawn++
			}
		}
		got := s.draw(step, columns)
		for i, span := range step.Spans {
			if span.Draw == nil {
				continue
			}
			if span.Draw.First {
				counts[span.Slot] = map[int32]int{}
			}
			if want := allowedTokens(columns[i+1], counts[span.Slot], *span.Draw); !slices.Contains(want, got[0]) {
				s.Errorf("span %d, slot %d, %+v after %v: got token %d, want one of %v",
					i, span.Slot, *span.Draw, counts[span.Slot], got[0], want[:min(len(want), 8)])
			}
			counts[span.Slot][got[0]]++
			got = got[1:]
		}
	}
}

func (h *harness) randomDraw(topK int, first bool) *backend.Draw {
	oneOf := func(values ...float32) float32 { return values[h.rng.IntN(len(values))] }
	return &backend.Draw{
		First: first || h.rng.IntN(12) == 0, TopK: topK, Uniform: h.rng.Float32(),
		Temperature: oneOf(0, 0.7, 1, 1, 2), TopP: oneOf(1, 1, 0.95, 0.6), MinP: oneOf(0, 0, 0.05),
		Presence: oneOf(0, 1.5, -0.5), Frequency: oneOf(0, 0.25),
	}
}

// samplingSlack is how far rounding may move a threshold, relative to the sum of
// the weights: about sqrt(n) roundings of FP32 for a whole vocabulary.
const samplingSlack = 3e-5

// allowedTokens follows the steps of [backend.Draw]. It returns one token, or a
// few where rounding could decide between them.
func allowedTokens(logits []float32, counts map[int32]int, d backend.Draw) []int32 {
	scores, order := widen(logits), make([]int32, len(logits))
	for token := range order {
		order[token] = int32(token)
		if n := counts[int32(token)]; n > 0 {
			scores[token] -= float64(d.Presence) + float64(d.Frequency)*float64(n)
		}
	}
	slices.SortFunc(order, func(a, b int32) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), cmp.Compare(a, b)) })
	if d.Temperature == 0 {
		return order[:1]
	}
	weights := each(order[:min(d.TopK, len(order))], func(token int32) float64 {
		return math.Exp((scores[token] - scores[order[0]]) / float64(d.Temperature))
	})
	return order[drawnRank(weights, d, -samplingSlack) : drawnRank(weights, d, samplingSlack)+1]
}

// drawnRank does steps 4 and 5, with each threshold moved by slack in the
// direction of later ranks.
func drawnRank(weights []float64, d backend.Draw, slack float64) int {
	total := 0.0
	for _, w := range weights {
		total += w
	}
	kept, sum := 1, weights[0]
	for kept < len(weights) && weights[kept] >= float64(d.MinP)*(1-slack) && sum < (float64(d.TopP)+slack)*total {
		kept, sum = kept+1, sum+weights[kept]
	}
	running := 0.0
	for rank, w := range weights[:kept] {
		if running += w; running > (float64(d.Uniform)+slack)*sum {
			return rank
		}
	}
	return kept - 1
}
