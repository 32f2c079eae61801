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
	clamp                                        bool
	scale, inverse                               reg.VecVirtual
	squaredError, squaredValues, maxSquaredError reg.VecVirtual
}

// encodeGroups emits the last loop, with or without the clamping of codes, and returns.
func (k kernel) encodeGroups(label string, clamp bool) {
	src, base, scales := pointer("src"), pointer("base"), pointer("scales")
	var high operand.Mem
	if k.bits == 5 || k.bits == 6 {
		high = pointer("high")
	}
	r := rounder{k.format, clamp, asm.YMM(), asm.YMM(), zero(), zero(), zero()}
	k.eachGroup(label, 1, func(g reg.Register) {
		word := asm.GP32()
		asm.MOVWLZX(k.words.Idx(g, 2), word)
		asm.MOVW(word.As16(), scales.Idx(g, 2))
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
	for i, v := range []reg.VecVirtual{r.squaredError, r.squaredValues, r.maxSquaredError} {
		asm.VMOVDQU(v, sums.Offset(i*vectorBytes))
	}
	asm.JMP(operand.LabelRef("done"))
}

// A quad is 32 values as float32: the even and the odd ones of the first 16,
// then of the rest.
type quad [4]reg.VecVirtual

func newQuad() quad { return quad{asm.YMM(), asm.YMM(), asm.YMM(), asm.YMM()} }

// each emits one step for all four vectors. Independent instructions that stand
// side by side keep the processor busy through these long chains.
func each(step func(i int)) {
	for i := range len(quad{}) {
		step(i)
	}
}

// codeBytes returns the codes of 32 values, one in each byte, and adds their loss.
func (r rounder) codeBytes(src operand.Mem) reg.VecVirtual {
	x, y, bias := widen(src), newQuad(), splatFloat(roundingBias)
	each(func(i int) { asm.VMULPS(r.inverse, x[i], y[i]) })
	each(func(i int) { asm.VADDPS(bias, y[i], y[i]) }) // the low word is now the code
	if r.clamp {
		each(func(i int) { asm.VPMAXSD(splatFloat(roundingBias+r.low), y[i], y[i]) })
		each(func(i int) { asm.VPMINSD(splatFloat(roundingBias+r.high), y[i], y[i]) })
	}
	codes := narrow(y)
	each(func(i int) { asm.VSUBPS(bias, y[i], y[i]) })
	each(func(i int) { asm.VMULPS(r.scale, y[i], y[i]) })
	each(func(i int) { asm.VSUBPS(y[i], x[i], y[i]) })
	each(func(i int) { asm.VMULPS(x[i], x[i], x[i]) })
	addUp(x, r.squaredValues)
	each(func(i int) { asm.VMULPS(y[i], y[i], y[i]) })
	each(func(i int) { asm.VPMAXSD(y[i], r.maxSquaredError, r.maxSquaredError) })
	addUp(y, r.squaredError)
	return codes
}

// widen uses a shift for the even values and a mask for the odd, so no lane is crossed.
func widen(src operand.Mem) (x quad) {
	for i := 0; i < len(x); i += 2 {
		x[i], x[i+1] = asm.YMM(), load(src.Offset(i/2*vectorBytes))
		asm.VPSLLD(operand.U8(16), x[i+1], x[i])
		asm.VPAND(splat(0xFFFF0000), x[i+1], x[i+1])
	}
	return x
}

// narrow returns the low words of q as bytes, in the order of the source.
func narrow(q quad) reg.VecVirtual {
	words := [2]reg.VecVirtual{asm.YMM(), asm.YMM()}
	for i, w := range words {
		asm.VPSLLD(operand.U8(16), q[2*i+1], w)
		asm.VPBLENDW(operand.U8(0b10101010), w, q[2*i], w)
	}
	asm.VPACKSSWB(words[1], words[0], words[0])
	asm.VPERMQ(inOrder, words[0], words[0])
	return words[0]
}

// addUp adds (q0 + q1) + (q2 + q3) to sum, and overwrites q.
func addUp(q quad, sum reg.VecVirtual) {
	asm.VADDPS(q[1], q[0], q[0])
	asm.VADDPS(q[3], q[2], q[2])
	asm.VADDPS(q[2], q[0], q[0])
	asm.VADDPS(q[0], sum, sum)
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
