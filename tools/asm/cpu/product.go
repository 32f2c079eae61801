package main

import (
	"fmt"
	"slices"

	"github.com/mmcloughlin/avo/operand"
)

// streamAhead is how many bytes of the base plane a streaming kernel prefetches.
const streamAhead = 2048

// Every product keeps eight partial sums per result, adds to them in order of
// the columns of the weights, and totals them by the same tree. That is why the
// streaming kernels and the panel kernels give the same bits.
func productKernels() {
	for _, size := range []int{64, 32} {
		quantize(size)
		sumCodes(size)
	}
	for _, f := range []format{4, 5, 6, 8} {
		unpack(f)
		for columns := 1; columns <= streamColumns; columns++ {
			streamCodes(f, columns)
		}
	}
	widenBF16()
	sumFloats()
	sumFloatsByThree()
	streamBF16()
	fold()
}

// dotCodes returns, as floats, the eight partial sums of a group's codes times
// those in memory. The integer sums are exact.
func dotCodes(codes []vector, others memory) vector {
	sum := into(asm.VPMADDWD, others, codes[0])
	for j := 1; j < len(codes); j++ {
		asm.VPADDD(into(asm.VPMADDWD, others.Offset(j*vectorSize), codes[j]), sum, sum)
	}
	return into(asm.VCVTDQ2PS, sum)
}

func streamCodes(f format, columns int) {
	name := named("streamQ%dBy%d", f, columns)
	function(name, "(dst []float32, base, high, halves []byte, x []int16, xScales, scratch []float32)",
		name+" is a streamFunc. It unpacks each group in registers, once for all its",
		"columns. Rows hold a multiple of 128 codes.")
	dst, rows, base, high, halves := start("dst"), length("dst"), start("base"), start("high"), start("halves")
	decode, factor := f.newDecoder(true)
	unroll, stride, scaleStride := 128/f.groupSize(), length("x"), length("xScales")
	asm.SHLQ(imm(1), stride)
	asm.SHLQ(imm(2), scaleStride)
	repeat("row", rows, 1, func() {
		multiplyScales(halves, scaleStride, columns)
		sums := vectors(columns, func(int) vector { return zero() })
		x, scales := everyThird(start("x"), stride, columns), everyThird(start("scratch"), scaleStride, columns)
		repeat("groups", length("xScales"), unroll, func() {
			for line := 0; line < unroll*vectorSize; line += lineSize {
				asm.PREFETCHT0(at(base, streamAhead+line))
			}
			for g := range unroll {
				codes := decode(at(base, g*vectorSize), at(high, g*f.highSize()))
				for c, sum := range sums {
					dot := dotCodes(codes, rowOf(x, stride, c).Offset(2*g*f.groupSize()))
					asm.VFMADD231PS(into(asm.VBROADCASTSS, rowOf(scales, scaleStride, c).Offset(4*g)), dot, sum)
				}
			}
			if f.highSize() > 0 {
				asm.PREFETCHT0(at(high, streamAhead/vectorSize*f.highSize()))
				advance(high, unroll*f.highSize())
			}
			advance(base, unroll*vectorSize)
			for i := range x {
				advance(x[i], 2*128)
				advance(scales[i], 4*unroll)
			}
		})
		for c, sum := range sums {
			asm.VADDPS(into(asm.VPSHUFD, imm(0xB1), sum), sum, sum)
			asm.VADDPS(into(asm.VPSHUFD, imm(0x4E), sum), sum, sum)
			upper := asm.XMM()
			asm.VEXTRACTF128(imm(1), sum, upper)
			asm.VADDSS(upper, sum.AsX(), upper)
			if factor != 1 {
				asm.VMULSS(floats("deflate", 1/factor), upper, upper)
			}
			asm.VMOVSS(upper, at(dst, 4*c*resultStride))
		}
		advance(dst, 4)
	})
	finish()
}

// multiplyScales sets scratch to each column's xScales times a row's scales, and
// moves halves past those.
func multiplyScales(halves, stride integer, columns int) {
	out, by := everyThird(start("scratch"), stride, columns), everyThird(start("xScales"), stride, columns)
	eachScale(halves, length("xScales"), slices.Concat(out, by), func(scales operand.Op, multiply, store func(...operand.Op)) {
		asm.PREFETCHT0(at(halves, streamAhead/2))
		for c := range columns {
			product := operand.Op(asm.YMM())
			if operand.IsXMM(scales) {
				product = asm.XMM()
			}
			multiply(rowOf(by, stride, c), scales, product)
			store(product, rowOf(out, stride, c))
		}
	})
}

// eachColumn emits body once for each column's partial sums, held in registers.
func eachColumn(body func(sums []vector)) {
	stored := argument("sums")
	repeat("column", argument("columns"), 1, func() {
		sums := vectors(panelRows, func(r int) vector { return load(at(stored, r*vectorSize)) })
		body(sums)
		for r, sum := range sums {
			asm.VMOVUPS(sum, at(stored, r*vectorSize))
		}
		advance(stored, panelRows*vectorSize)
	})
	finish()
}

func sumCodes(size int) {
	function(named("sumCodes%d", size), "(sums *float32, columns int, codes *int16, scales *float32, groups int, x *int16, xScales *float32, stride int, next *byte, step int)",
		named("sumCodes%d", size)+" is form.sumCodes. A group of one column stays in registers while",
		"it meets the eight rows of the panel. It is bound by loads from the first-level cache.",
		"For each group it prefetches at next, and moves next on by step.")
	next, step := argument("next"), argument("step")
	column, columnScales, stride := argument("x"), argument("xScales"), argument("stride")
	scaleStride := clone(stride)
	asm.SHRQ(imm(4+size/32), scaleStride)
	eachColumn(func(sums []vector) {
		codes, scales, x, xScales := argument("codes"), argument("scales"), clone(column), clone(columnScales)
		asm.PREFETCHT0(indexed(xScales, scaleStride, 4))
		repeat("group", argument("groups"), 1, func() {
			for line := 0; line < 2*size; line += lineSize {
				asm.PREFETCHT0(indexed(x, stride, 2).Offset(line))
			}
			asm.PREFETCHT1(at(next, 0))
			asm.ADDQ(step, next)
			group := vectors(size/16, func(j int) vector { return load(at(x, j*vectorSize)) })
			xScale := into(asm.VBROADCASTSS, at(xScales, 0))
			for r, sum := range sums {
				dot := dotCodes(group, at(codes, r*panelRowSize))
				asm.VFMADD231PS(into(asm.VMULPS, xScale, into(asm.VBROADCASTSS, at(scales, 4*r*panelScales))), dot, sum)
			}
			advance(codes, 2*size)
			advance(x, 2*size)
			advance(scales, 4)
			advance(xScales, 4)
		})
		asm.LEAQ(indexed(column, stride, 2), column)
		asm.LEAQ(indexed(columnScales, scaleStride, 4), columnScales)
	})
}

func sumFloats() {
	function("sumFloatsAVX2", "(sums *float32, columns int, panel *float32, n int, x *float32, stride int)",
		"sumFloatsAVX2 is sumFloats. It is bound by loads from the first-level cache.")
	column, stride := argument("x"), argument("stride")
	eachColumn(func(sums []vector) {
		panel, x := argument("panel"), clone(column)
		repeat("values", argument("n"), lanes, func() {
			asm.PREFETCHT0(indexed(x, stride, 4))
			values := load(at(x, 0))
			for r, sum := range sums {
				asm.VFMADD231PS(at(panel, r*panelRowSize), values, sum)
			}
			advance(panel, vectorSize)
			advance(x, vectorSize)
		})
		asm.LEAQ(indexed(column, stride, 4), column)
	})
}

func sumFloatsByThree() {
	const columns, rows = 3, panelRows / 2
	function("sumFloatsByThreeAVX2", "(sums *float32, columns int, panel *float32, n int, x *float32, stride int)",
		"sumFloatsByThreeAVX2 is sumFloatsAVX2 for whole threes of columns. A tile of three",
		"columns by four rows needs fewer loads than multiply-adds, which bound it.")
	stored, column, stride := argument("sums"), argument("x"), argument("stride")
	asm.SHLQ(imm(2), stride)
	repeat("columns", argument("columns"), columns, func() {
		next := asm.GP64()
		asm.LEAQ(indexed(column, stride, 2), next)
		asm.ADDQ(stride, next)
		for first := 0; first < panelRows; first += rows {
			place := func(i int) memory { return at(stored, (i/rows*panelRows+first+i%rows)*vectorSize) }
			tile := vectors(columns*rows, func(i int) vector { return load(place(i)) })
			panel, x, ahead := argument("panel"), []integer{clone(column)}, []integer{clone(next)}
			repeat(fmt.Sprint("from_row_", first), argument("n"), lanes, func() {
				for c := first / rows; c < columns; c += 2 { // the two passes share the prefetching
					asm.PREFETCHT0(rowOf(ahead, stride, c))
				}
				outerProduct(tile, columns, rows,
					func(c int) vector { return load(rowOf(x, stride, c)) },
					func(r int) vector { return load(at(panel, (first+r)*panelRowSize)) })
				for _, pointer := range []integer{panel, x[0], ahead[0]} {
					advance(pointer, vectorSize)
				}
			})
			for i, sum := range tile {
				asm.VMOVUPS(sum, place(i))
			}
		}
		asm.MOVQ(next, column)
		advance(stored, columns*panelRows*vectorSize)
	})
	finish()
}

func widenBF16() {
	function("widenBF16AVX2", "(dst []float32, src []byte, ahead int)", "widenBF16AVX2 is widenBF16 for whole vectors.")
	dst, src, ahead := start("dst"), start("src"), argument("ahead")
	repeat("values", length("dst"), lanes, func() {
		asm.PREFETCHT0(indexed(src, ahead, 1))
		asm.VMOVUPS(loadBF16(at(src, 0)), at(dst, 0))
		advance(src, 2*lanes)
		advance(dst, vectorSize)
	})
	finish()
}

func streamBF16() {
	function("streamBF16AVX2", "(dst []float32, rows []byte, x []float32)",
		"streamBF16AVX2 multiplies len(dst) rows by x, eight at a time; both lengths are",
		"multiples of 8. It prefetches the next eight in order, and is bound by memory.")
	dst, next, stride := start("dst"), start("rows"), length("x")
	asm.ADDQ(stride, stride)
	repeat("panel", length("dst"), panelRows, func() {
		pointers, x := everyThird(clone(next), stride, panelRows), start("x")
		asm.LEAQ(indexed(next, stride, panelRows), next)
		ahead, sums := clone(next), vectors(panelRows, func(int) vector { return zero() })
		repeat("values", length("x"), lanes, func() {
			prefetchNext(ahead, 2*lanes*panelRows)
			values := load(at(x, 0))
			for r, sum := range sums {
				asm.VFMADD231PS(loadBF16(rowOf(pointers, stride, r)), values, sum)
			}
			for _, pointer := range pointers {
				advance(pointer, 2*lanes)
			}
			advance(x, vectorSize)
		})
		asm.VMOVUPS(totals(sums), at(dst, 0))
		advance(dst, vectorSize)
	})
	finish()
}

// everyThird returns pointers to every third of so many rows.
func everyThird(first, stride integer, rows int) []integer {
	pointers := []integer{first}
	for 3*len(pointers) < rows {
		next := asm.GP64()
		asm.LEAQ(indexed(pointers[len(pointers)-1], stride, 2), next)
		asm.ADDQ(stride, next)
		pointers = append(pointers, next)
	}
	return pointers
}

// rowOf addresses row r, given pointers to every third row.
func rowOf(pointers []integer, stride integer, r int) memory {
	if r%3 == 0 {
		return at(pointers[r/3], 0)
	}
	return indexed(pointers[r/3], stride, uint8(r%3))
}

// prefetchNext prefetches so many bytes and moves the pointer past them.
func prefetchNext(pointer integer, bytes int) {
	for line := 0; line < bytes; line += lineSize {
		asm.PREFETCHT0(at(pointer, line))
	}
	advance(pointer, bytes)
}

// totals returns a vector whose lane r is the total of sums[r].
func totals(sums []vector) vector {
	halves := vectors(2, func(h int) vector {
		s := sums[4*h:]
		return into2(asm.VHADDPS, into2(asm.VHADDPS, s[3], s[2]), into2(asm.VHADDPS, s[1], s[0]))
	})
	lower, upper := asm.YMM(), asm.YMM()
	asm.VPERM2F128(imm(0x20), halves[1], halves[0], lower)
	asm.VPERM2F128(imm(0x31), halves[1], halves[0], upper)
	return into(asm.VADDPS, upper, lower)
}

func fold() {
	function("foldAVX2", "(dst, sums *float32, columns int)", "foldAVX2 is fold.")
	dst := argument("dst")
	eachColumn(func(sums []vector) {
		asm.VMOVUPS(totals(sums), at(dst, 0))
		advance(dst, 4*resultStride)
		for _, sum := range sums {
			asm.VXORPS(sum, sum, sum)
		}
	})
}
