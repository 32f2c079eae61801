package engine

import (
	"math"
	"slices"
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
	t.Top = make([]Candidate, 0, candidates+1)
	for id, logit := range logits {
		logprob, rank := logit-largest-logSum, len(t.Top)
		for rank > 0 && t.Top[rank-1].Logprob < logprob {
			rank--
		}
		if rank < candidates {
			t.Top = slices.Insert(t.Top, rank, Candidate{int32(id), logprob})
			t.Top = t.Top[:min(len(t.Top), candidates)]
		}
	}
}
