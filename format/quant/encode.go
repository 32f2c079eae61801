package quant

import (
	"encoding/binary"
	"fmt"
	"math"

	"ninferkit/internal/minifloat"
)

// Loss measures what encoding changed. The relative error is the square root
// of SquaredError/SquaredValues.
type Loss struct {
	SquaredError  float64 // sum of (source - stored)²
	SquaredValues float64 // sum of source²
	MaxError      float64 // largest |source - stored|
}

// Add includes the loss of further values.
func (l *Loss) Add(other Loss) {
	l.SquaredError += other.SquaredError
	l.SquaredValues += other.SquaredValues
	l.MaxError = max(l.MaxError, other.MaxError)
}

// A ValueError reports a source value that a format cannot hold: a NaN, an
// infinity, or one outside the format's range.
type ValueError struct {
	Row, Col int
	Value    float64
	Format   Format
}

func (e *ValueError) Error() string {
	where := fmt.Sprintf("row %d, column %d", e.Row, e.Col)
	switch {
	case math.IsNaN(e.Value):
		return where + " is NaN"
	case math.IsInf(e.Value, 0):
		return where + " is infinite"
	}
	return fmt.Sprintf("%s is %g, which %s cannot hold", where, e.Value, e.Format)
}

// Encode fills the planes of m from src, which holds m.Rows*m.Cols values of
// type t, row after row. Grouped formats use NInfer's method grouped_absmax,
// FP8 its fp8_row_maxabs, and direct formats its cast_direct, except that they too refuse
// whatever would be stored as a NaN or an infinity. The first refused value is
// reported by a [*ValueError]. Encode does not allocate.
func (m Matrix) Encode(src []byte, t DType) (Loss, error) { return m.encode(src, t, nil) }

func (m Matrix) encode(src []byte, t DType, s *search) (Loss, error) {
	c, rowBytes := m.Format.codec(), m.Cols*t.Size()
	switch {
	case c.bits == 0:
		return Loss{}, fmt.Errorf("%w %q", ErrUnknownFormat, string(m.Format))
	case m.Format == NVFP4:
		return Loss{}, fmt.Errorf("%s cannot be encoded from values; it can only be imported", NVFP4)
	case t.Size() == 0:
		return Loss{}, fmt.Errorf("values of type %q cannot be encoded", string(t))
	case len(src) != m.Rows*rowBytes:
		return Loss{}, fmt.Errorf("%d by %d values of type %s take %d bytes, not %d", m.Rows, m.Cols, t, m.Rows*rowBytes, len(src))
	}
	var loss Loss
	for row := range m.Rows {
		dst, values := m.Slice(row, row+1), src[row*rowBytes:][:rowBytes]
		var bad int
		switch {
		case m.Format == FP8:
			bad = quantizeFP8Row(dst, values, t, &loss)
		case c.group > 0:
			bad = c.quantizeRow(dst, values, t, s, &loss)
		default:
			bad = castRow(dst, values, t, &loss)
		}
		if bad != allStored {
			return Loss{}, &ValueError{row, bad, t.at(values, bad), m.Format}
		}
	}
	return loss, nil
}

// allStored is what the encoders return in place of the index of a refused value.
const allStored = -1

func castRow(dst Matrix, src []byte, t DType, loss *Loss) int {
	if dst.Format == BF16 && t == DTypeBF16 {
		if sum := sumSquaresBF16(src); sum <= math.MaxFloat64 { // false for NaN too
			copy(dst.Base, src)
			loss.SquaredValues += sum
			return allStored
		}
	}
	for i := range dst.Cols {
		x := t.at(src, i)
		stored, ok := dst.cast(i, x)
		if !ok {
			return i
		}
		e := math.Abs(x - stored)
		loss.Add(Loss{float64(e * e), float64(x * x), e})
	}
	return allStored
}

// cast stores x as word i, and returns the value that the word stands for.
func (m Matrix) cast(i int, x float64) (stored float64, ok bool) {
	if !(math.Abs(x) <= math.MaxFloat32) {
		return 0, false
	}
	switch m.Format {
	case BF16:
		word := minifloat.ToBF16(float32(x))
		binary.LittleEndian.PutUint16(m.Base[2*i:], word)
		stored = float64(minifloat.FromBF16(word))
		return stored, !math.IsInf(stored, 0)
	case FP32:
		binary.LittleEndian.PutUint32(m.Base[4*i:], math.Float32bits(float32(x)))
		return float64(float32(x)), true
	}
	binary.LittleEndian.PutUint32(m.Base[4*i:], uint32(int32(x)))
	return x, x == math.Trunc(x) && x >= math.MinInt32 && x <= math.MaxInt32
}

// sumSquaresBF16 keeps four sums, so that the additions overlap. Each square is
// exact in float64, so fused multiply-adds cannot change the result.
func sumSquaresBF16(src []byte) float64 {
	squareOf := func(word uint64) float64 {
		x := float64(minifloat.FromBF16(uint16(word)))
		return x * x
	}
	var a, b, c, d float64
	for ; len(src) >= 8; src = src[8:] {
		w := binary.LittleEndian.Uint64(src)
		a, b, c, d = a+squareOf(w), b+squareOf(w>>16), c+squareOf(w>>32), d+squareOf(w>>48)
	}
	for ; len(src) >= 2; src = src[2:] {
		a += squareOf(uint64(binary.LittleEndian.Uint16(src)))
	}
	return a + b + c + d
}
