package main

import "math"

// The layout of an a8Group of package cpu.
const (
	a8Scale     = 64
	a8Offsets   = 68
	a8GroupSize = 80
	a8Columns   = 4 // in a tile
)

func a8Kernels() {
	quantizeA8()
	transpose()
	for _, f := range []format{4, 5} {
		unpackA8(f)
		sumA8(f)
	}
}

// offset is what makes a format's codes unsigned.
func (f format) offset() byte { return 1 << (f - 1) }

func quantizeA8() {
	function("quantizeA8AVX2", "(dst *byte, x []float32)", "quantizeA8AVX2 is a8Kernels.quantize.")
	dst, x := argument("dst"), start("x")
	scaleGroup, lowByte := newScaler(64, "largestByte", math.MaxInt8), pattern("lowByte", 0xFF, 0)
	repeat("group", length("x"), 64, func() {
		codes := nibbleOrder(x, scaleGroup(x, at(dst, a8Scale)))
		sums := vectors(2, func(half int) vector {
			bytes := into2(asm.VPOR, into2(asm.VPAND, lowByte, codes[half]), into(asm.VPSLLW, imm(8), codes[half+2]))
			asm.VMOVUPS(bytes, at(dst, half*vectorSize))
			sum := into(asm.VPSUBW, into(asm.VPADDW, codes[half], codes[half+2]), zero())
			reduce(asm.VPADDW, sum)
			return sum
		})
		asm.VMOVSS(into(asm.VPSLLW, imm(3), into(asm.VPADDW, sums[0], sums[1])).AsX(), at(dst, a8Offsets))
		for half, sum := range sums {
			asm.VMOVSS(into(asm.VPSLLW, imm(4), sum).AsX(), at(dst, a8Offsets+4+4*half))
		}
		advance(x, 4*64)
		advance(dst, a8Columns*a8GroupSize)
	})
	finish()
}

func unpackA8(f format) {
	function(named("unpackA8Q%d", f), "(codes []byte, scales []float32, base, high, halves []byte, ahead int)",
		named("unpackA8Q%d", f)+" is a8Format.unpack.")
	codes, base, high, halves, ahead := start("codes"), start("base"), start("high"), start("halves"), argument("ahead")
	highAhead := f.prefetchScales(halves, ahead)
	widenScales(halves, "scales")
	split, offset := f.newSplitter(), load(pattern(named("offsetQ%d", f), f.offset()))
	repeat("group", length("scales"), 1, func() {
		asm.PREFETCHT1(indexed(base, ahead, 1))
		for half, v := range split(at(base, 0), at(high, 0)) {
			if f == 4 {
				asm.VPXOR(offset, v, v) // the nibbles have no sign yet
			} else {
				asm.VPADDB(offset, v, v)
			}
			asm.VMOVUPS(v, at(codes, half*vectorSize))
		}
		if f.highSize() > 0 {
			asm.PREFETCHT1(indexed(high, highAhead, 1))
			advance(high, f.highSize())
		}
		advance(base, vectorSize)
		advance(codes, 2*vectorSize)
	})
	finish()
}

func transpose() {
	function("transposeAVX2", "(dst, src *float32, dstStride, srcStride, n int)", "transposeAVX2 is a8Kernels.transpose.")
	dst, dstStride, srcStride := argument("dst"), argument("dstStride"), argument("srcStride")
	asm.SHLQ(imm(2), dstStride)
	asm.SHLQ(imm(2), srcStride)
	rows := everyThird(argument("src"), srcStride, lanes)
	repeat("words", argument("n"), 4, func() {
		v := vectors(4, func(r int) vector {
			both := asm.YMM()
			asm.VMOVUPS(rowOf(rows, srcStride, r), both.AsX())
			asm.VINSERTF128(imm(1), rowOf(rows, srcStride, r+4), both, both)
			return both
		})
		for _, column := range transposeHalves(v) {
			asm.VMOVUPS(column, at(dst, 0))
			asm.ADDQ(dstStride, dst)
		}
		for _, pointer := range rows {
			advance(pointer, 16)
		}
	})
	finish()
}

// sumA8 multiplies a panel of two vectors of rows by tiles of four columns. Each
// lane is a row, so a group's sum needs no reduction, and is scaled only once.
//
// Without VNNI the sums are 16-bit. They wrap, but as they start at minus what the
// codes' offset adds, they end on the signed sum. That fits for 32 codes of Q4 and
// for 16 of Q5, which therefore takes a group in two parts.
func sumA8(f format) {
	const rows, steps = 2, 16
	function(named("sumA8Q%d", f), "(dst *float32, tiles int, codes, scales *float32, groups int, x *byte, tileBytes int)",
		named("sumA8Q%d", f)+" is a8Format.sum. It is bound by integer multiplications.")
	size, ones := 4*target.lanes, pattern("ones", 1, 0)
	dst, tileStart, tileBytes := argument("dst"), argument("x"), argument("tileBytes")
	parts, offsets := 1, []int{0}
	if f == 5 && !target.vnni {
		parts = 2
	}
	if f == 5 {
		offsets = []int{1, 2}
	}
	repeat("tile", argument("tiles"), 1, func() {
		codes, scales, x := argument("codes"), argument("scales"), clone(tileStart)
		broadcast := func(c, offset int) vector { return into(asm.VPBROADCASTD, at(x, c*a8GroupSize+offset)) }
		repeat("group", argument("groups"), 1, func() {
			for line := 0; line < a8Columns*a8GroupSize; line += lineSize {
				asm.PREFETCHT0(indexed(x, tileBytes, 1).Offset(line))
			}
			for part := range parts {
				tile := vectors(a8Columns*rows, func(i int) vector {
					if !target.vnni {
						return broadcast(i/rows, a8Offsets+4*offsets[part])
					}
					sum := into(asm.VPMADDWD, ones, broadcast(i/rows, a8Offsets+4*offsets[0]))
					for _, other := range offsets[1:] {
						asm.VPDPWSSD(ones, broadcast(i/rows, a8Offsets+4*other), sum)
					}
					return sum
				})
				for step := part * steps / parts; step < (part+1)*steps/parts; step++ {
					weights := vectors(rows, func(r int) vector { return load(at(codes, (step*rows+r)*size)) })
					for c := range a8Columns {
						four := broadcast(c, 4*step)
						for r, w := range weights {
							addProducts(tile[c*rows+r], w, four)
						}
					}
				}
				for c := range a8Columns {
					xScale := broadcast(c, a8Scale)
					for r, sum := range tile[c*rows:][:rows] {
						if !target.vnni {
							asm.VPMADDWD(ones, sum, sum)
						}
						result := at(dst, 4*c*resultStride+r*size)
						asm.VCVTDQ2PS(sum, sum)
						asm.VFMADD213PS(result, into(asm.VMULPS, at(scales, r*size), xScale), sum)
						asm.VMOVUPS(sum, result)
					}
				}
			}
			advance(codes, steps*rows*size)
			advance(scales, rows*size)
			advance(x, a8Columns*a8GroupSize)
		})
		asm.ADDQ(tileBytes, tileStart)
		advance(dst, 4*a8Columns*resultStride)
	})
	finish()
}

// addProducts adds to each lane of sum the products of its unsigned and signed bytes.
func addProducts(sum, unsigned, signed vector) {
	if target.vnni {
		asm.VPDPBUSD(signed, unsigned, sum)
	} else {
		asm.VPADDW(into(asm.VPMADDUBSW, signed, unsigned), sum, sum)
	}
}
