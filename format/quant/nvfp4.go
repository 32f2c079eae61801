package quant

import (
	"fmt"
	"math"

	"ninferkit/internal/minifloat"
)

// NVFP4 scales lie in tiles of TileRows rows by four groups, interleaved as
// tensor cores read them.
const (
	TileRows = 128

	nvfp4Group   = 16
	tileGroups   = 4
	tileBytes    = TileRows * tileGroups
	divisorBytes = 4
)

var e2m1Values = func() (values [16]float32) {
	for code, x := range []float32{0, 0.5, 1, 1.5, 2, 3, 4, 6} {
		values[code], values[code|8] = x, -x
	}
	return values
}()

// e2m1 returns the value of the NVFP4 code in the low four bits of word.
func e2m1(word byte) float32 { return e2m1Values[word&15] }

// BlockScale returns the E4M3FN word that scales columns 16*group to
// 16*group+15 in one row of an NVFP4 matrix.
func (m Matrix) BlockScale(row, group int) byte { return m.Scales[m.blockScaleIndex(row, group)] }

func (m Matrix) blockScaleIndex(row, group int) int {
	row += m.TileOffset
	tile := row/TileRows*(m.Cols/nvfp4Group/tileGroups) + group/tileGroups
	return tile*tileBytes + row%32*16 + row%TileRows/32*tileGroups + group%tileGroups
}

func (m Matrix) decodeNVFP4(dst []float32) {
	for g := range m.Cols / nvfp4Group {
		scale, values := E4M3(m.BlockScale(0, g)), dst[g*nvfp4Group:]
		for i, pair := range m.Base[g*nvfp4Group/2:][:nvfp4Group/2] {
			values[2*i], values[2*i+1] = e2m1(pair)*scale/m.Divisor, e2m1(pair>>4)*scale/m.Divisor
		}
	}
}

func (m Matrix) validateNVFP4Row() error {
	if !(m.Divisor > 0 && m.Divisor <= math.MaxFloat32) {
		return fmt.Errorf("the divisor %v is not a finite number above 0", m.Divisor)
	}
	for g := range m.Cols / nvfp4Group {
		if word := m.BlockScale(0, g); word >= minifloat.NaNE4M3 {
			return fmt.Errorf("scale word %#02x of the group from column %d is negative or NaN", word, g*nvfp4Group)
		}
	}
	return nil
}
