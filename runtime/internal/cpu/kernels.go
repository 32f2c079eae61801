package cpu

import "ninferkit/format/quant"

// kernels are the inner loops. The functions of portableKernels define them;
// another set may order a sum differently and fuse a multiplication with it.
//
// Assembly kernels check no bounds: the first slice sets the amount of work,
// and the caller makes sure that the others are long enough.
type kernels struct {
	name string

	// Products; see panel.go. An argument named ahead is the distance in bytes
	// to the weights that are worth prefetching.
	quantize  [formCount]func(codes []int16, scales, x []float32)
	unpack    map[quant.Format]unpackFunc
	widenBF16 func(dst []float32, src []byte, ahead int)
	sumCodes  [formCount]sumCodesFunc
	sumFloats func(sums []partialSums, panel *floatPanel, n int, x []float32, stride int)
	fold      func(dst []float32, sums []partialSums)

	// Shortcuts for a few columns, which skip the panel and give the same bits.
	// A set has both or neither.
	streamCodes map[quant.Format][streamColumns]streamFunc // by the number of columns, less one
	streamBF16  func(dst []float32, rows []byte, x []float32)

	// Shortcuts that a set may lack. widenSmall decodes values of a row of FP8 or
	// NVFP4, and reports whether it could.
	widenSmall func(dst []float32, r *run, row, col, ahead int) bool
	a8         *a8Kernels

	// Mixers.
	mixFloats func(m *mixture, rows, next []float32)
	mixBF16   func(m *mixture, rows, next []uint16)
	mixCodes  [byteKindCount]func(m *mixture, rows, next []byte)
	widenFP16 func(dst []float32, src []byte)
	rankOne   func(state, left, right []float32, decay float32)

	// Vectors of any length. dst may be one of the sources.
	dot          func(a, b []float32) float32
	largest      func(x []float32) float32
	multiply     func(dst, a, b []float32, scale float32)
	multiplyAdd  func(dst, a, b []float32)
	blend        func(dst, src []float32, keep, take float32)
	gate         func(dst, x, by []float32)
	exponentiate func(x []float32, shift float32) float32

	// Probes for the roofline.
	readAll func(data []uint64) uint64
	spinFMA func(rounds int) (flops int)
}

func fastestKernels() *kernels {
	sets := kernelSets()
	return sets[len(sets)-1]
}

// scale sets x *= factor.
func (k *kernels) scale(x []float32, factor float32) { k.blend(x, x, factor, 0) }

// unpackFunc unpacks len(scales) groups of one row from its stored planes.
type unpackFunc func(codes []int16, scales []float32, base, high, halves []byte, ahead int)

// sumCodesFunc is [form.sumCodes]. While it computes, it may prefetch a panel's
// worth of the base plane from next on.
type sumCodesFunc func(sums []partialSums, panel *codePanel, groups int, x []int16, xScales []float32, stride int, next []byte)

// streamFunc multiplies len(dst) stored rows by its number of columns. dst, x and
// xScales are those of the first column, and the others' follow: resultStride apart
// in dst, and at once in the input. scratch has room for twice the scales of all.
type streamFunc func(dst []float32, base, high, halves []byte, x []int16, xScales, scratch []float32)

// portableKernels run anywhere.
var portableKernels = kernels{
	name:     "portable",
	quantize: [formCount]func([]int16, []float32, []float32){groups64: groups64.quantize, groups32: groups32.quantize, a8: a8.quantize},
	unpack: map[quant.Format]unpackFunc{
		quant.Q4: unpackNibbles(4), quant.Q5: unpackNibbles(5), quant.Q6: unpackNibbles(6), quant.Q8: unpackBytes,
	},
	widenBF16: widenBF16,
	sumCodes:  [formCount]sumCodesFunc{groups64: groups64.sumCodes, groups32: groups32.sumCodes, a8: a8.sumCodes},
	sumFloats: sumFloats,
	fold:      fold,

	mixFloats: mixFloats,
	mixBF16:   mixBF16,
	mixCodes:  [...]func(*mixture, []byte, []byte){wholeByte.mix, lowNibble.mix, highNibble.mix, e4m3Byte.mix},
	widenFP16: widenFP16,
	rankOne:   rankOne,

	dot:          dot,
	largest:      largest,
	multiply:     multiply,
	multiplyAdd:  multiplyAdd,
	blend:        blend,
	gate:         gate,
	exponentiate: exponentiate,

	readAll: readAll,
	spinFMA: spinFMA,
}
