package quant

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"ninferkit/internal/minifloat"
)

const bf16Infinity = 0x7F80

// E4M3 returns the value of an E4M3FN word: an FP8 code or an NVFP4 scale.
func E4M3(word byte) float32 { return minifloat.FromE4M3(word) }

func (m Matrix) decodeFP8(dst []float32) {
	scale := minifloat.FromBF16(m.scaleWord(0))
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
			word := minifloat.ToBF16(x) &^ 0x8000
			if word >= bf16Infinity {
				return col + i
			}
			if word > largest {
				largest, largestAt = word, col+i
			}
		}
	}
	word := minifloat.ToBF16(minifloat.FromBF16(largest) / minifloat.MaxE4M3)
	binary.LittleEndian.PutUint16(dst.Scales, word)
	if largest == 0 {
		clear(dst.Base)
		return allStored
	}
	scale := minifloat.FromBF16(word)
	inverse := 1 / scale
	if inverse > math.MaxFloat32 {
		return largestAt
	}
	var sum Loss
	for col := 0; col < dst.Cols; col += blockCols {
		for i, x := range block(col) {
			code := minifloat.ToE4M3(float32(minifloat.FromBF16(minifloat.ToBF16(x)) * inverse))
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
	case slices.Contains(m.Base, minifloat.NaNE4M3), slices.Contains(m.Base, minifloat.NaNE4M3|0x80):
		return errors.New("a code is NaN")
	case scale == 0 && slices.ContainsFunc(m.Base, func(code byte) bool { return code&0x7F != 0 }):
		return errors.New("the scale is zero but a code is not")
	}
	return nil
}
