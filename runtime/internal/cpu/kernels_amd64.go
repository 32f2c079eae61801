//go:build !noasm

package cpu

import (
	"encoding/binary"

	features "golang.org/x/sys/cpu"

	"ninferkit/format/quant"
	"ninferkit/internal/minifloat"
)

//go:generate go run -C ../../../tools/asm ./cpu

// kernelSets returns the sets that this processor can run, the fastest last. All
// that have AVX2 and FMA also have F16C, for which package cpu has no flag.
func kernelSets() []*kernels {
	sets, x86 := []*kernels{&portableKernels}, &features.X86
	if x86.HasAVX2 && x86.HasFMA {
		sets = append(sets, &avx2Kernels)
		if x86.HasAVX512F && x86.HasAVX512BW && x86.HasAVX512DQ && x86.HasAVX512VL && x86.HasAVX512VNNI && x86.HasBMI2 {
			sets = append(sets, &avx512Kernels)
		}
	}
	return sets
}

// whole returns how many values of x fill vectors. The portable kernels do the rest.
func whole(x []float32) int { return len(x) / lanes * lanes }

var avx2Kernels = kernels{
	name:     "AVX2",
	quantize: [formCount]func([]int16, []float32, []float32){groups64: quantize64AVX2, groups32: quantize32AVX2},
	unpack: map[quant.Format]unpackFunc{
		quant.Q4: unpackQ4AVX2, quant.Q5: unpackQ5AVX2, quant.Q6: unpackQ6AVX2, quant.Q8: unpackQ8AVX2,
	},
	widenBF16: func(dst []float32, src []byte, ahead int) {
		widenBF16AVX2(dst, src, ahead)
		widenBF16(dst[whole(dst):], src[2*whole(dst):], ahead)
	},
	sumCodes: [formCount]sumCodesFunc{groups64: adaptSumCodes(sumCodes64AVX2), groups32: adaptSumCodes(sumCodes32AVX2)},
	sumFloats: func(sums []partialSums, panel *floatPanel, n int, x []float32, stride int) {
		sumFloatsByThreeAVX2(&sums[0][0][0], len(sums), &panel[0][0], n, &x[0], stride)
		if done := len(sums) / 3 * 3; done < len(sums) {
			sumFloatsAVX2(&sums[done][0][0], len(sums)-done, &panel[0][0], n, &x[done*stride], stride)
		}
	},
	fold: func(dst []float32, sums []partialSums) { foldAVX2(&dst[0], &sums[0][0][0], len(sums)) },

	streamCodes: map[quant.Format][streamColumns]streamFunc{
		quant.Q4: {streamQ4By1AVX2, streamQ4By2AVX2, streamQ4By3AVX2, streamQ4By4AVX2},
		quant.Q5: {streamQ5By1AVX2, streamQ5By2AVX2, streamQ5By3AVX2, streamQ5By4AVX2},
		quant.Q6: {streamQ6By1AVX2, streamQ6By2AVX2, streamQ6By3AVX2, streamQ6By4AVX2},
		quant.Q8: {streamQ8By1AVX2, streamQ8By2AVX2, streamQ8By3AVX2, streamQ8By4AVX2},
	},
	streamBF16: streamBF16AVX2,

	widenSmall: widenSmallAVX2,
	a8: &a8Kernels{
		panelRows: 2 * lanes, quantize: quantizeA8AVX2, transpose: transposeAVX2,
		q4: a8Format{unpackA8Q4AVX2, sumA8Q4AVX2}, q5: a8Format{unpackA8Q5AVX2, sumA8Q5AVX2},
	},

	mixFloats: mixByCount(mixFloatsBy1AVX2, mixFloatsBy2AVX2, mixFloatsBy3AVX2, mixFloatsBy4AVX2, mixFloatsBy5AVX2, mixFloatsBy6AVX2),
	mixBF16:   mixByCount(mixBF16By1AVX2, mixBF16By2AVX2, mixBF16By3AVX2, mixBF16By4AVX2, mixBF16By5AVX2, mixBF16By6AVX2),
	mixCodes: [...]func(*mixture, []byte, []byte){
		wholeByte:  mixByCount(mixBytesBy1AVX2, mixBytesBy2AVX2, mixBytesBy3AVX2, mixBytesBy4AVX2, mixBytesBy5AVX2, mixBytesBy6AVX2),
		lowNibble:  mixByCount(mixLowBy1AVX2, mixLowBy2AVX2, mixLowBy3AVX2, mixLowBy4AVX2, mixLowBy5AVX2, mixLowBy6AVX2),
		highNibble: mixByCount(mixHighBy1AVX2, mixHighBy2AVX2, mixHighBy3AVX2, mixHighBy4AVX2, mixHighBy5AVX2, mixHighBy6AVX2),
		e4m3Byte:   mixByCount(mixE4M3By1AVX2, mixE4M3By2AVX2, mixE4M3By3AVX2, mixE4M3By4AVX2, mixE4M3By5AVX2, mixE4M3By6AVX2),
	},
	widenFP16: widenFP16AVX2,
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

var e4m3Values = func() (values [256]float32) {
	for code := range values {
		values[code] = quant.E4M3(byte(code))
	}
	return values
}()

func widenSmallAVX2(dst []float32, r *run, row, col, ahead int) bool {
	switch first := row * r.rowBytes.base; {
	case r.Format == quant.NVFP4:
		widenNVFP4AVX2(dst, r.Base[first+col/2:], &r.Scales[r.blockScaleIndex(row, col)], &e4m3Values, r.Divisor, ahead)
	case r.Format == quant.FP8 && len(dst)%lanes == 0:
		widenFP8AVX2(dst, r.Base[first+col:], fp8Unit*minifloat.FromBF16(binary.LittleEndian.Uint16(r.Scales[2*row:])), ahead)
	default:
		return false
	}
	return true
}

// blockScaleIndex locates the NVFP4 scale of a row at a multiple of 64 columns.
// A tile holds four scales for each of its rows, which are interleaved by 32.
func (r *run) blockScaleIndex(row, col int) int {
	row += r.TileOffset
	return (row/quant.TileRows*(r.Cols/64)+col/64)*4*quant.TileRows + row%32*16 + row%quant.TileRows/32*4
}

// adaptSumCodes spreads the prefetching evenly over the columns, so that memory
// is busy for as long as the arithmetic takes.
func adaptSumCodes(kernel func(*float32, int, *int16, *float32, int, *int16, *float32, int, *byte, int)) sumCodesFunc {
	return func(sums []partialSums, p *codePanel, groups int, x []int16, xScales []float32, stride int, next []byte) {
		kernel(&sums[0][0][0], len(sums), &p.codes[0][0], &p.scales[0][0], groups, &x[0], &xScales[0], stride,
			&next[0], ceilDiv(panelRows*groupBytes, len(sums)))
	}
}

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
