package checkpoint

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"sync"

	"ninferkit/format/quant"
)

// Encoded is a matrix whose words are already those of one of an artifact's
// formats. Each plane lists them row after row, and is nil if the format lacks it.
type Encoded struct {
	Format             quant.Format
	Cols               int
	Base, High, Scales *io.SectionReader

	Divisor      float32 // of NVFP4 weights
	InputDivisor float32 // of their activations; 0 if the checkpoint has none
}

// Planes returns the places of the three planes, for code that treats them alike.
func (e *Encoded) Planes() [3]**io.SectionReader {
	return [3]**io.SectionReader{&e.Base, &e.High, &e.Scales}
}

// Import fills dst with the words of the rows from first on, and checks them.
func (e *Encoded) Import(dst quant.Matrix, first int) error {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	var words [3][]byte
	var rowBytes [3]int
	rowBytes[0], rowBytes[1], rowBytes[2] = e.Format.RowBytes(e.Cols)
	for i, plane := range e.Planes() {
		if words[i] = s.take(i, dst.Rows*rowBytes[i]); rowBytes[i] > 0 {
			if err := readFull(*plane, words[i], int64(first)*int64(rowBytes[i])); err != nil {
				return err
			}
		}
	}
	dst.Divisor = e.Divisor
	err := dst.Import(quant.Words{Base: words[0], High: words[1], Scales: words[2]})
	if illegal, ok := errors.AsType[*quant.WordError](err); ok {
		illegal.Row += first
	}
	return err
}

// Values returns the matrix as F32 values, which are decoded as they are read.
func (e *Encoded) Values() *io.SectionReader {
	base, high, scales := e.Format.RowBytes(e.Cols)
	return decodedValues(e.Base.Size()/int64(base), int64(e.Cols), func(dst []float32, first int64, s *scratch) error {
		rows := len(dst) / e.Cols
		m := quant.Matrix{
			Format: e.Format, Rows: rows, Cols: e.Cols, Divisor: e.Divisor,
			Base: s.take(0, rows*base), High: s.take(1, rows*high), Scales: s.take(2, (rows+quant.TileRows)*scales),
		}
		if err := e.Import(m.Slice(0, rows), int(first)); err != nil {
			return err
		}
		for row := range rows {
			m.DecodeRow(dst[row*e.Cols:], row)
		}
		return nil
	})
}

// scratch is memory that lasts for one read.
type scratch struct {
	planes [3][]byte
	values []float32
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (s *scratch) take(plane, size int) []byte {
	if len(s.planes[plane]) < size {
		s.planes[plane] = make([]byte, size)
	}
	return s.planes[plane][:size]
}

const f32Bytes = 4

// A decoder presents rows that are computed as the bytes of F32 values.
type decoder struct {
	cols   int64
	decode func(dst []float32, firstRow int64, s *scratch) error // fills dst with whole rows
}

func decodedValues(rows, cols int64, decode func([]float32, int64, *scratch) error) *io.SectionReader {
	return io.NewSectionReader(decoder{cols, decode}, 0, rows*cols*f32Bytes)
}

// ReadAt relies on the SectionReader around it to keep reads in range.
func (d decoder) ReadAt(p []byte, offset int64) (int, error) {
	if offset%f32Bytes != 0 || len(p)%f32Bytes != 0 {
		return 0, errors.New("a read must cover whole values")
	}
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	first, skip, count := offset/f32Bytes/d.cols, offset/f32Bytes%d.cols, int64(len(p)/f32Bytes)
	size := blocks(skip+count, d.cols) * d.cols
	if int64(len(s.values)) < size {
		s.values = make([]float32, size)
	}
	if err := d.decode(s.values[:size], first, s); err != nil {
		return 0, err
	}
	for i, x := range s.values[skip:][:count] {
		binary.LittleEndian.PutUint32(p[f32Bytes*i:], math.Float32bits(x))
	}
	return len(p), nil
}

func readFull(r io.ReaderAt, p []byte, offset int64) error {
	switch n, err := r.ReadAt(p, offset); {
	case n == len(p):
		return nil
	case errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF
	default:
		return err
	}
}
