package conformance

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"ninferkit/runtime/internal/backend"
)

// gridLogits returns logits on a grid, which makes ties common and penalties exact.
func (h *harness) gridLogits(tokens int) []float32 {
	return each(h.normal(tokens, 0, 3), func(v float32) float32 { return float32(math.Round(float64(v)*8) / 8) })
}

// randomDraws runs steps of four spans in changing slots, of which three draw.
func (s sampling) randomDraws(tokens, steps int) {
	// A slot's columns share their best tokens, which are also the ones that are
	// drafted and counted, so that the penalties bite.
	logits := each(make([]int, limits.Slots), func(int) []float32 { return s.gridLogits(tokens) })
	favorites := each(logits, func(column []float32) []int32 { return ranked(widen(column))[:4] })
	counts := make([]map[int32]int, limits.Slots)
	for i := range steps {
		step, _ := outputStep([]int{3, 1, 16, 2}, []int{2, 1, 15, 2})
		draws := [][]int{{1, 1, 4, 0}, {2, 0, 15, 1}, {0, 1, 5, 2}}[i%3]
		var columns [][]float32
		for n, slot := range s.rng.Perm(limits.Slots)[:len(step.Spans)] {
			span := &step.Spans[n]
			span.Slot, span.ResetCounts = slot, draws[n] > 0 && (counts[slot] == nil || s.rng.IntN(6) == 0)
			s.fillSpan(span, draws[n], tokens, favorites[slot])
			columns = append(columns, slices.Repeat([][]float32{nans(tokens)}, span.Outputs-draws[n])...)
			columns = append(columns, slices.Repeat([][]float32{logits[slot]}, draws[n])...)
		}
		got := s.draw(step, columns)
		for _, span := range step.Spans {
			if span.ResetCounts {
				counts[span.Slot] = map[int32]int{}
			}
			s.checkDraws(span, got, logits[span.Slot], counts[span.Slot])
			got = got[len(span.Draws):]
		}
	}
}

// fillSpan gives a span its draws, and favorite tokens to consume and to count.
func (h *harness) fillSpan(span *backend.Span, draws, tokens int, favorites []int32) {
	for i := range span.Tokens {
		span.Tokens[i] = oneOf(h, favorites...)
	}
	for range oneOf(h, 0, 1, 2, 3, backend.MaxTentative) * min(draws, 1) {
		span.Counted = append(span.Counted, oneOf(h, favorites...))
	}
	for range draws {
		d := backend.Draw{
			TopK: oneOf(h, 20, 1, 40, tokens+5, 2, 300, 64, tokens, 65, 1025, 7, 256, 257), Uniform: h.rng.Float32(),
			Temperature: oneOf[float32](h, 0, 0, 0.7, 1, 2, 30), TopP: oneOf[float32](h, 1, 1, 1, 0.95, 0.95, 0.6, 0), MinP: oneOf[float32](h, 0, 0, 0, 0, 0.05, 0.001, 1),
			Presence: oneOf[float32](h, 0, 1.5, -0.5), Frequency: oneOf[float32](h, 0, 0.25, 1),
		}
		if h.rng.IntN(3) == 0 {
			sparseness := oneOf(h, 1, tokens/100+1) // the larger allows fewer tokens than most TopK
			d.Mask = make([]uint32, (tokens+31)/32)
			for i := 0; i < len(d.Mask); i += sparseness {
				d.Mask[i] = h.rng.Uint32()
			}
		}
		span.Draws = append(span.Draws, d)
	}
}

func oneOf[T any](h *harness, values ...T) T { return values[h.rng.IntN(len(values))] }

// checkDraws adds what a span counts to its slot's counts, and checks its tokens.
func (h *harness) checkDraws(span backend.Span, got []int32, logits []float32, counts map[int32]int) {
	for _, token := range span.Counted {
		counts[token]++
	}
	supposed := maps.Clone(counts)
	for i, d := range span.Draws {
		if i > 0 {
			supposed[span.Tokens[len(span.Tokens)-len(span.Draws)+i]]++
		}
		if want := allowedTokens(logits, supposed, d); !slices.Contains(want, got[i]) {
			masked := d.Mask != nil
			d.Mask = nil
			h.Errorf("slot %d, draw %d of %d, %+v (masked: %v) after %v: got token %d, want one of %v",
				span.Slot, i, len(span.Draws), d, masked, supposed, got[i], want[:min(len(want), 8)])
		}
	}
}

// ranked returns the indices of scores, the largest first and the lower on a tie.
func ranked(scores []float64) []int32 {
	order := make([]int32, len(scores))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, func(a, b int32) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), cmp.Compare(a, b)) })
	return order
}

// samplingSlack is how far rounding may move a threshold, relative to the sum of
// the weights: about sqrt(n) roundings of FP32 for a whole vocabulary.
const samplingSlack = 3e-5

// allowedTokens follows the steps of [backend.Draw]. It returns one token, or a
// few where rounding could decide between them.
func allowedTokens(logits []float32, counts map[int32]int, d backend.Draw) []int32 {
	scores := widen(logits)
	for token, n := range counts {
		scores[token] -= float64(d.Presence) + float64(d.Frequency)*float64(n)
	}
	order := slices.DeleteFunc(ranked(scores), func(token int32) bool { return d.Mask != nil && d.Mask[token/32]>>(token%32)&1 == 0 })
	if len(order) == 0 {
		return []int32{backend.NoToken}
	}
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
	kept, sum, all := 1, weights[0], total(weights)
	for kept < len(weights) && weights[kept] >= float64(d.MinP)*(1-slack) && sum < (float64(d.TopP)+slack)*all {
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
