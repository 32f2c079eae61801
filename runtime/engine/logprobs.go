package engine

import "ninferkit/internal/logits"

// annotate fills in a token's Logprob, and its Top with that many candidates, from
// the logits that it was drawn from.
func (t *Token) annotate(row []float32, candidates int) {
	logSum := logits.LogSumExp(row)
	t.Logprob = float32(float64(row[t.ID]) - logSum)
	if candidates == 0 {
		return
	}
	t.Top = make([]Candidate, 0, candidates)
	for _, id := range logits.Largest(make([]int, 0, candidates+1), row, candidates) {
		t.Top = append(t.Top, Candidate{int32(id), float32(float64(row[id]) - logSum)})
	}
}
