package cpu

import (
	"errors"
	"math"

	"ninferkit/runtime/internal/backend"
)

type sampler struct {
	tokens     int
	counts     []int32     // [slots, tokens]: draws since the slot's first
	candidates []candidate // [slots, tokens]; a draw touches only as many as it keeps
}

// NewSampler implements [backend.Memory].
func (b *Backend) NewSampler(tokens int) (backend.Sampler, error) {
	s := &sampler{tokens: tokens}
	return s, errors.Join(
		grow(&b.arena, &s.counts, b.limits.Slots, tokens),
		grow(&b.arena, &s.candidates, b.limits.Slots, tokens))
}

// draw is a span's request for a token.
type draw struct {
	*backend.Draw
	slot, output int
}

// samplingJob makes a step's draws, one per task.
type samplingJob struct {
	*sampler
	logits *buffer
	draws  []draw
	drawn  []int32
}

// Sample implements [backend.Stages].
func (b *Backend) Sample(logits backend.Buffer, s backend.Sampler) {
	b.sampling = samplingJob{s.(*sampler), logits.(*buffer), b.draws, b.drawn}
	b.pool.run(&b.sampling, len(b.draws))
}

func (j *samplingJob) run(_ *worker, task int) {
	d := j.draws[task]
	counts := j.counts[d.slot*j.tokens:][:j.tokens]
	if d.First {
		clear(counts)
	}
	keep := 1
	if d.Temperature > 0 {
		keep = min(max(d.TopK, 1), j.tokens)
	}
	best := ranking(j.candidates[d.slot*j.tokens:][:keep])
	if !best.fill(j.logits.column(d.output)[:j.tokens], counts, d.Draw) {
		j.drawn[task] = backend.NoToken
		return
	}
	token := best.choose(d.Draw)
	counts[token]++
	j.drawn[task] = token
}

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

// fill ranks the len(r) best tokens after penalties, best first. It returns
// false if a logit is not finite.
func (r ranking) fill(logits []float32, counts []int32, d *backend.Draw) bool {
	for i := range r {
		r[i] = candidate{float32(math.Inf(-1)), 0}
	}
	for token, score := range logits {
		if score-score != 0 {
			return false
		}
		if n := counts[token]; n > 0 {
			score = score - d.Presence - float32(d.Frequency*float32(n))
		}
		if score > r[0].score {
			r.replaceWorst(candidate{score, int32(token)})
		}
	}
	for n := len(r) - 1; n > 0; n-- {
		last := r[n]
		r[n] = r[0]
		r[:n].replaceWorst(last)
	}
	return true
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

// choose draws from the ranked tokens, whose scores it turns into weights.
func (r ranking) choose(d *backend.Draw) int32 {
	if len(r) == 1 {
		return r[0].token
	}
	peak, total := float64(r[0].score), 0.0
	for i := range r {
		r[i].score = float32(math.Exp((float64(r[i].score) - peak) / float64(d.Temperature)))
		total += float64(r[i].score)
	}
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
