package cpu

import (
	"math"

	"ninferkit/runtime/internal/backend"
)

type candidate struct {
	score float32
	token int32
}

func (c candidate) worseThan(other candidate) bool {
	return c.score < other.score || c.score == other.score && c.token > other.token
}

// ranking holds the best tokens of a column. While it is being filled it is a
// heap with the worst on top, so that most tokens cost one comparison.
type ranking []candidate

// fill ranks the best tokens that d allows, after penalties: len(r) of them if
// there are so many, best first. It returns nil if a logit is not finite. counts
// may be nil.
func (r ranking) fill(logits []float32, counts []int32, d *backend.Draw) ranking {
	for i := range r {
		r[i] = candidate{float32(math.Inf(-1)), backend.NoToken}
	}
	for token, score := range logits {
		if score-score != 0 {
			return nil
		}
		if token < len(counts) && counts[token] > 0 {
			score = score - d.Presence - float32(d.Frequency*float32(counts[token]))
		}
		if score > r[0].score && (d.Mask == nil || d.Mask[token/32]>>(token%32)&1 != 0) {
			r.replaceWorst(candidate{score, int32(token)})
		}
	}
	for n := len(r) - 1; n > 0; n-- {
		last := r[n]
		r[n] = r[0]
		r[:n].replaceWorst(last)
	}
	for len(r) > 0 && r[len(r)-1].token == backend.NoToken {
		r = r[:len(r)-1]
	}
	return r
}

func (r ranking) replaceWorst(c candidate) {
	at := 0
	for child := 1; child < len(r); child = 2*at + 1 {
		if child+1 < len(r) && r[child+1].worseThan(r[child]) {
			child++
		}
		if !r[child].worseThan(c) {
			break
		}
		r[at], at = r[child], child
	}
	r[at] = c
}

// weigh turns the scores into the weights of a softmax, and returns their sum.
func (r ranking) weigh(temperature float32) (total float64) {
	peak := float64(r[0].score)
	for i := range r {
		r[i].score = float32(math.Exp((float64(r[i].score) - peak) / float64(temperature)))
		total += float64(r[i].score)
	}
	return total
}

// choose draws from the ranked tokens, whose scores it turns into weights.
func (r ranking) choose(d *backend.Draw) int32 {
	switch len(r) {
	case 0:
		return backend.NoToken
	case 1:
		return r[0].token
	}
	total := r.weigh(d.Temperature)
	n, kept := 1, float64(r[0].score)
	for ; n < len(r) && r[n].score >= d.MinP && kept < float64(d.TopP)*total; n++ {
		kept += float64(r[n].score)
	}
	running := 0.0
	for _, c := range r[:n-1] {
		if running += float64(c.score); running > float64(d.Uniform)*kept {
			return c.token
		}
	}
	return r[n-1].token
}
