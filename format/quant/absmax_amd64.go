//go:build !noasm

package quant

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

// The assembly also needs F16C, which every processor with AVX2 has.
var useAVX2 = cpu.X86.HasAVX2

// quantizeBlockSIMD is quantizeBlock for a BF16 source. It declines, and leaves
// sums alone, if the processor lacks AVX2 or a value must be refused.
func (c codec) quantizeBlockSIMD(dst Matrix, src []byte, chosen *blockScales, sums *laneSums) bool {
	if !useAVX2 {
		return false
	}
	cols := dst.PaddedCols()
	if cols > dst.Cols {
		var padded [2 * blockCols]byte
		copy(padded[:], src)
		src = padded[:]
	}
	// The assembly checks no bounds, so these expressions do.
	baseBytes, highBytes, scaleBytes := c.rowBytes(cols)
	base, high, scales := &dst.Base[:baseBytes][0], unsafe.SliceData(dst.High[:highBytes]), &dst.Scales[:scaleBytes][0]
	values, groups, lanes := &src[:2*cols][0], scaleBytes/2, (*[3][8]float32)(unsafe.Pointer(sums))
	given := (*float32)(unsafe.Pointer(chosen))
	switch c.bits {
	case 4:
		return quantizeQ4(values, groups, base, high, scales, given, lanes)
	case 5:
		return quantizeQ5(values, groups, base, high, scales, given, lanes)
	case 6:
		return quantizeQ6(values, groups, base, high, scales, given, lanes)
	}
	return quantizeQ8(values, groups, base, high, scales, given, lanes)
}

// runSIMD is run. It declines if the processor lacks AVX2.
func (t *trial) runSIMD(values, weights []float32, usual float32) bool {
	if useAVX2 {
		tryScales(&t.factors[0], &values[0], &weights[:len(values)][0], len(values), usual)
	}
	return useAVX2
}
