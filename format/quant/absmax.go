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

	// Adding roundingBias rounds to an integer, ties to even, and leaves that
	// integer in the low bits.
	roundingBias     = 3 << 22
	roundingBiasBits = 0x4B400000

	signBit      = 1 << 31
	fp16Infinity = 0x7C00
)

// laneSums holds the loss of one block as eight vector lanes collect it: of
// every 32 columns, lane i takes 2i, 2i+1, 2i+16 and 2i+17.
type laneSums struct {
	squaredError, squaredValues, maxSquaredError [8]float32
}

func (s *laneSums) total() Loss {
	sum := func(v *[8]float32) float64 {
		return float64(((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7])))
	}
	// In binary floating point the root of a rounded square is the number itself.
	maxError := float32(math.Sqrt(float64(peak(s.maxSquaredError[:]))))
	return Loss{sum(&s.squaredError), sum(&s.squaredValues), float64(maxError)}
}

// quantizeRow encodes src into the one row of dst. With a search, it then rounds
// each block again under better scales.
func (c codec) quantizeRow(dst Matrix, src []byte, t DType, s *search, loss *Loss) int {
	size := t.Size()
	for col := 0; col < dst.Cols; col += blockCols {
		base, high, scales := c.rowBytes(col)
		block := Matrix{
			Format: dst.Format, Rows: 1, Cols: min(blockCols, dst.Cols-col),
			Base: dst.Base[base:], High: dst.High[high:], Scales: dst.Scales[scales:],
		}
		values := src[col*size:][:block.Cols*size]
		sums, bad := c.quantizeFastest(block, values, t, nil)
		if bad != allStored {
			return col + bad
		}
		if s != nil {
			var chosen blockScales
			s.chooseScales(&chosen, block, values, t, col)
			sums, _ = c.quantizeFastest(block, values, t, &chosen) // the values have passed
		}
		loss.Add(sums.total())
	}
	return allStored
}

func (c codec) quantizeFastest(dst Matrix, src []byte, t DType, chosen *blockScales) (sums laneSums, bad int) {
	if t == DTypeBF16 && c.quantizeBlockSIMD(dst, src, chosen, &sums) {
		return sums, allStored
	}
	bad = c.quantizeBlock(dst, src, t, chosen, &sums)
	return sums, bad
}

// quantizeBlock encodes dst.Cols values and their padding at the start of dst's
// planes. It finds the scales itself unless they are chosen.
func (c codec) quantizeBlock(dst Matrix, src []byte, t DType, chosen *blockScales, sums *laneSums) int {
	var (
		buffer [maxGroupSize]float32
		codes  [maxGroupSize]int8
	)
	values := buffer[:c.group]
	for g := range dst.PaddedCols() / c.group {
		col := min(g*c.group, dst.Cols)
		present := min(c.group, dst.Cols-col)
		t.Widen(values[:present], src[col*t.Size():])
		clear(values[present:])

		word := c.scaleFor(peak(values))
		if word >= fp16Infinity {
			return col + c.firstUnscalable(values)
		}
		if chosen != nil {
			word = float16.Fromfloat32(chosen[g]).Bits()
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
	low, high := int32(c.low), int32(c.high)
	nearest := func(x float32) (code int8, squaredError float32) {
		biased := int32(math.Float32bits(float32(x*inverse) + roundingBias))
		q := min(max(biased-roundingBiasBits, low), high)
		e := x - float32(float32(q)*scale)
		return int8(q), float32(e * e)
	}
	for col := 0; col < len(values); col += 32 {
		x, q := (*[32]float32)(values[col:]), (*[32]int8)(codes[col:])
		for lane := range 8 {
			i, j := 2*lane, 2*lane+16
			var e0, e1, e2, e3 float32
			q[i], e0 = nearest(x[i])
			q[i+1], e1 = nearest(x[i+1])
			q[j], e2 = nearest(x[j])
			q[j+1], e3 = nearest(x[j+1])
			sums.squaredError[lane] += (e0 + e1) + (e2 + e3)
			sums.squaredValues[lane] += (square(x[i]) + square(x[i+1])) + (square(x[j]) + square(x[j+1]))
			sums.maxSquaredError[lane] = larger(sums.maxSquaredError[lane], larger(larger(e0, e1), larger(e2, e3)))
		}
	}
}

func square(x float32) float32 { return float32(x * x) }

// larger is max for numbers without a sign, and spares its tests for NaN and -0.
func larger(x, y float32) float32 {
	return math.Float32frombits(max(math.Float32bits(x), math.Float32bits(y)))
}
