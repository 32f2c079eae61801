package main

import (
	"encoding/binary"
	"math"
)

// smallFloatKernels widen the small floating-point formats.
func smallFloatKernels() {
	function("widenFP16AVX2", "(dst []float32, src []byte)", "widenFP16AVX2 is widenFP16.")
	widenScales(start("src"), "dst")
	finish()
	widenFP8()
	widenNVFP4()
}

// loadE4M3 widens a vector's worth of codes, divided by 256: it moves their bits to
// where FP16 has them.
func loadE4M3(from memory) vector {
	half := target.newHalf()
	asm.VPMOVSXBW(from, half)
	asm.VPSLLW(imm(7), half, half)
	asm.VPAND(pattern("halfOfE4M3", 0x80, 0xBF), half, half)
	return into(asm.VCVTPH2PS, half)
}

func widenFP8() {
	function("widenFP8AVX2", "(dst []float32, src []byte, scale float32, ahead int)",
		"widenFP8AVX2 sets the whole vectors of dst to E4M3 codes times scale / 256.")
	dst, src, scale, ahead := start("dst"), start("src"), spread("scale"), argument("ahead")
	repeat("values", length("dst"), lanes, func() {
		asm.PREFETCHT0(indexed(src, ahead, 1))
		asm.VMOVUPS(into(asm.VMULPS, scale, loadE4M3(at(src, 0))), at(dst, 0))
		advance(src, lanes)
		advance(dst, vectorSize)
	})
	finish()
}

// perLane returns a vector in memory with f(i) in lane i.
func perLane(name string, f func(i int) uint32) memory {
	var bytes []byte
	for i := range lanes {
		bytes = binary.LittleEndian.AppendUint32(bytes, f(i))
	}
	return pattern(name, bytes...)
}

func widenNVFP4() {
	const tileGroups, tileBytes = 4, 512
	function("widenNVFP4AVX2", "(dst []float32, src []byte, scales *byte, e4m3 *[256]float32, divisor float32, ahead int)",
		"widenNVFP4AVX2 decodes a multiple of 64 values of a row, given its first scale and the",
		"values of all scales. Each group's eight magnitudes make a table that its codes index.")
	dst, src, scales, e4m3, ahead := start("dst"), start("src"), argument("scales"), argument("e4m3"), argument("ahead")
	magnitudes := load(perLane("e2m1", func(i int) uint32 { return math.Float32bits([]float32{0, 0.5, 1, 1.5, 2, 3, 4, 6}[i]) }))
	down, up := load(perLane("nibbleDown", func(i int) uint32 { return uint32(4 * i) })), load(perLane("nibbleUp", func(i int) uint32 { return uint32(28 - 4*i) }))
	divisor, sign := spread("divisor"), load(words("signBit", 1<<31))
	repeat("tile", length("dst"), 16*tileGroups, func() {
		asm.PREFETCHT0(indexed(src, ahead, 1))
		for g := range tileGroups {
			word := asm.GP64()
			asm.MOVBQZX(at(scales, g), word)
			table := into(asm.VDIVPS, divisor, into(asm.VMULPS, magnitudes, into(asm.VBROADCASTSS, indexed(e4m3, word, 4))))
			for i := 2 * g; i < 2*g+2; i++ {
				codes := into(asm.VPBROADCASTD, at(src, 4*i))
				values := into(asm.VPERMPS, table, into(asm.VPSRLVD, down, codes))
				asm.VMOVUPS(into2(asm.VPOR, values, into2(asm.VPAND, sign, into(asm.VPSLLVD, up, codes))), at(dst, i*vectorSize))
			}
		}
		advance(scales, tileBytes)
		advance(src, 8*tileGroups)
		advance(dst, 2*tileGroups*vectorSize)
	})
	finish()
}
