package diff

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"

	"ninferkit/internal/artifact"
)

// A pair is one parameter in both artifacts, with the same number of elements in each.
type pair struct {
	name   string
	files  [2]*artifact.File
	pieces [2][]artifact.Piece
	result Parameter
}

type readers [2]artifact.Reader

func (p *pair) bytes() int64 { return artifact.StoredBytes(p.pieces[0]...) }

// measureAll fills in each result. The largest go first, so that none is left for one core at the end.
func measureAll(ctx context.Context, pairs []*pair, threads int, meter *artifact.Meter) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	pairs = slices.SortedFunc(slices.Values(pairs), func(a, b *pair) int { return cmp.Compare(b.bytes(), a.bytes()) })
	return artifact.RunAll(ctx, threads, func(yield func(func(*readers)) bool) {
		for _, p := range pairs {
			if !yield(func(r *readers) {
				if err := p.measure(ctx, r); err != nil {
					cancel(fmt.Errorf("parameter %q: %w", p.name, err))
				}
				meter.Add(p.bytes())
			}) {
				return
			}
		}
	})
}

// spans cuts both sides at the same elements, into pieces small enough to read.
func (p *pair) spans() iter.Seq[[2]artifact.Piece] {
	return func(yield func([2]artifact.Piece) bool) {
		others := slices.Clone(p.pieces[1])
		for _, piece := range p.pieces[0] {
			for block := range piece.Blocks() {
				for block.Begin < block.End {
					n := min(block.End-block.Begin, others[0].End-others[0].Begin)
					span := [2]artifact.Piece{block, others[0]}
					span[0].End, span[1].End = block.Begin+n, others[0].Begin+n
					if !yield(span) {
						return
					}
					if block.Begin, others[0].Begin = span[0].End, span[1].End; others[0].Begin == others[0].End {
						others = others[1:]
					}
				}
			}
		}
	}
}

// each reads the spans in turn, for as long as visit returns true.
func (p *pair) each(ctx context.Context, r *readers, visit func(a, b artifact.Block, elements int) bool) error {
	for span := range p.spans() {
		a, errA := r[0].Read(p.files[0], span[0])
		b, errB := r[1].Read(p.files[1], span[1])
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
