package engine

import (
	"math"
	"slices"

	"ninferkit/runtime/internal/model"
)

// annotate fills in a token's Logprob, and its Top with that many candidates, from
// the logits that it was drawn from.
func (t *Token) annotate(logits []float32, candidates int) {
	largest, sum := slices.Max(logits), 0.0
	for _, logit := range logits {
		sum += math.Exp(float64(logit - largest))
	}
	logSum := float32(math.Log(sum))
	t.Logprob = logits[t.ID] - largest - logSum
	if candidates == 0 {
		return
	}
	t.Top = make([]Candidate, 0, candidates)
	for _, id := range model.Largest(make([]int, 0, candidates+1), logits, candidates) {
		t.Top = append(t.Top, Candidate{int32(id), logits[id] - largest - logSum})
	}
}
