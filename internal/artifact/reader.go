package artifact

import (
	"fmt"
	"iter"
	"slices"

	"ninferkit/format/quant"
)

const (
	// blockElements is about how many values are read at once. Decoded, they fit a core's cache.
	blockElements = 1 << 18
	// maxUnitElements bounds what must be read at once. It is a tile of NVFP4 rows of 131,072 columns.
	maxUnitElements = 1 << 24
)

// Blocks cuts a piece into pieces small enough to read at once. The cuts fall
// between rows of the tensor.
func (p Piece) Blocks() iter.Seq[Piece] {
	step := p.Unit() * max(1, blockElements/p.Unit())
	return func(yield func(Piece) bool) {
		for begin := p.Begin; begin < p.End; {
			end := begin + min(step-begin%step, p.End-begin)
			if !yield(Piece{p.Object, begin, end}) {
				return
			}
			begin = end
		}
	}
}

// cols returns the length of the rows that the tensor is decoded in. Plain words have no rows.
func (p Piece) cols() int64 {
	if Direct(p.Format) || len(p.Shape) == 0 {
		return 1
	}
	return p.Shape[len(p.Shape)-1]
}

// Unit returns the fewest elements that are stored apart from all others.
func (p Piece) Unit() int64 {
	if p.Format == quant.NVFP4 {
		return min(p.cols(), maxUnitElements) * quant.TileRows // the minimum keeps a bad shape from overflowing
	}
	return p.cols()
}

// A Block is a piece in memory, with the rest of the rows that it touches.
// Plain words form a single row.
type Block struct {
	quant.Matrix
	FirstRow int // in the tensor
	Skip     int // elements of the matrix that precede the piece
}

// A Reader holds the buffers of one goroutine. What a method returns is valid
// until its next call.
type Reader struct {
	stored []byte
	values []float32
}

// Read reads a piece, which should be one that [Piece.Blocks] gave.
func (r *Reader) Read(f *File, p Piece) (Block, error) {
	tensor, err := f.Stored.Section(p.ID)
	if err != nil {
		return Block{}, err
	}
	whole, err := p.Format.Planes(p.Shape)
	if err != nil {
		return Block{}, err
	}
	if Direct(p.Format) {
		word := int64(p.Format.Bits() / 8)
		r.stored = resize(r.stored, (p.End-p.Begin)*word)
		if _, err := tensor.ReadAt(r.stored, p.Begin*word); err != nil {
			return Block{}, err
		}
		m, err := quant.View(p.Format, 1, int(p.End-p.Begin), r.stored)
		return Block{Matrix: m}, err
	}

	// The rows become a small tensor of their own, plane by plane.
	cols, unit := p.cols(), p.Unit()
	if unit > maxUnitElements {
		return Block{}, fmt.Errorf("%s rows of %d columns are too long: the limit is %d values in what is read at once; convert the model again", p.Format, cols, maxUnitElements)
	}
	begin, end := p.Begin/unit*unit/cols, (p.End+unit-1)/unit*unit/cols
	part, err := p.Format.Planes([]int64{end - begin, cols})
	if err != nil {
		return Block{}, err
	}
	r.stored = resize(r.stored, part.Size)
	clear(r.stored)
	trailer := part.Size - part.Scales.Offset - (end-begin)*part.Scales.RowBytes
	for _, move := range []struct{ to, from, bytes int64 }{
		{0, begin * whole.Base.RowBytes, (end - begin) * whole.Base.RowBytes},
		{part.High.Offset, whole.High.Offset + begin*whole.High.RowBytes, (end - begin) * whole.High.RowBytes},
		{part.Scales.Offset, whole.Scales.Offset + begin*whole.Scales.RowBytes, (end - begin) * whole.Scales.RowBytes},
		{part.Size - trailer, whole.Size - trailer, trailer},
	} {
		if n, err := tensor.ReadAt(r.stored[move.to:][:move.bytes], move.from); int64(n) < move.bytes {
			return Block{}, err
		}
	}
	m, err := quant.View(p.Format, part.Rows, part.Cols, r.stored)
	return Block{m, int(begin), int(p.Begin - begin*cols)}, err
}

// Validate checks the words of the block that was read last.
func (r *Reader) Validate(b Block) error { return quant.Validate(b.Format, b.Rows, b.Cols, r.stored) }

// Decode returns the values of all of a block's rows.
func (r *Reader) Decode(b Block) []float32 {
	r.values = resize(r.values, int64(b.Rows*b.Cols))
	for row := range b.Rows {
		b.DecodeRow(r.values[row*b.Cols:], row)
	}
	return r.values
}

func resize[T any](buffer []T, n int64) []T { return slices.Grow(buffer[:0], int(n))[:n] }

// Scalar returns the value of a binding that must be one FP32 element, as an auxiliary is.
func (f *File) Scalar(pieces []Piece) (float32, error) {
	if Elements(pieces) != 1 || pieces[0].Format != quant.FP32 {
		return 0, fmt.Errorf("it is %d values in %s, not one in %s", Elements(pieces), Formats(pieces), quant.FP32)
	}
	var r Reader
	b, err := r.Read(f, pieces[0])
	if err != nil {
		return 0, err
	}
	return r.Decode(b)[0], nil
}
