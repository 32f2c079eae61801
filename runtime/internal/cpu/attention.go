package cpu

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"ninferkit/runtime/internal/backend"
)

const (
	// A sequence is attended to in segments, whose results are merged in order.
	// Their bounds are fixed, so it does not matter which thread does which.
	segmentPages  = 4
	segmentTokens = segmentPages * pageTokens
	// splitColumns is the widest step whose segments are spread over threads.
	// Wider steps have enough columns to go round.
	splitColumns = 4
	// sweepColumns is how many columns visit a segment while it is in cache.
	sweepColumns = 8
)

type attentionLayer struct {
	backend.AttentionSpec
	cache *kvCache
	group int // query heads per KV head
}

// NewAttention implements [backend.Memory].
func (b *Backend) NewAttention(spec backend.AttentionSpec) (backend.Attention, error) {
	if err := checkAttention(spec); err != nil {
		return nil, err
	}
	cache, err := b.newKVCache(spec)
	if err != nil {
		return nil, fmt.Errorf("KV cache: %w", err)
	}
	l := &attentionLayer{AttentionSpec: spec, cache: cache, group: spec.Heads / spec.KVHeads}
	segments := ceilDiv(b.limits.Context, segmentTokens)
	return l, errors.Join(
		grow(&b.arena, &b.attention.queries, b.limits.Columns, spec.OutputWidth()),
		grow(&b.arena, &b.attention.partials, splitColumns, spec.KVHeads, segments, l.partialSize()),
		b.pool.growScratch(&b.arena, l.scratchSize()+(sweepColumns+1)*l.partialSize()))
}

// scratchSize returns how much of a worker's scratch one segment needs: its scores,
// and what a quantized cache works in.
func (l *attentionLayer) scratchSize() int { return l.group*segmentTokens + (l.group+1)*pageTokens }

func checkAttention(s backend.AttentionSpec) error {
	if min(s.Heads, s.KVHeads, s.HeadDim) < 1 || s.Heads%s.KVHeads != 0 {
		return fmt.Errorf("%d query heads of size %d cannot share %d KV heads", s.Heads, s.HeadDim, s.KVHeads)
	}
	if s.Window < 0 {
		return fmt.Errorf("a window of %d tokens is not possible", s.Window)
	}
	for _, weight := range [][]float32{s.QueryNorm.Weight, s.KeyNorm.Weight} {
		if weight != nil && len(weight) != s.HeadDim {
			return fmt.Errorf("a norm of %d weights does not fit heads of size %d", len(weight), s.HeadDim)
		}
	}
	pairs := len(s.Rope.Frequencies)
	if 2*pairs > s.HeadDim || len(s.Rope.Axes) != pairs || slices.ContainsFunc(s.Rope.Axes, func(a int) bool { return a < 0 || a > 2 }) {
		return fmt.Errorf("%d rotary frequencies on the axes %v do not fit heads of size %d", pairs, s.Rope.Axes, s.HeadDim)
	}
	return nil
}

// attentionJob is the state of one Attend, which its phases share.
type attentionJob struct {
	*attentionLayer
	out, in  *buffer // without out there are no queries
	columns  []column
	segments int       // of the step's longest sequence
	queries  []float32 // [columns, heads, head size], rotated and scaled
	partials []float32 // [splitColumns, KV heads, segments] partial results
}

// The phases of attention, each a [job].
type (
	appendPhase attentionJob // task: sweepColumns columns
	sweepPhase  attentionJob // task: a KV head and sweepColumns columns
	splitPhase  attentionJob // task: a column, a KV head and a segment
	mergePhase  attentionJob // task: a column
)

// Attend implements [backend.Stages].
func (b *Backend) Attend(out, in backend.Buffer, layer backend.Attention) {
	j := &b.attention
	b.appendTokens(out.(*buffer), in.(*buffer), layer.(*attentionLayer))
	if len(j.columns) > splitColumns {
		b.pool.run((*sweepPhase)(j), j.KVHeads*ceilDiv(len(j.columns), sweepColumns))
		return
	}
	b.pool.run((*splitPhase)(j), len(j.columns)*j.KVHeads*j.segments)
	b.pool.run((*mergePhase)(j), len(j.columns))
}

// Append implements [backend.Stages].
func (b *Backend) Append(in backend.Buffer, layer backend.Attention) {
	b.appendTokens(nil, in.(*buffer), layer.(*attentionLayer))
}

// appendTokens starts the attention job.
func (b *Backend) appendTokens(out, in *buffer, layer *attentionLayer) {
	j := &b.attention
	j.attentionLayer, j.out, j.in, j.columns, j.segments = layer, out, in, b.columns, 0
	for i := range b.step.Spans {
		span := &b.step.Spans[i]
		j.segments = max(j.segments, ceilDiv(span.Start+len(span.Tokens), segmentTokens))
	}
	b.pool.run((*appendPhase)(j), ceilDiv(len(j.columns), sweepColumns))
}

// run rotates queries and keys, and appends keys and values to the cache.
func (j *appendPhase) run(w *worker, task int) {
	dim, pairs := j.HeadDim, len(j.Rope.Frequencies)
	key, value, sin, cos := w.scratch[:dim], w.scratch[dim:][:dim], w.scratch[2*dim:][:pairs], w.scratch[2*dim+pairs:][:pairs]
	heads := j.Heads
	if j.out == nil {
		heads = 0
	}
	scale := float32(1 / math.Sqrt(float64(dim)))
	for c := task * sweepColumns; c < min((task+1)*sweepColumns, len(j.columns)); c++ {
		at, in := j.columns[c], j.in.column(c)
		position := at.span.Position(at.offset)
		for r, frequency := range j.Rope.Frequencies {
			sine, cosine := math.Sincos(float64(position[j.Rope.Axes[r]]) * frequency)
			sin[r], cos[r] = float32(sine), float32(cosine)
		}
		for h := range heads {
			query := j.queries[(c*j.Heads+h)*dim:][:dim]
			w.normalize(query, in[h*dim:][:dim], &j.QueryNorm)
			rotate(query, sin, cos)
			hadamard(query, j.cache.keyRotation)
			w.scale(query, scale)
		}
		keys, values := in[heads*dim:], in[len(in)-j.KVHeads*dim:]
		for h := range j.KVHeads {
			w.normalize(key, keys[h*dim:][:dim], &j.KeyNorm)
			rotate(key, sin, cos)
			copy(value, values[h*dim:])
			j.cache.put(at, h, key, value)
		}
	}
}

func rotate(x, sin, cos []float32) {
	low, high := x[:len(sin)], x[len(sin):][:len(sin)]
	for r := range sin {
		low[r], high[r] = low[r]*cos[r]-high[r]*sin[r], high[r]*cos[r]+low[r]*sin[r]
	}
}

// run takes a few columns through all their segments. Late columns, which have
// the most to read, come first.
func (p *sweepPhase) run(w *worker, task int) {
	j := (*attentionJob)(p)
	sweeps := ceilDiv(len(j.columns), sweepColumns)
	head, first := task/sweeps, (sweeps-1-task%sweeps)*sweepColumns
	count := min(sweepColumns, len(j.columns)-first)
	totals := w.scratch[j.scratchSize():]
	part := j.partialAt(totals, sweepColumns)
	for segment := range j.segments {
		for i := range count {
			switch total, seen := j.partialAt(totals, i), j.visible(first+i); {
			case segment == seen.firstSegment():
				j.attendSegment(w, total, first+i, head, segment)
			case seen.meets(segment):
				j.attendSegment(w, part, first+i, head, segment)
				total.merge(w.kernels, part)
			}
		}
	}
	for i := range count {
		j.finish(w, j.partialAt(totals, i), first+i, head)
	}
}

func (p *splitPhase) run(w *worker, task int) {
	j := (*attentionJob)(p)
	c, head, segment := task/j.segments/j.KVHeads, task/j.segments%j.KVHeads, task%j.segments
	if j.visible(c).meets(segment) {
		j.attendSegment(w, j.partialAt(j.partials, task), c, head, segment)
	}
}

func (p *mergePhase) run(w *worker, c int) {
	j := (*attentionJob)(p)
	for head := range j.KVHeads {
		first, seen := (c*j.KVHeads+head)*j.segments, j.visible(c)
		total := j.partialAt(j.partials, first+seen.firstSegment())
		for segment := seen.firstSegment() + 1; seen.meets(segment); segment++ {
			total.merge(w.kernels, j.partialAt(j.partials, first+segment))
		}
		j.finish(w, total, c, head)
	}
}
