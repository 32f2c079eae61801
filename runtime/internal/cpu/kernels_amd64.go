//go:build !noasm

package cpu

import (
	features "golang.org/x/sys/cpu"

	"ninferkit/format/quant"
)

//go:generate go run -C ../../../tools/asm ./cpu

// fastestKernels returns the best set for this processor. All that have AVX2 and
// FMA also have F16C, for which package cpu has no flag.
func fastestKernels() *kernels {
	if features.X86.HasAVX2 && features.X86.HasFMA {
		return &avx2Kernels
	}
	return &portableKernels
}

// whole returns how many values of x fill vectors. The portable kernels do the rest.
func whole(x []float32) int { return len(x) / lanes * lanes }

var avx2Kernels = kernels{
	name:     "AVX2",
	quantize: [formCount]func([]int16, []float32, []float32){groups64: quantize64AVX2, groups32: quantize32AVX2, a8: a8.quantize},
	unpack: map[quant.Format]unpackFunc{
		quant.Q4: unpackQ4AVX2, quant.Q5: unpackQ5AVX2, quant.Q6: unpackQ6AVX2, quant.Q8: unpackQ8AVX2,
	},
	widenBF16: func(dst []float32, src []byte, ahead int) {
		widenBF16AVX2(dst, src, ahead)
		widenBF16(dst[whole(dst):], src[2*whole(dst):], ahead)
	},
	sumCodes: [formCount]sumCodesFunc{groups64: adaptSumCodes(sumCodes64AVX2), groups32: adaptSumCodes(sumCodes32AVX2), a8: adaptSumCodes(sumCodes64AVX2)},
	sumFloats: func(sums []partialSums, panel *floatPanel, n int, x []float32, stride int) {
		sumFloatsByThreeAVX2(&sums[0][0][0], len(sums), &panel[0][0], n, &x[0], stride)
		if done := len(sums) / 3 * 3; done < len(sums) {
			sumFloatsAVX2(&sums[done][0][0], len(sums)-done, &panel[0][0], n, &x[done*stride], stride)
		}
	},
	fold: func(dst []float32, sums []partialSums) { foldAVX2(&dst[0], &sums[0][0][0], len(sums)) },

	streamCodes: map[quant.Format]streamFunc{
		quant.Q4: streamQ4AVX2, quant.Q5: streamQ5AVX2, quant.Q6: streamQ6AVX2, quant.Q8: streamQ8AVX2,
	},
	streamBF16: streamBF16AVX2,

	mixFloats: mixByCount(mixFloatsBy1AVX2, mixFloatsBy2AVX2, mixFloatsBy3AVX2, mixFloatsBy4AVX2, mixFloatsBy5AVX2, mixFloatsBy6AVX2),
	mixBF16:   mixByCount(mixBF16By1AVX2, mixBF16By2AVX2, mixBF16By3AVX2, mixBF16By4AVX2, mixBF16By5AVX2, mixBF16By6AVX2),
	mixCodes:  portableKernels.mixCodes,
	widenFP16: widenFP16,
	rankOne:   rankOneAVX2,

	dot:     func(a, b []float32) float32 { return dotAVX2(a, b) + dot(a[whole(a):], b[whole(a):]) },
	largest: func(x []float32) float32 { return max(largestAVX2(x), largest(x[whole(x):])) },
	multiply: func(dst, a, b []float32, scale float32) {
		n := whole(dst)
		multiplyAVX2(dst, a, b, scale)
		multiply(dst[n:], a[n:], b[n:], scale)
	},
	multiplyAdd: func(dst, a, b []float32) {
		n := whole(dst)
		multiplyAddAVX2(dst, a, b)
		multiplyAdd(dst[n:], a[n:], b[n:])
	},
	blend: func(dst, src []float32, keep, take float32) {
		n := whole(dst)
		blendAVX2(dst, src, keep, take)
		blend(dst[n:], src[n:], keep, take)
	},
	gate: func(dst, x, by []float32) {
		n := whole(dst)
		gateAVX2(dst, x, by)
		gate(dst[n:], x[n:], by[n:])
	},
	exponentiate: func(x []float32, shift float32) float32 {
		return exponentiateAVX2(x, shift) + exponentiate(x[whole(x):], shift)
	},

	readAll: readAllAVX2,
	spinFMA: spinFMAAVX2,
}

// adaptSumCodes spreads the prefetching evenly over the columns, so that memory
// is busy for as long as the arithmetic takes.
func adaptSumCodes(kernel func(*float32, int, *int16, *float32, int, *int16, *float32, int, *byte, int)) sumCodesFunc {
	return func(sums []partialSums, p *codePanel, groups int, x []int16, xScales []float32, stride int, next []byte) {
		kernel(&sums[0][0][0], len(sums), &p.codes[0][0], &p.scales[0][0], groups, &x[0], &xScales[0], stride,
			&next[0], ceilDiv(panelRows*groupBytes, len(sums)))
	}
}

// groupBytes is what a group of any format takes in the base plane.
const groupBytes = 32

// mixByCount returns a kernel for mixtures of any count, given those for 1, 2, 3
// and so on. It splits a larger count evenly.
func mixByCount[T any](byCount ...func(sums, weights *float32, rows, next *T, sumStride, weightStride, depth, width int)) func(*mixture, []T, []T) {
	return func(m *mixture, rows, next []T) {
		share := ceilDiv(m.count, ceilDiv(m.count, len(byCount)))
		for q := 0; q < m.count; q += share {
			byCount[min(share, m.count-q)-1](&m.sums[q*m.sumStride], &m.weights[q*m.weightStride],
				&rows[0], &next[0], m.sumStride, m.weightStride, m.depth, m.width)
		}
	}
}
