package main

import (
	"log"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The layout of quant.trial: three arrays of candidates, then two vectors.
const (
	candidateVectors = 3
	factorsAt        = 0
	scalesAt         = candidateVectors * vectorBytes
	errorsAt         = 2 * candidateVectors * vectorBytes
	lowAt            = 3 * candidateVectors * vectorBytes
	highAt           = lowAt + vectorBytes
)

const (
	nearestEven = operand.U8(0)
	largestFP16 = 65504
)

func generateSearch() {
	asm.TEXT("tryScales", 0, "func(trial, values, weights *float32, n int, usual float32)")
	asm.Pragma("noescape")
	asm.Doc(
		"tryScales fills the scales and errors of a trial for n values, a multiple of 8.",
		"Each lane holds a candidate, so that no sum crosses lanes.",
		"",
		"Bound by arithmetic: 24 vector operations for each value.",
		"Twin: trial.run; TestSearchAssemblyMatchesGo compares them.",
	)
	trial, values, weights := pointer("trial"), pointer("values"), pointer("weights")
	n, i := asm.Load(asm.Param("n"), asm.GP64()), asm.GP64()
	inverse := candidates(trial, snugScale(trial, values, n))
	sums := [candidateVectors]reg.VecVirtual{zero(), zero(), zero()}
	low, high := load(trial.Offset(lowAt)), load(trial.Offset(highAt))
	asm.XORQ(i, i)
	asm.Label("value")
	x, weight := asm.YMM(), asm.YMM()
	asm.VBROADCASTSS(values.Idx(i, 4), x)
	asm.VBROADCASTSS(weights.Idx(i, 4), weight)
	for v, sum := range sums {
		y, code := asm.YMM(), asm.YMM()
		asm.VMULPS(inverse[v], x, y)
		asm.VMAXPS(low, y, code)
		asm.VMINPS(high, code, code)
		asm.VROUNDPS(nearestEven, code, code)
		asm.VSUBPS(code, y, y)
		asm.VMULPS(y, y, y)
		asm.VMULPS(weight, y, y)
		asm.VADDPS(y, sum, sum)
	}
	asm.INCQ(i)
	asm.CMPQ(i, n)
	asm.JL(operand.LabelRef("value"))
	for v, sum := range sums {
		scale := load(trial.Offset(scalesAt + v*vectorBytes))
		asm.VMULPS(scale, scale, scale)
		asm.VMULPS(scale, sum, sum)
		asm.VMOVUPS(sum, trial.Offset(errorsAt+v*vectorBytes))
	}
	asm.VZEROUPPER()
	asm.RET()
}

// snugScale returns, in every lane, the least scale that clips no value.
func snugScale(trial, values operand.Mem, n reg.Register) reg.VecVirtual {
	least, most, i := zero(), zero(), asm.GP64()
	asm.XORQ(i, i)
	asm.Label("extremes")
	asm.VMINPS(values.Idx(i, 4), least, least)
	asm.VMAXPS(values.Idx(i, 4), most, most)
	asm.ADDQ(operand.U8(8), i)
	asm.CMPQ(i, n)
	asm.JL(operand.LabelRef("extremes"))
	asm.VDIVPS(trial.Offset(lowAt), least, least)
	asm.VDIVPS(trial.Offset(highAt), most, most)
	asm.VMAXPS(least, most, most)
	asm.VPERM2F128(operand.U8(1), most, most, least)
	asm.VMAXPS(least, most, most)
	for _, swap := range []operand.U8{0b01_00_11_10, 0b10_11_00_01} {
		asm.VPERMILPS(swap, most, least)
		asm.VMAXPS(least, most, most)
	}
	return most
}

// candidates stores the scales to try, and returns their reciprocals.
func candidates(trial operand.Mem, snug reg.VecVirtual) (inverse [candidateVectors]reg.VecVirtual) {
	usual, one := broadcast("usual"), load(splatFloat(1))
	for v := range inverse {
		scale := asm.YMM()
		asm.VMULPS(trial.Offset(factorsAt+v*vectorBytes), snug, scale)
		asm.VMAXPS(splatFloat(0x1p-24), scale, scale)
		asm.VMINPS(splatFloat(largestFP16), scale, scale)
		asm.VCVTPS2PH(nearestEven, scale, scale.AsX())
		asm.VCVTPH2PS(scale.AsX(), scale)
		if v == 0 {
			asm.VBLENDPS(operand.U8(1), usual, scale, scale)
		}
		asm.VMOVUPS(scale, trial.Offset(scalesAt+v*vectorBytes))
		asm.VDIVPS(scale, one, scale)
		inverse[v] = scale
	}
	return inverse
}

func broadcast(parameter string) reg.VecVirtual {
	resolved, err := asm.Param(parameter).Resolve()
	if err != nil {
		log.Fatal(err)
	}
	v := asm.YMM()
	asm.VBROADCASTSS(resolved.Addr, v)
	return v
}

// takeScales jumps to the clamping loop with the caller's scales, if there are any.
func (k kernel) takeScales() {
	chosen := pointer("chosen")
	asm.TESTQ(chosen.Base, chosen.Base)
	asm.JE(operand.LabelRef("find"))
	one := load(splatFloat(1))
	k.eachGroup("chosen", 8, func(g reg.Register) {
		scale, isZero := load(chosen.Idx(g, 4)), zero()
		asm.VPCMPEQD(scale, isZero, isZero)
		asm.VMOVDQU(scale, k.scales.Idx(g, 4))
		asm.VCVTPS2PH(nearestEven, scale, k.words.Idx(g, 2))
		asm.VDIVPS(scale, one, scale)
		asm.VPANDN(scale, isZero, scale)
		asm.VMOVDQU(scale, k.inverse.Idx(g, 4))
	})
	ok := asm.GP8()
	asm.MOVB(operand.U8(1), ok)
	asm.Store(ok, asm.Return("ok"))
	asm.JMP(operand.LabelRef("clamp"))
	asm.Label("find")
}
