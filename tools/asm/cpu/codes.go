package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

// format is a grouped weight format, named by its bits. A group takes one
// vector of the base plane.
type format int

func (f format) groupSize() int {
	if f == 8 {
		return 32
	}
	return 64
}

// highSize returns the bytes that a group takes in the high plane.
func (f format) highSize() int {
	if f == 8 {
		return 0
	}
	return 8 * (int(f) - 4)
}

// A decoder emits the unpacking of one group to vectors of 16-bit codes.
type decoder func(base, high memory) []vector

// newDecoder loads the constants of a decoder. If inflate is set, the decoder
// may save instructions by returning the codes times the factor returned.
func (f format) newDecoder(inflate bool) (decode decoder, factor float32) {
	switch f {
	case 4:
		return decodeQ4, 1
	case 8:
		return decodeQ8, 1
	}
	split := f.newSplitter()
	widen, factor := signExtend, float32(1)
	if inflate {
		upper := load(pattern("upperByte", 0, 0xFF))
		widen = func(bytes vector) (vector, vector) {
			return into(asm.VPSLLW, imm(8), bytes), into2(asm.VPAND, upper, bytes)
		}
		factor = 256
	}
	return func(base, high memory) []vector {
		bytes, codes := split(base, high), make([]vector, 4)
		codes[0], codes[2] = widen(bytes[0])
		codes[1], codes[3] = widen(bytes[1])
		return codes
	}, factor
}

// newSplitter returns a decoder to two vectors of bytes, the even codes and the odd
// ones. They are signed, but for those of Q4, which are bare nibbles.
func (f format) newSplitter() decoder {
	nibble := load(pattern("nibble", 0x0F))
	var signedTops func(high memory) (even, odd vector)
	switch f {
	case 5:
		signedTops = topsQ5()
	case 6:
		signedTops = topsQ6(nibble)
	}
	return func(base, high memory) []vector {
		packed := load(base)
		bytes := []vector{into2(asm.VPAND, nibble, packed), into2(asm.VPAND, nibble, into(asm.VPSRLW, imm(4), packed))}
		if signedTops != nil {
			even, odd := signedTops(high)
			asm.VPOR(even, bytes[0], bytes[0])
			asm.VPOR(odd, bytes[1], bytes[1])
		}
		return bytes
	}
}

func decodeQ4(base, _ memory) []vector { return signedNibbles(load(base)) }

// signedNibbles moves each nibble of a word to the top, and back down with its sign.
func signedNibbles(packed vector) []vector {
	return vectors(4, func(j int) vector {
		top := packed
		if j < 3 {
			top = into(asm.VPSLLW, imm(12-4*j), packed)
		}
		return into(asm.VPSRAW, imm(12), top)
	})
}

func decodeQ8(base, _ memory) []vector {
	return vectors(2, func(j int) vector { return into(asm.VPMOVSXBW, base.Offset(16*j)) })
}

func signExtend(bytes vector) (low, high vector) {
	return into(asm.VPSRAW, imm(8), into(asm.VPSLLW, imm(8), bytes)), into(asm.VPSRAW, imm(8), bytes)
}

// topsQ5 returns an emitter of the upper nibbles of a group's even and odd
// codes as signed bytes: 0xF0 where the fifth bit is set.
func topsQ5() func(high memory) (even, odd vector) {
	owner := load(ownersQ5())
	evenBit, oddBit := pattern("evenBit", 1, 4, 16, 64), pattern("oddBit", 2, 8, 32, 128)
	// VPSIGNB keeps a fill where the bit is set, but negates it for bit 7.
	evenFill, oddFill := load(pattern("evenFill", 0xF0)), load(pattern("oddFill", 0xF0, 0xF0, 0xF0, 0x10))
	return func(high memory) (even, odd vector) {
		bits := into(asm.VPSHUFB, owner, into(asm.VPBROADCASTQ, high))
		even = into2(asm.VPSIGNB, into2(asm.VPAND, evenBit, bits), evenFill)
		return even, into2(asm.VPSIGNB, into2(asm.VPAND, oddBit, bits), oddFill)
	}
}

// ownersQ5 says for each byte of the base plane which byte has its codes' fifth bits.
func ownersQ5() memory {
	var owners [vectorSize]byte
	for i := range owners {
		owners[i] = byte(i / 4)
	}
	return pattern("highByteOfPair", owners[:]...)
}

func tablesQ6() (even, odd vector) {
	tops := [4]byte{0x00, 0x10, 0xE0, 0xF0}
	var odds [16]byte
	for i := range odds {
		odds[i] = tops[i/4]
	}
	return load(pattern("evenTops", tops[:]...)), load(pattern("oddTops", odds[:]...))
}

// topsQ6 is topsQ5 for two high bits. Each pair of codes has a nibble of them,
// which indexes a table.
func topsQ6(nibble vector) func(high memory) (even, odd vector) {
	evenTable, oddTable := tablesQ6()
	return func(high memory) (even, odd vector) {
		bits := into(asm.VPMOVZXBW, high)
		pairs := into2(asm.VPAND, nibble, into2(asm.VPOR, bits, into(asm.VPSLLW, imm(4), bits)))
		return into(asm.VPSHUFB, pairs, evenTable), into(asm.VPSHUFB, pairs, oddTable)
	}
}

func unpack(f format) {
	function(named("unpackQ%d", f), "(codes []int16, scales []float32, base, high, halves []byte, ahead int)",
		named("unpackQ%d", f)+" is an unpackFunc. It prefetches the small planes of a later row,",
		"and leaves the base plane to sumCodes.")
	codes := start("codes")
	base, high, halves, ahead := start("base"), start("high"), start("halves"), argument("ahead")
	highAhead := f.prefetchScales(halves, ahead)
	widenScales(halves, "scales")
	decode, _ := f.newDecoder(false)
	repeat("group", length("scales"), 1, func() {
		for j, v := range decode(at(base, 0), at(high, 0)) {
			asm.VMOVUPS(v, at(codes, j*vectorSize))
		}
		if f.highSize() > 0 {
			asm.PREFETCHT0(indexed(high, highAhead, 1))
			advance(high, f.highSize())
		}
		advance(base, vectorSize)
		advance(codes, 2*f.groupSize())
	})
	finish()
}

// prefetchScales fetches the scales that lie as far ahead as the given distance in the
// base plane, and returns that distance in the high plane.
func (f format) prefetchScales(halves, ahead integer) integer {
	highAhead, halvesAhead := clone(ahead), clone(ahead)
	asm.SHRQ(imm(4), halvesAhead)
	asm.PREFETCHT0(indexed(halves, halvesAhead, 1))
	if f.highSize() > 0 {
		asm.SHRQ(imm(7-int(f)), highAhead)
	}
	return highAhead
}

// widenScales fills the slice dst from FP16 words, and moves halves past them.
func widenScales(halves integer, dst string) {
	out := start(dst)
	eachScale(halves, length(dst), []integer{out}, func(scales operand.Op, _, store func(...operand.Op)) { store(scales, at(out, 0)) })
}

// eachScale widens count FP16 words, a vector at a time and then one by one. It gives
// body the instructions that suit, and moves halves and the pointers to floats on.
func eachScale(halves, count integer, pointers []integer, body func(scales operand.Op, multiply, store func(...operand.Op))) {
	step := func(n int) {
		advance(halves, 2*n)
		for _, pointer := range pointers {
			advance(pointer, 4*n)
		}
	}
	repeat("scales", count, lanes, func() {
		body(into(asm.VCVTPH2PS, at(halves, 0)), asm.VMULPS, asm.VMOVUPS)
		step(lanes)
	})
	repeat("scale", count, 1, func() {
		scale := asm.XMM()
		asm.VPBROADCASTW(at(halves, 0), scale) // reads no further than the word
		asm.VCVTPH2PS(scale, scale)
		body(scale, asm.VMULSS, asm.VMOVSS)
		step(1)
	})
}

func quantize(size int) {
	function(named("quantize%d", size), "(codes []int16, scales, x []float32)",
		named("quantize%d", size)+" gives the same codes and scales as form.quantize.")
	codes, scales, groups, x := start("codes"), start("scales"), length("scales"), start("x")
	scaleGroup := newScaler(size, "largestCode", math.MaxInt16)
	repeat("group", groups, 1, func() {
		round := scaleGroup(x, at(scales, 0))
		order := naturalOrder
		if size == 64 {
			order = nibbleOrder
		}
		for j, v := range order(x, round) {
			asm.VMOVUPS(v, at(codes, j*vectorSize))
		}
		advance(x, 4*size)
		advance(codes, 2*size)
		advance(scales, 4)
	})
	finish()
}

// newScaler returns an emitter that stores the scale of a group at x, and returns
// one that rounds the group's values to their codes.
func newScaler(size int, name string, largestCode float32) func(x integer, scale memory) func(vector) vector {
	magnitude, largest := words("magnitude", math.MaxInt32), load(floats(name, largestCode))
	return func(x integer, scale memory) func(vector) vector {
		// Compared as integers, NaN is the largest of all.
		peak := into2(asm.VPAND, magnitude, load(at(x, 0)))
		for i := 1; i < size/lanes; i++ {
			asm.VPMAXUD(into2(asm.VPAND, magnitude, load(at(x, i*vectorSize))), peak, peak)
		}
		reduce(asm.VPMAXUD, peak)
		asm.VMOVSS(into(asm.VDIVPS, largest, peak).AsX(), scale)
		inverse := into(asm.VDIVPS, into(asm.VMAXPS, floats("smallestPeak", 1e-30), peak), largest)
		return func(v vector) vector { return into(asm.VCVTPS2DQ, into(asm.VMULPS, inverse, v)) }
	}
}

// naturalOrder rounds 32 values to 16-bit integers.
func naturalOrder(x integer, round func(vector) vector) []vector {
	return vectors(2, func(j int) vector {
		first, second := round(load(at(x, 2*j*vectorSize))), round(load(at(x, (2*j+1)*vectorSize)))
		return into(asm.VPERMQ, imm(0xD8), into(asm.VPACKSSDW, second, first))
	})
}

// nibbleOrder rounds 64 values, and puts value 4i+j in word i of vector j. Each
// half of the vectors transposes one half of the values.
func nibbleOrder(x integer, round func(vector) vector) []vector {
	four := func(i int) vector {
		v := asm.YMM()
		asm.VMOVUPS(at(x, 16*i), v.AsX())
		asm.VINSERTF128(imm(1), at(x, 16*(i+8)), v, v)
		return round(v)
	}
	interleave := pattern("interleave", 0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15)
	return transposeHalves(vectors(4, func(i int) vector {
		return into(asm.VPSHUFB, interleave, into(asm.VPACKSSDW, four(2*i+1), four(2*i)))
	}))
}

// transposeHalves transposes the 4 x 4 lanes in each half of four vectors.
func transposeHalves(p []vector) []vector {
	low01, high01 := into(asm.VPUNPCKLDQ, p[1], p[0]), into(asm.VPUNPCKHDQ, p[1], p[0])
	low23, high23 := into(asm.VPUNPCKLDQ, p[3], p[2]), into(asm.VPUNPCKHDQ, p[3], p[2])
	return []vector{
		into(asm.VPUNPCKLQDQ, low23, low01), into(asm.VPUNPCKHQDQ, low23, low01),
		into(asm.VPUNPCKLQDQ, high23, high01), into(asm.VPUNPCKHQDQ, high23, high01),
	}
}
