package cpu

import "math"

// partial is the attention of one KV head's queries over part of a sequence,
// before the division by the sum of the weights.
type partial struct {
	values []float32 // [group, cache width]: the sum of weight * value
	peaks  []float32 // [group]: the largest score; weight = exp(score - peak)
	sums   []float32 // [group]: the sum of the weights
}

// partialSize returns the number of values in a partial, in whole cache lines.
func (l *attentionLayer) partialSize() int { return roundUp(l.group*(l.cache.width+2), 16) }

// partialAt returns the partial i of an array of them.
func (l *attentionLayer) partialAt(array []float32, i int) partial {
	array, n := array[i*l.partialSize():], l.group*l.cache.width
	return partial{array[:n], array[n:][:l.group], array[n+l.group:][:l.group]}
}

// merge extends p by the tokens of next.
func (p partial) merge(k *kernels, next partial) {
	width := len(p.values) / len(p.peaks)
	for q := range p.peaks {
		keep, take := float32(1), float32(1)
		if gap := float64(next.peaks[q] - p.peaks[q]); gap > 0 {
			keep, p.peaks[q] = float32(math.Exp(-gap)), next.peaks[q]
		} else {
			take = float32(math.Exp(gap))
		}
		p.sums[q] = keep*p.sums[q] + take*next.sums[q]
		k.blend(p.values[q*width:][:width], next.values[q*width:], keep, take)
	}
}

// sees reports whether a segment holds a token that column c attends to.
func (j *attentionJob) sees(c, segment int) bool {
	return segment*segmentTokens <= j.columns[c].index()
}

// attendSegment sets dst to column c's attention over one segment. It uses the
// start of the worker's scratch.
func (j *attentionJob) attendSegment(w *worker, dst partial, c, head, segment int) {
	at, cache, m := j.columns[c], &j.cache, &w.mixture
	tokens := min(segmentTokens, at.index()+1-segment*segmentTokens)
	pages := at.span.Pages[segment*segmentPages:][:ceilDiv(tokens, pageTokens)]
	// tile lists the segment's keys and then its values, in the order of reading.
	tile := func(i int) int {
		if i < len(pages) {
			return cache.keyTile(pages[i], head)
		}
		return cache.valueTile(pages[min(i-len(pages), len(pages)-1)], head)
	}
	scores := w.scratch[:j.group*segmentTokens]

	// Scores past the column's own token come from stale keys, and are not read.
	clear(scores)
	*m = mixture{
		weights: j.queries[(c*j.Heads+head*j.group)*j.HeadDim:], weightStride: j.HeadDim,
		sumStride: segmentTokens, count: j.group, depth: j.HeadDim, width: pageTokens,
	}
	for i := range pages {
		m.sums = scores[i*pageTokens:]
		cache.mix(w.kernels, m, tile(i), tile(i+1))
	}
	for q := range j.group {
		row := scores[q*segmentTokens:][:tokens]
		dst.peaks[q] = w.largest(row)
		dst.sums[q] = w.exponentiate(row, dst.peaks[q])
	}

	clear(dst.values)
	*m = mixture{sums: dst.values, sumStride: cache.width, weightStride: segmentTokens, count: j.group, width: cache.width}
	for i := range pages {
		m.weights, m.depth = scores[i*pageTokens:], min(pageTokens, tokens-i*pageTokens)
		cache.mix(w.kernels, m, tile(len(pages)+i), tile(len(pages)+i+1))
	}
}

// finish writes the outputs of column c's query heads that share a KV head.
func (j *attentionJob) finish(w *worker, total partial, c, head int) {
	for q := range j.group {
		offset := (head*j.group + q) * j.HeadDim
		out := j.out.column(c)[offset:][:j.HeadDim]
		copy(out, total.values[q*j.cache.width:])
		w.scale(out, 1/total.sums[q])
		if j.Gated {
			w.gate(out, out, j.in.column(c)[(j.Heads+j.KVHeads)*j.HeadDim+offset:][:j.HeadDim])
		}
	}
}
