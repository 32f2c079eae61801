package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// Packing works within 128-bit halves; this permutation restores the order.
const inOrder = operand.U8(0b11_01_10_00)

// A rounder holds the registers that live through the loop over groups.
type rounder struct {
	format
	scale, inverse, bias                  reg.VecVirtual
	squaredError, squaredValues, maxError reg.VecVirtual
}

func (k kernel) encodeGroups() {
	asm.Comment("Codes and loss.")
	src, base, scales := pointer("src"), pointer("base"), pointer("scales")
	var high operand.Mem
	if k.bits == 5 || k.bits == 6 {
		high = pointer("high")
	}
	r := rounder{k.format, asm.YMM(), asm.YMM(), load(splatFloat(roundingBias)), zero(), zero(), zero()}
	k.eachGroup("codes", 1, func(g reg.Register) {
		word := asm.GP16()
		asm.MOVW(k.words.Idx(g, 2), word)
		asm.MOVW(word, scales.Idx(g, 2))
		asm.VBROADCASTSS(k.scales.Idx(g, 4), r.scale)
		asm.VBROADCASTSS(k.inverse.Idx(g, 4), r.inverse)
		if first := r.codeBytes(src); k.bits == 8 {
			asm.VMOVDQU(first, base)
		} else {
			halves := [2]reg.VecVirtual{first, r.codeBytes(src.Offset(2 * vectorBytes))}
			k.storeHighBits(halves, high)
			storeNibbles(halves, base)
		}
		advance(src, 2*k.group)
		advance(base, vectorBytes)
	})
	sums := pointer("sums")
	for i, v := range []reg.VecVirtual{r.squaredError, r.squaredValues, r.maxError} {
		asm.VMOVDQU(v, sums.Offset(i*vectorBytes))
	}
}

// codeBytes returns the codes of 32 values, one in each byte.
func (r rounder) codeBytes(src operand.Mem) reg.VecVirtual {
	first, second := r.codeWords(src), r.codeWords(src.Offset(vectorBytes))
	asm.VPACKSSWB(second, first, first)
	asm.VPERMQ(inOrder, first, first)
	return first
}

// codeWords returns the codes of 16 values, one in each word. A shift widens
// the even values to float32 and a mask the odd ones, so no lane is crossed.
func (r rounder) codeWords(src operand.Mem) reg.VecVirtual {
	even, odd := asm.YMM(), load(src)
	asm.VPSLLD(operand.U8(16), odd, even)
	asm.VPAND(splat(0xFFFF0000), odd, odd)
	evenCode, evenError := r.round(even)
	oddCode, oddError := r.round(odd)
	addSquares(r.squaredValues, even, odd)
	addSquares(r.squaredError, evenError, oddError)
	asm.VPSLLD(operand.U8(16), oddCode, oddCode)
	asm.VPBLENDW(operand.U8(0b10101010), oddCode, evenCode, evenCode)
	return evenCode
}

// round returns roundingBias+code, whose low word is the code, and |x - code*scale|.
func (r rounder) round(x reg.VecVirtual) (biased, difference reg.VecVirtual) {
	biased, difference = asm.YMM(), asm.YMM()
	asm.VMULPS(r.inverse, x, biased)
	asm.VADDPS(r.bias, biased, biased)
	asm.VPMAXSD(splatFloat(roundingBias+r.low), biased, biased)
	asm.VPMINSD(splatFloat(roundingBias+r.high), biased, biased)
	asm.VSUBPS(r.bias, biased, difference)
	asm.VMULPS(r.scale, difference, difference)
	asm.VSUBPS(difference, x, difference)
	asm.VPAND(splat(0x7FFFFFFF), difference, difference)
	asm.VPMAXSD(difference, r.maxError, r.maxError)
	return biased, difference
}

// addSquares overwrites x and y.
func addSquares(sum, x, y reg.VecVirtual) {
	asm.VMULPS(x, x, x)
	asm.VMULPS(y, y, y)
	asm.VADDPS(y, x, x)
	asm.VADDPS(x, sum, sum)
}

// storeNibbles overwrites codes.
func storeNibbles(codes [2]reg.VecVirtual, base operand.Mem) {
	for _, v := range codes {
		asm.VPAND(splat(0x0F0F0F0F), v, v)
		asm.VPMADDUBSW(splat(0x10011001), v, v) // even + 16*odd
	}
	asm.VPACKUSWB(codes[1], codes[0], codes[0])
	asm.VPERMQ(inOrder, codes[0], codes[0])
	asm.VMOVDQU(codes[0], base)
}

func (f format) storeHighBits(codes [2]reg.VecVirtual, high operand.Mem) {
	bits := [2]reg.VecVirtual{asm.YMM(), asm.YMM()}
	switch f.bits {
	case 5:
		for i, v := range codes { // bit 4 of a Q5 code equals the sign of its byte
			mask := asm.GP32()
			asm.VPMOVMSKB(v, mask)
			asm.MOVL(mask, high.Offset(4*i))
		}
		advance(high, 8)
	case 6:
		for i, v := range bits { // four codes to a byte, in each lane
			asm.VPAND(splat(0x30303030), codes[i], v)
			asm.VPMADDUBSW(splat(0x04010401), v, v)
			asm.VPMADDWD(splat(0x00100001), v, v)
			asm.VPSRLD(operand.U8(4), v, v)
		}
		asm.VPACKUSDW(bits[1], bits[0], bits[0])
		asm.VPERMQ(inOrder, bits[0], bits[0])
		asm.VEXTRACTI128(operand.U8(1), bits[0], bits[1].AsX())
		asm.VPACKUSWB(bits[1].AsX(), bits[0].AsX(), bits[0].AsX())
		asm.VMOVDQU(bits[0].AsX(), high)
		advance(high, 16)
	}
}
