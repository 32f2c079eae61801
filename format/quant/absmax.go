package quant

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

// This file is the method grouped_absmax in plain Go, and the twin of
// absmax_amd64.s. Every product is wrapped in float32(), which stops the
// compiler from fusing it with an addition and so changing the rounding.

const (
	// blockCols is how many columns of a row are quantized at a time: few
	// enough to stay in the first-level cache and to sum their loss in float32.
	blockCols = 4096

	// Adding and then subtracting roundingBias rounds to an integer, ties to even.
	roundingBias = 3 << 22

	signBit      = 1 << 31
	fp16Infinity = 0x7C00
)

// laneSums holds the loss of one block as eight vector lanes collect it:
// columns 2i and 2i+1 go to lane i mod 8.
type laneSums struct {
	squaredError, squaredValues, maxError [8]float32
}

func (s *laneSums) total() Loss {
	sum := func(v *[8]float32) float64 {
		return float64(((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7])))
	}
	var largest uint32
	for _, e := range s.maxError {
		largest = max(largest, math.Float32bits(e))
	}
	return Loss{sum(&s.squaredError), sum(&s.squaredValues), float64(math.Float32frombits(largest))}
}

// quantizeRow encodes src into the one row of dst.
func (c codec) quantizeRow(dst Matrix, src []byte, t DType, loss *Loss) int {
	size := t.Size()
	for col := 0; col < dst.Cols; col += blockCols {
		base, high, scales := c.rowBytes(col)
		block := Matrix{dst.Format, 1, min(blockCols, dst.Cols-col), dst.Base[base:], dst.High[high:], dst.Scales[scales:]}
		values := src[col*size:][:block.Cols*size]
		var sums laneSums
		if t != DTypeBF16 || !c.quantizeBlockSIMD(block, values, &sums) {
			if bad := c.quantizeBlock(block, values, t, &sums); bad != allStored {
				return col + bad
			}
		}
		loss.Add(sums.total())
	}
	return allStored
}

// quantizeBlock encodes dst.Cols values and their padding at the start of dst's planes.
func (c codec) quantizeBlock(dst Matrix, src []byte, t DType, sums *laneSums) int {
	var (
		buffer [maxGroupSize]float32
		codes  [maxGroupSize]int8
	)
	values := buffer[:c.group]
	for g := range dst.PaddedCols() / c.group {
		col := min(g*c.group, dst.Cols)
		present := min(c.group, dst.Cols-col)
		t.widen(values[:present], src[col*t.Size():])
		clear(values[present:])

		word := c.scaleFor(peak(values))
		if word >= fp16Infinity {
			return col + c.firstUnscalable(values)
		}
		binary.LittleEndian.PutUint16(dst.Scales[2*g:], word)
		c.round(&codes, values, float16.Frombits(word).Float32(), sums)
		c.pack(dst, g, &codes)
	}
	return allStored
}

// peak returns the largest magnitude. Compared as bits, a NaN beats every number.
func peak(values []float32) float32 {
	var largest uint32
	for _, x := range values {
		largest = max(largest, math.Float32bits(x)&^signBit)
	}
	return math.Float32frombits(largest)
}

// scaleFor returns the FP16 word that maps peak to the highest code. It is
// fp16Infinity or more if there is none.
func (c codec) scaleFor(peak float32) uint16 {
	if peak == 0 {
		return 0
	}
	return max(1, float16.Fromfloat32(peak/c.high).Bits())
}

func (c codec) firstUnscalable(values []float32) int {
	i := 0
	for c.scaleFor(peak(values[i:i+1])) < fp16Infinity {
		i++
	}
	return i
}

// round finds the codes of one group. Like NInfer it multiplies by the scale's
// reciprocal; dividing would change about one code in ten thousand.
func (c codec) round(codes *[maxGroupSize]int8, values []float32, scale float32, sums *laneSums) {
	var inverse float32
	if scale != 0 {
		inverse = 1 / scale
	}
	nearest := func(x float32) float32 {
		code := float32(float32(x*inverse)+roundingBias) - roundingBias
		if code < c.low {
			return c.low
		} else if code > c.high {
			return c.high
		}
		return code
	}
	for i := 0; i+1 < len(values); i += 2 {
		x, y := values[i], values[i+1]
		p, q := nearest(x), nearest(y)
		codes[i], codes[i+1] = int8(p), int8(q)

		d, e, lane := x-float32(p*scale), y-float32(q*scale), i/2%8
		sums.squaredError[lane] += float32(d*d) + float32(e*e)
		sums.squaredValues[lane] += float32(x*x) + float32(y*y)
		sums.maxError[lane] = math.Float32frombits(max(
			math.Float32bits(sums.maxError[lane]), math.Float32bits(d)&^signBit, math.Float32bits(e)&^signBit))
	}
}
