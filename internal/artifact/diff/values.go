package diff

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"sync/atomic"

	"ninferkit/internal/artifact"
)

// Parameters may share stored values, and each piece costs whole rows, so a small
// file could ask for any amount of reading. Real ones take up to about four passes.
const (
	maxPasses  = 16
	spareBytes = 64 << 20
)

// A pair is one parameter in both artifacts, with the same number of elements in each.
type pair struct {
	name   string
	files  [2]*artifact.File
	pieces [2][]artifact.Piece
	bytes  int64         // in A
	unread *atomic.Int64 // how many bytes all pairs together may still read
	result Parameter
}

type readers [2]artifact.Reader

// allowance returns how much a comparison may read. Only objects that are really there count.
func allowance(files ...*artifact.File) *atomic.Int64 {
	var bytes atomic.Int64
	bytes.Add(spareBytes)
	for _, f := range files {
		for _, o := range f.Objects {
			if _, err := f.Stored.Section(o.ID); err == nil {
				bytes.Add(maxPasses * o.Bytes)
			}
		}
	}
	return &bytes
}

// measureAll fills in each result. The largest go first, so that none is left for one core at the end.
func measureAll(ctx context.Context, pairs []*pair, threads int, meter *artifact.Meter) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	pairs = slices.SortedFunc(slices.Values(pairs), func(a, b *pair) int { return cmp.Compare(b.bytes, a.bytes) })
	return artifact.ForEach(ctx, threads, pairs, func(r *readers, p *pair) {
		if err := p.measure(ctx, r); err != nil {
			cancel(fmt.Errorf("parameter %q: %w", p.name, err))
		}
		meter.Add(p.bytes)
	})
}

// spans cuts both sides at the same elements, into pieces small enough to read.
func (p *pair) spans() iter.Seq[[2]artifact.Piece] {
	return func(yield func([2]artifact.Piece) bool) {
		for rest := [2][]artifact.Piece{slices.Clone(p.pieces[0]), slices.Clone(p.pieces[1])}; len(rest[0]) > 0; {
			span := [2]artifact.Piece{rest[0][0], rest[1][0]}
			// The side that is stored in larger units sets the cuts, or it would be read many times over.
			lead := span[0]
			if span[1].Unit() > lead.Unit() {
				lead = span[1]
			}
			for block := range lead.Blocks() {
				lead = block
				break
			}
			n := min(lead.End-lead.Begin, span[0].End-span[0].Begin, span[1].End-span[1].Begin)
			for side := range span {
				span[side].End = span[side].Begin + n
				if rest[side][0].Begin += n; rest[side][0].Begin == rest[side][0].End {
					rest[side] = rest[side][1:]
				}
			}
			if !yield(span) {
				return
			}
		}
	}
}

// each reads the spans in turn, for as long as visit returns true.
func (p *pair) each(ctx context.Context, r *readers, visit func(a, b artifact.Block, elements int) bool) error {
	for span := range p.spans() {
		a, errA := r[0].Read(p.files[0], span[0])
		b, errB := r[1].Read(p.files[1], span[1])
		if p.unread.Add(-int64(len(a.Base)+len(b.Base))) < 0 {
			return fmt.Errorf("the parameters share their stored rows so often that comparing them takes over %d passes; convert the model again", maxPasses)
		}
		if err := cmp.Or(errA, errB, ctx.Err()); err != nil || !visit(a, b, int(span[0].End-span[0].Begin)) {
			return err
		}
	}
	return nil
}

// measure decodes only if the stored words differ, since most parameters of
// related artifacts are equal and comparing bytes is many times faster.
func (p *pair) measure(ctx context.Context, r *readers) error {
	p.result = Parameter{Name: p.name, FormatA: artifact.Formats(p.pieces[0]), FormatB: artifact.Formats(p.pieces[1]), Elements: artifact.Elements(p.pieces[0])}
	same := true
	err := p.each(ctx, r, func(a, b artifact.Block, _ int) bool {
		same = a.Format == b.Format && a.Cols == b.Cols && a.Skip == b.Skip && a.Divisor == b.Divisor &&
			bytes.Equal(a.Base, b.Base) && bytes.Equal(a.High, b.High) && bytes.Equal(a.Scales, b.Scales)
		return same
	})
	if err != nil || same {
		return err
	}
	var s sums
	err = p.each(ctx, r, func(a, b artifact.Block, n int) bool {
		s.add(r[0].Decode(a)[a.Skip:][:n], r[1].Decode(b)[b.Skip:][:n])
		return true
	})
	if p.result.Changed, p.result.Max = s.changed, s.max; s.difference > 0 {
		p.result.Relative = math.Sqrt(s.difference / max(s.a, s.b))
	}
	return err
}

// sums has the sums of squares of both sides and of their difference.
type sums struct {
	a, b, difference, max float64
	changed               int64
}

// add counts a change to or from a NaN or an infinity, but leaves it out of the sums.
func (s *sums) add(as, bs []float32) {
	for i, a := range as {
		x, y := float64(a), float64(bs[i])
		if x != y && math.Float32bits(a) != math.Float32bits(bs[i]) {
			s.changed++
		}
		if d := math.Abs(x - y); d <= math.MaxFloat64 {
			s.a, s.b, s.difference = s.a+x*x, s.b+y*y, s.difference+d*d
			if d > s.max {
				s.max = d
			}
		}
	}
}
