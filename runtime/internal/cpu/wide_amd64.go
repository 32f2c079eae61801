//go:build !noasm

package cpu

import "ninferkit/format/quant"

// avx512Kernels widen the loops that are bound by arithmetic.
var avx512Kernels = func() kernels {
	k := avx2Kernels
	k.name = "AVX-512"
	k.streamCodes = map[quant.Format][streamColumns]streamFunc{
		quant.Q4: byPairsOfRows(quant.Q4, streamQ4By1AVX512, streamQ4By2AVX512, streamQ4By3AVX512, streamQ4By4AVX512),
		quant.Q5: byPairsOfRows(quant.Q5, streamQ5By1AVX512, streamQ5By2AVX512, streamQ5By3AVX512, streamQ5By4AVX512),
		quant.Q6: byPairsOfRows(quant.Q6, streamQ6By1AVX512, streamQ6By2AVX512, streamQ6By3AVX512, streamQ6By4AVX512),
		quant.Q8: byPairsOfRows(quant.Q8, streamQ8By1AVX512, streamQ8By2AVX512, streamQ8By3AVX512, streamQ8By4AVX512),
	}
	k.sumCodes[groups64] = byPairsOfColumns(groups64, adaptSumCodes(sumCodes64AVX512))
	k.sumCodes[groups32] = byPairsOfColumns(groups32, adaptSumCodes(sumCodes32AVX512))
	k.sumFloats = func(sums []partialSums, panel *floatPanel, n int, x []float32, stride int) {
		sumFloatsBySixAVX512(&sums[0][0][0], len(sums), &panel[0][0], n, &x[0], stride)
		if done := len(sums) / 6 * 6; done < len(sums) {
			avx2Kernels.sumFloats(sums[done:], panel, n, x[done*stride:], stride)
		}
	}
	k.a8 = &a8Kernels{
		panelRows: widestA8Panel, quantize: quantizeA8AVX2, transpose: transposeAVX2,
		q4: a8Format{unpackA8Q4AVX2, sumA8Q4AVX512}, q5: a8Format{unpackA8Q5AVX2, sumA8Q5AVX512},
	}
	k.mixFloats = mixByCount(mixFloatsBy1AVX512, mixFloatsBy2AVX512, mixFloatsBy3AVX512, mixFloatsBy4AVX512, mixFloatsBy5AVX512, mixFloatsBy6AVX512)
	k.mixBF16 = mixByCount(mixBF16By1AVX512, mixBF16By2AVX512, mixBF16By3AVX512, mixBF16By4AVX512, mixBF16By5AVX512, mixBF16By6AVX512)
	k.mixCodes = [...]func(*mixture, []byte, []byte){
		wholeByte:  mixByCount(mixBytesBy1AVX512, mixBytesBy2AVX512, mixBytesBy3AVX512, mixBytesBy4AVX512, mixBytesBy5AVX512, mixBytesBy6AVX512),
		lowNibble:  mixByCount(mixLowBy1AVX512, mixLowBy2AVX512, mixLowBy3AVX512, mixLowBy4AVX512, mixLowBy5AVX512, mixLowBy6AVX512),
		highNibble: mixByCount(mixHighBy1AVX512, mixHighBy2AVX512, mixHighBy3AVX512, mixHighBy4AVX512, mixHighBy5AVX512, mixHighBy6AVX512),
		e4m3Byte:   mixByCount(mixE4M3By1AVX512, mixE4M3By2AVX512, mixE4M3By3AVX512, mixE4M3By4AVX512, mixE4M3By5AVX512, mixE4M3By6AVX512),
	}
	return k
}()

// byPairsOfRows leaves an odd last row to AVX2.
func byPairsOfRows(format quant.Format, byColumns ...streamFunc) (streams [streamColumns]streamFunc) {
	for i, pairs := range byColumns {
		single := avx2Kernels.streamCodes[format][i]
		streams[i] = func(dst []float32, base, high, halves []byte, x []int16, xScales, scratch []float32) {
			pairs(dst, base, high, halves, x, xScales, scratch)
			if last := len(dst) - 1; last%2 == 0 {
				row := sizesOf(format, len(x))
				single(dst[last:], base[last*row.base:], high[last*row.high:], halves[last*row.scales:], x, xScales, scratch)
			}
		}
	}
	return streams
}

// byPairsOfColumns leaves an odd last column to AVX2.
func byPairsOfColumns(f form, pairs sumCodesFunc) sumCodesFunc {
	single := avx2Kernels.sumCodes[f]
	return func(sums []partialSums, panel *codePanel, groups int, x []int16, xScales []float32, stride int, next []byte) {
		pairs(sums, panel, groups, x, xScales, stride, next)
		if last := len(sums) - 1; last%2 == 0 {
			single(sums[last:], panel, groups, x[last*stride:], xScales[last*stride/f.groupSize():], stride, next)
		}
	}
}
