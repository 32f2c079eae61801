package quant

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
)

const (
	e4m3Max      = 448
	e4m3NaN      = 0x7F // in the low seven bits
	bf16Infinity = 0x7F80
)

var e4m3Values = func() (values [256]float32) {
	for word := range e4m3NaN {
		exponent, fraction := word>>3, word&7
		if exponent > 0 {
			fraction += 8
		}
		values[word] = float32(math.Ldexp(float64(fraction), max(exponent, 1)-10))
		values[word|0x80] = -values[word]
	}
	values[e4m3NaN], values[e4m3NaN|0x80] = float32(math.NaN()), float32(math.NaN())
	return values
}()

// E4M3 returns the value of an E4M3FN word: an FP8 code or an NVFP4 scale.
func E4M3(word byte) float32 { return e4m3Values[word] }

// toE4M3 returns the word nearest to x, ties to even, keeping the sign of zero.
func toE4M3(x float32) byte {
	bits := math.Float32bits(x)
	sign, magnitude := byte(bits>>24)&0x80, min(bits&^signBit, math.Float32bits(e4m3Max))
	if magnitude < math.Float32bits(0x1p-6) {
		// The last place of 2^14 is 2^-9, the step between subnormal words.
		return sign | byte(math.Float32bits(math.Float32frombits(magnitude)+0x1p14))
	}
	const dropped, rebias = 20, (127 - 7) << 3
	return sign | byte((magnitude+1<<(dropped-1)-1+magnitude>>dropped&1)>>dropped-rebias)
}

func (m Matrix) decodeFP8(dst []float32) {
	scale := fromBF16(m.scaleWord(0))
	for i, code := range m.Base {
		dst[i] = E4M3(code) * scale
	}
}

// quantizeFP8Row is the method fp8_row_maxabs, which sees its source as BF16.
func quantizeFP8Row(dst Matrix, src []byte, t DType, loss *Loss) int {
	var buffer [blockCols]float32
	block := func(col int) []float32 {
		values := buffer[:min(blockCols, dst.Cols-col)]
		t.Widen(values, src[col*t.Size():])
		return values
	}
	var largest uint16
	var largestAt int
	for col := 0; col < dst.Cols; col += blockCols {
		for i, x := range block(col) {
			word := toBF16(x) &^ 0x8000
			if word >= bf16Infinity || math.IsNaN(float64(x)) {
				return col + i
			}
			if word > largest {
				largest, largestAt = word, col+i
			}
		}
	}
	word := toBF16(fromBF16(largest) / e4m3Max)
	binary.LittleEndian.PutUint16(dst.Scales, word)
	if largest == 0 {
		clear(dst.Base)
		return allStored
	}
	scale := fromBF16(word)
	inverse := 1 / scale
	if inverse > math.MaxFloat32 {
		return largestAt
	}
	var sum Loss
	for col := 0; col < dst.Cols; col += blockCols {
		for i, x := range block(col) {
			code := toE4M3(float32(fromBF16(toBF16(x)) * inverse))
			dst.Base[col+i] = code
			e := math.Abs(float64(x) - float64(float32(E4M3(code)*scale)))
			sum.SquaredError += float64(e * e)
			sum.SquaredValues += float64(float64(x) * float64(x))
			if e > sum.MaxError {
				sum.MaxError = e
			}
		}
	}
	loss.Add(sum)
	return allStored
}

func (m Matrix) validateFP8Row() error {
	scale := m.scaleWord(0)
	switch {
	case scale >= bf16Infinity:
		return fmt.Errorf("scale word %#04x is negative or not finite", scale)
	case slices.Contains(m.Base, e4m3NaN), slices.Contains(m.Base, e4m3NaN|0x80):
		return errors.New("a code is NaN")
	case scale == 0 && slices.ContainsFunc(m.Base, func(code byte) bool { return code&0x7F != 0 }):
		return errors.New("the scale is zero but a code is not")
	}
	return nil
}
