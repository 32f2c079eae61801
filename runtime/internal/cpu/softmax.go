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

// interval is a range of a sequence's tokens.
type interval struct{ from, to int }

func (v interval) firstSegment() int { return v.from / segmentTokens }

// within returns the part of v among n tokens from first on, counted from there.
func (v interval) within(first, n int) interval {
	return interval{max(v.from-first, 0), min(v.to-first, n)}
}

func (v interval) meets(segment int) bool {
	part := v.within(segment*segmentTokens, segmentTokens)
	return part.from < part.to
}

// visible returns the tokens that column c attends to.
func (j *attentionJob) visible(c int) interval {
	at := j.columns[c]
	v := interval{0, at.index() + 1}
	if j.Bidirectional {
		v.to = at.span.Start + len(at.span.Tokens)
	}
	if j.Window > 0 {
		v = interval{max(at.index()+1-j.Window, 0), min(v.to, at.index()+j.Window)}
	}
	return v
}

// attendSegment sets dst to column c's attention over one segment. It uses the
// start of the worker's scratch.
func (j *attentionJob) attendSegment(w *worker, dst partial, c, head, segment int) {
	cache, seen := j.cache, j.visible(c).within(segment*segmentTokens, segmentTokens)
	skipped := seen.from / pageTokens
	pages := j.columns[c].span.Pages[segment*segmentPages:][skipped:ceilDiv(seen.to, pageTokens)]
	seen = seen.within(skipped*pageTokens, segmentTokens)
	// tile lists the segment's keys and then its values, in the order of reading.
	tile := func(i int) []byte {
		if i < len(pages) {
			return cache.keyTile(pages[i], head)
		}
		return cache.valueTile(pages[min(i-len(pages), len(pages)-1)], head)
	}
	scores, spare := w.scratch[:j.group*segmentTokens], w.scratch[j.group*segmentTokens:]

	// The scores of unseen tokens may come from stale keys, and are not read.
	clear(scores)
	queries := j.queries[(c*j.Heads+head*j.group)*j.HeadDim:]
	for i := range pages {
		w.mixture = mixture{
			weights: queries, weightStride: j.HeadDim, sums: scores[i*pageTokens:], sumStride: segmentTokens,
			count: j.group, depth: j.HeadDim, width: pageTokens,
		}
		cache.mixKeys(w, tile(i), tile(i+1), spare)
	}
	for q := range j.group {
		row := scores[q*segmentTokens:][seen.from:seen.to]
		dst.peaks[q] = w.largest(row)
		dst.sums[q] = w.exponentiate(row, dst.peaks[q])
	}

	clear(dst.values)
	for i := range pages {
		rows := seen.within(i*pageTokens, pageTokens)
		w.mixture = mixture{
			weights: scores[i*pageTokens+rows.from:], weightStride: segmentTokens, sums: dst.values, sumStride: cache.width,
			count: j.group, depth: rows.to - rows.from, width: cache.width,
		}
		cache.mixValues(w, tile(len(pages)+i), tile(len(pages)+i+1), rows.from, spare)
	}
}

// finish writes the outputs of column c's query heads that share a KV head.
func (j *attentionJob) finish(w *worker, total partial, c, head int) {
	for q := range j.group {
		offset := (head*j.group + q) * j.HeadDim
		out := j.out.column(c)[offset:][:j.HeadDim]
		copy(out, total.values[q*j.cache.width:])
		w.scale(out, 1/total.sums[q])
		hadamard(out, j.cache.valueRotation)
		if j.Gated {
			w.gate(out, out, j.in.column(c)[(j.Heads+j.KVHeads)*j.HeadDim+offset:][:j.HeadDim])
		}
	}
}
