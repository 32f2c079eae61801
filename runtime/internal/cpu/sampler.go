package cpu

import (
	"errors"

	"ninferkit/runtime/internal/backend"
)

// longestShortlist is the most tokens that Shortlist lists.
const longestShortlist = 64

type sampler struct {
	tokens     int
	counts     []int32     // [slots, tokens]
	candidates []candidate // [slots, tokens]; a draw touches only as many as it keeps
}

// NewSampler implements [backend.Memory].
func (b *Backend) NewSampler(tokens int) (backend.Sampler, error) {
	s := &sampler{tokens: tokens}
	return s, errors.Join(
		grow(&b.arena, &s.counts, b.limits.Slots, tokens),
		grow(&b.arena, &s.candidates, b.limits.Slots, tokens))
}

// draws is a span that asks for tokens, with the places of its first draw among
// the step's outputs and results.
type draws struct {
	span           *backend.Span
	output, result int
}

// samplingJob makes a step's draws. A task is a span.
type samplingJob struct {
	*sampler
	logits *buffer
	draws  []draws
	drawn  []int32
}

// Sample implements [backend.Stages].
func (b *Backend) Sample(logits backend.Buffer, s backend.Sampler) {
	b.sampling = samplingJob{s.(*sampler), logits.(*buffer), b.draws, b.drawn}
	for _, d := range b.draws {
		for i := range d.span.Draws {
			if mask := d.span.Draws[i].Mask; mask != nil && 32*len(mask) < b.sampling.tokens {
				b.fail("a mask of %d words does not cover %d tokens", len(mask), b.sampling.tokens)
				return
			}
		}
	}
	b.pool.run(&b.sampling, len(b.draws))
}

func (j *samplingJob) run(_ *worker, task int) {
	at, span := j.draws[task], j.draws[task].span
	counts := j.counts[span.Slot*j.tokens:][:j.tokens]
	if span.ResetCounts {
		clear(counts)
	}
	count(counts, span.Counted, 1)
	drafts := span.Tokens[len(span.Tokens)-len(span.Draws)+1:]
	for i := range span.Draws {
		d, keep := &span.Draws[i], 1
		if d.Temperature > 0 {
			keep = min(max(d.TopK, 1), j.tokens)
		}
		room := ranking(j.candidates[span.Slot*j.tokens:][:keep])
		j.drawn[at.result+i] = room.fill(j.logits.column(at.output + i)[:j.tokens], counts, d).choose(d)
		count(counts, drafts[i:min(i+1, len(drafts))], 1)
	}
	count(counts, drafts, -1)
}

// count adds n to the count of each token that could be drawn.
func count(counts, tokens []int32, n int32) {
	for _, token := range tokens {
		if token >= 0 && int(token) < len(counts) {
			counts[token] += n
		}
	}
}

// shortlistJob ranks logits. A task is an output.
type shortlistJob struct {
	out, logits *buffer
	tokens      int
}

// Shortlist implements [backend.Stages].
func (b *Backend) Shortlist(out, logits backend.Buffer, s backend.Sampler) {
	b.shortlist = shortlistJob{out.(*buffer), logits.(*buffer), s.(*sampler).tokens}
	if k := b.shortlist.out.width / 2; k < 1 || k > min(longestShortlist, b.shortlist.tokens) {
		b.fail("cannot list the best %d of %d tokens; the limit is %d", k, b.shortlist.tokens, longestShortlist)
		return
	}
	b.pool.run(&b.shortlist, len(b.outputs))
}

func (j *shortlistJob) run(_ *worker, output int) {
	var room [longestShortlist]candidate
	out, k := j.out.column(output), j.out.width/2
	best := ranking(room[:k]).fill(j.logits.column(output)[:j.tokens], nil, &backend.Draw{})
	for i := range k {
		out[i], out[k+i] = backend.NoToken, 0
		if best != nil {
			out[i], out[k+i] = float32(best[i].token), best[i].score
		}
	}
}
