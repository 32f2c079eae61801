package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// pairKernels are the products in AVX-512. Each half of a vector does what an AVX2
// kernel does, for one of two rows or one of two columns, so the bits are the same.
func pairKernels() {
	for _, f := range []format{4, 5, 6, 8} {
		for columns := 1; columns <= streamColumns; columns++ {
			streamPairs(f, columns)
		}
	}
	sumCodePairs(64)
	sumCodePairs(32)
	sumFloatPairs()
}

// pair loads the two halves of a vector.
func pair(lower, upper memory) vector {
	v := asm.ZMM()
	asm.VMOVUPS(lower, v.AsY())
	asm.VINSERTI64X4(imm(1), upper, v, v)
	return v
}

// twice loads the same into both halves.
func twice(from memory) vector { return into(asm.VBROADCASTI64X4, from) }

func storePair(v vector, lower, upper memory) {
	asm.VMOVUPS(v.AsY(), lower)
	asm.VEXTRACTI64X4(imm(1), v, upper)
}

// newMask returns a mask register that has the given bits.
func newMask(bits uint32) reg.OpmaskVirtual {
	mask, value := asm.K(), asm.GP32()
	asm.MOVL(operand.U32(bits), value)
	asm.KMOVD(value, mask)
	return mask
}

// A spreader fills each half of a vector with an element from memory.
type spreader func(lower, upper memory) vector

func newSpreader(broadcast func(...operand.Op), perHalf int) spreader {
	upperHalf := newMask((1<<perHalf - 1) << perHalf)
	return func(lower, upper memory) vector {
		v := into(broadcast, lower)
		broadcast(upper, upperHalf, v)
		return v
	}
}

// dotPairs is dotCodes for vectors in registers.
func dotPairs(a, b []vector) vector {
	sum := into(asm.VPMADDWD, a[0], b[0])
	for j := 1; j < len(a); j++ {
		asm.VPDPWSSD(a[j], b[j], sum)
	}
	return into(asm.VCVTDQ2PS, sum)
}

// twoRows is a place in a plane, and the same place in the next row.
type twoRows [2]memory

func (p twoRows) offset(n int) twoRows { return twoRows{p[0].Offset(n), p[1].Offset(n)} }

// quarters loads 16 bytes of each row.
func (p twoRows) quarters() vector {
	v := asm.YMM()
	asm.VMOVUPS(p[0], v.AsX())
	asm.VINSERTI32X4(imm(1), p[1], v, v)
	return v
}

// newPairDecoder is newDecoder, with inflation, for a group of two rows.
func (f format) newPairDecoder() (decode func(base, high twoRows) []vector, factor float32) {
	switch f {
	case 4:
		return func(base, _ twoRows) []vector { return signedNibbles(pair(base[0], base[1])) }, 1
	case 8:
		return func(base, _ twoRows) []vector {
			return vectors(2, func(j int) vector { return into(asm.VPMOVSXBW, base.offset(16*j).quarters()) })
		}, 1
	}
	nibble, upperByte := load(pattern("nibble", 0x0F)), load(pattern("upperByte", 0, 0xFF))
	addTops := addTopsQ5
	if f == 6 {
		addTops = addTopsQ6
	}
	sign := addTops(nibble)
	return func(base, high twoRows) []vector {
		packed := pair(base[0], base[1])
		even, odd := into(asm.VPANDD, nibble, packed), into(asm.VPANDD, nibble, into(asm.VPSRLW, imm(4), packed))
		sign(even, odd, high)
		return []vector{
			into(asm.VPSLLW, imm(8), even), into(asm.VPSLLW, imm(8), odd),
			into(asm.VPANDD, upperByte, even), into(asm.VPANDD, upperByte, odd),
		}
	}, 256
}

// addTopsQ5 returns an emitter that completes nibbles to signed bytes: it takes
// 16 from those whose fifth bit is set.
func addTopsQ5(vector) func(even, odd vector, high twoRows) {
	owner, sixteen := load(ownersQ5()), load(pattern("sixteen", 16))
	bitsOf := []vector{load(pattern("evenBit", 1, 4, 16, 64)), load(pattern("oddBit", 2, 8, 32, 128))}
	spread := newSpreader(asm.VPBROADCASTQ, lanes/2)
	return func(even, odd vector, high twoRows) {
		bits := into(asm.VPSHUFB, owner, spread(high[0], high[1]))
		for i, codes := range []vector{even, odd} {
			negative := asm.K()
			asm.VPTESTMB(bitsOf[i], bits, negative)
			asm.VPSUBB(sixteen, codes, negative, codes)
		}
	}
}

// addTopsQ6 is addTopsQ5 by the tables of topsQ6.
func addTopsQ6(nibble vector) func(even, odd vector, high twoRows) {
	const eitherAndThird = 0xA8 // the truth table of (a | b) & c
	evenTable, oddTable := tablesQ6()
	return func(even, odd vector, high twoRows) {
		bits := into(asm.VPMOVZXBW, high.quarters())
		asm.VPTERNLOGD(imm(eitherAndThird), nibble, into(asm.VPSLLW, imm(4), bits), bits)
		asm.VPORD(into(asm.VPSHUFB, bits, evenTable), even, even)
		asm.VPORD(into(asm.VPSHUFB, bits, oddTable), odd, odd)
	}
}

func streamPairs(f format, columns int) {
	name := named("streamQ%dBy%d", f, columns)
	function(name, "(dst []float32, base, high, halves []byte, x []int16, xScales, scratch []float32)",
		name+" is a streamFunc for an even number of rows. It reads two at a time,",
		"and prefetches later ones in the order in which they are stored.")
	decode, factor := f.newPairDecoder()
	spread := newSpreader(asm.VBROADCASTSS, lanes)
	// There are too few registers for what only changes with the row.
	dst, rows, halves := local(start("dst")), local(length("dst")), local(start("halves"))
	unroll, stride, scaleStride := 128/f.groupSize(), length("x"), length("xScales")
	asm.SHLQ(imm(1), stride)
	asm.SHLQ(imm(2), scaleStride)
	base, high := newRowPair("base", vectorSize, scaleStride), newRowPair("high", f.highSize(), scaleStride)
	repeat("rows", rows, 2, func() {
		multiplyScalePairs(halves, scaleStride, columns)
		sums := vectors(columns, func(int) vector { return zero() })
		x, scales := everyThird(start("x"), stride, columns), start("scratch")
		repeat("groups", length("xScales"), unroll, func() {
			for g := range unroll {
				codes := decode(base.group(g), high.group(g))
				for c, sum := range sums {
					group := rowOf(x, stride, c).Offset(2 * g * f.groupSize())
					dot := dotPairs(codes, vectors(len(codes), func(j int) vector { return twice(group.Offset(j * vectorSize)) }))
					scale := scaleOfPair(scales, scaleStride, c).offset(4 * g)
					asm.VFMADD231PS(spread(scale[0], scale[1]), dot, sum)
				}
			}
			base.pass(unroll)
			high.pass(unroll)
			for _, pointer := range x {
				advance(pointer, 2*128)
			}
			advance(scales, 4*unroll)
		})
		base.skipSecond()
		high.skipSecond()
		storeTotals(dst, sums, factor)
	})
	finish()
}

// A rowPair walks along two rows of a plane, which may be absent.
type rowPair struct {
	first, ahead integer
	groupSize    int
	scaleStride  integer // four bytes for each group of a row
}

func newRowPair(plane string, groupSize int, scaleStride integer) rowPair {
	p := rowPair{groupSize: groupSize, scaleStride: scaleStride}
	if groupSize > 0 {
		p.first, p.ahead = start(plane), asm.GP64()
		asm.LEAQ(p.group(streamAhead / vectorSize)[1], p.ahead)
	}
	return p
}

func (p rowPair) group(g int) twoRows {
	return twoRows{at(p.first, 0), indexed(p.first, p.scaleStride, uint8(p.groupSize/4))}.offset(g * p.groupSize)
}

func (p rowPair) pass(groups int) {
	if p.groupSize > 0 {
		prefetchNext(p.ahead, 2*groups*p.groupSize)
		advance(p.first, groups*p.groupSize)
	}
}

func (p rowPair) skipSecond() {
	if p.groupSize > 0 {
		asm.LEAQ(p.group(0)[1], p.first)
	}
}

// scaleOfPair addresses the scratch, which is [columns, 2, groups].
func scaleOfPair(scratch, stride integer, c int) twoRows {
	if c > 0 {
		column := asm.GP64()
		asm.LEAQ(indexed(scratch, stride, uint8(2*min(c, 2))), column)
		if c == 3 {
			asm.LEAQ(indexed(column, stride, 2), column)
		}
		scratch = column
	}
	return twoRows{at(scratch, 0), indexed(scratch, stride, 1)}
}

// multiplyScalePairs is multiplyScales for two rows. A mask cuts the last vector short.
func multiplyScalePairs(stored memory, stride integer, columns int) {
	halves, out, by, left, present := asm.GP64(), start("scratch"), start("xScales"), length("xScales"), asm.K()
	asm.MOVQ(stored, halves)
	asm.ADDQ(stride, stored)
	asm.Label("scales")
	bits := asm.GP64()
	asm.MOVQ(operand.U32(target.lanes), bits)
	asm.CMPQ(left, bits)
	asm.CMOVQLT(left, bits)
	asm.BZHIQ(bits, words("all", 1<<32-1), bits)
	asm.KMOVW(bits.As32(), present)
	second := length("xScales")
	rows := vectors(2, func(r int) vector {
		from := []memory{at(halves, 0), indexed(halves, second, 2)}[r]
		asm.PREFETCHT0(from.Offset(streamAhead / 2))
		row := asm.ZMM()
		asm.VCVTPH2PS_Z(from, present, row)
		return row
	})
	column := clone(by)
	for c := range columns {
		factors := asm.ZMM()
		asm.VMOVUPS_Z(at(column, 0), present, factors)
		for r, place := range scaleOfPair(out, stride, c) {
			asm.VMOVUPS(into(asm.VMULPS, rows[r], factors), present, place)
		}
		asm.ADDQ(stride, column)
	}
	advance(halves, 2*target.lanes)
	advance(out, 4*target.lanes)
	advance(by, 4*target.lanes)
	asm.SUBQ(imm(target.lanes), left)
	asm.JG(operand.LabelRef("scales"))
}

// storeTotals writes two rows of each column, and moves dst past them.
func storeTotals(dst memory, sums []vector, factor float32) {
	out := asm.GP64()
	asm.MOVQ(dst, out)
	asm.ADDQ(imm(8), dst)
	for c, sum := range sums {
		asm.VADDPS(into(asm.VPSHUFD, imm(0xB1), sum), sum, sum)
		asm.VADDPS(into(asm.VPSHUFD, imm(0x4E), sum), sum, sum)
		asm.VADDPS(into(asm.VSHUFF32X4, imm(0xB1), sum, sum), sum, sum)
		if factor != 1 {
			asm.VMULPS(floats("deflate", 1/factor), sum, sum)
		}
		upper := asm.XMM()
		asm.VEXTRACTF32X4(imm(2), sum, upper)
		asm.VMOVSS(sum.AsX(), at(out, 4*c*resultStride))
		asm.VMOVSS(upper, at(out, 4*c*resultStride+4))
	}
}

// eachTile emits body once for the partial sums of each n pairs of columns,
// held in registers as [pairs, panelRows].
func eachTile(n int, body func(tile []vector)) {
	stored := argument("sums")
	place := func(i, half int) memory {
		return at(stored, ((2*(i/panelRows)+half)*panelRows+i%panelRows)*vectorSize)
	}
	repeat("columns", argument("columns"), 2*n, func() {
		tile := vectors(n*panelRows, func(i int) vector { return pair(place(i, 0), place(i, 1)) })
		body(tile)
		for i, sum := range tile {
			storePair(sum, place(i, 0), place(i, 1))
		}
		advance(stored, 2*n*panelRows*vectorSize)
	})
	finish()
}

func sumCodePairs(size int) {
	name := named("sumCodes%d", size)
	function(name, "(sums *float32, columns int, codes *int16, scales *float32, groups int, x *int16, xScales *float32, stride int, next *byte, step int)",
		name+fmt.Sprintf(" is sumCodes%dAVX2 for whole pairs of columns.", size))
	next, step, spread := argument("next"), argument("step"), newSpreader(asm.VBROADCASTSS, lanes)
	column, columnScales, stride := argument("x"), argument("xScales"), argument("stride")
	scaleStride := clone(stride)
	asm.SHRQ(imm(4+size/32), scaleStride)
	eachTile(1, func(sums []vector) {
		codes, scales, x, xScales := argument("codes"), argument("scales"), clone(column), clone(columnScales)
		asm.LEAQ(indexed(column, stride, 4), column)
		asm.LEAQ(indexed(columnScales, scaleStride, 8), columnScales)
		ahead := clone(column)
		repeat("group", argument("groups"), 1, func() {
			for line := 0; line < 2*size; line += lineSize {
				asm.PREFETCHT0(at(ahead, line))
				asm.PREFETCHT0(indexed(ahead, stride, 2).Offset(line))
			}
			for range 2 {
				asm.PREFETCHT1(at(next, 0))
				asm.ADDQ(step, next)
			}
			group := vectors(size/16, func(j int) vector {
				return pair(at(x, j*vectorSize), indexed(x, stride, 2).Offset(j*vectorSize))
			})
			xScale := spread(at(xScales, 0), indexed(xScales, scaleStride, 4))
			for r, sum := range sums {
				dot := dotPairs(group, vectors(len(group), func(j int) vector { return twice(at(codes, r*panelRowSize+j*vectorSize)) }))
				asm.VFMADD231PS(into(asm.VMULPS, xScale, into(asm.VBROADCASTSS, at(scales, 4*r*panelScales))), dot, sum)
			}
			for _, pointer := range []integer{codes, x, ahead} {
				advance(pointer, 2*size)
			}
			advance(scales, 4)
			advance(xScales, 4)
		})
	})
}

func sumFloatPairs() {
	const pairs = 3
	function("sumFloatsBySixAVX512", "(sums *float32, columns int, panel *float32, n int, x *float32, stride int)",
		"sumFloatsBySixAVX512 is sumFloatsAVX2 for whole sixes of columns. It is bound by",
		"multiply-adds.")
	column, stride := argument("x"), argument("stride")
	asm.SHLQ(imm(2), stride)
	eachTile(pairs, func(tile []vector) {
		panel, x := argument("panel"), everyThird(clone(column), stride, 2*pairs)
		asm.LEAQ(indexed(column, stride, 4), column)
		asm.LEAQ(indexed(column, stride, 2), column)
		ahead := everyThird(clone(column), stride, 2*pairs)
		repeat("values", argument("n"), lanes, func() {
			for c := range 2 * pairs {
				asm.PREFETCHT0(rowOf(ahead, stride, c))
			}
			outerProduct(tile, pairs, panelRows,
				func(p int) vector { return pair(rowOf(x, stride, 2*p), rowOf(x, stride, 2*p+1)) },
				func(r int) vector { return twice(at(panel, r*panelRowSize)) })
			for _, pointer := range []integer{panel, x[0], x[1], ahead[0], ahead[1]} {
				advance(pointer, vectorSize)
			}
		})
	})
}
