package main

import (
	"fmt"
	"math"

	"github.com/mmcloughlin/avo/operand"
)

const (
	leastExponent = -64
	// fmaChains covers the latency of two multiply-add units.
	fmaChains = 12
)

// The kernels here do the whole vectors of their slices and leave the rest.
func vectorKernels() {
	dot()
	largest()
	multiply()
	multiplyAdd()
	blend()
	gate()
	exponentiate()
	readAll()
	spinFMA()
}

func vectorFunction(name, signature string) {
	function(name+"AVX2", signature, name+"AVX2 is "+name+" for the whole vectors of its slices.")
}

// eachVector emits body for each vector of the named slices; the first sets the length.
func eachVector(body func(places ...memory), names ...string) {
	offset, places := asm.GP64(), make([]memory, len(names))
	asm.XORQ(offset, offset)
	for i, name := range names {
		places[i] = indexed(start(name), offset, 1)
	}
	repeat("vector", length(names[0]), lanes, func() {
		body(places...)
		advance(offset, vectorSize)
	})
}

func returnFloat(v vector) {
	asm.VZEROUPPER()
	asm.Store(v.AsX(), asm.ReturnIndex(0))
	asm.RET()
}

func dot() {
	vectorFunction("dot", "(a, b []float32) float32")
	sum := zero()
	eachVector(func(m ...memory) { asm.VFMADD231PS(m[1], load(m[0]), sum) }, "a", "b")
	reduce(asm.VADDPS, sum)
	returnFloat(sum)
}

func largest() {
	vectorFunction("largest", "(x []float32) float32")
	peak := load(floats("minusInfinity", float32(math.Inf(-1))))
	eachVector(func(m ...memory) { asm.VMAXPS(m[0], peak, peak) }, "x")
	reduce(asm.VMAXPS, peak)
	returnFloat(peak)
}

func multiply() {
	vectorFunction("multiply", "(dst, a, b []float32, scale float32)")
	scale := spread("scale")
	eachVector(func(m ...memory) {
		asm.VMOVUPS(into(asm.VMULPS, m[2], into(asm.VMULPS, m[1], scale)), m[0])
	}, "dst", "a", "b")
	finish()
}

func multiplyAdd() {
	vectorFunction("multiplyAdd", "(dst, a, b []float32)")
	eachVector(func(m ...memory) {
		sum := load(m[0])
		asm.VFMADD231PS(m[2], load(m[1]), sum)
		asm.VMOVUPS(sum, m[0])
	}, "dst", "a", "b")
	finish()
}

func blend() {
	vectorFunction("blend", "(dst, src []float32, keep, take float32)")
	keep, take := spread("keep"), spread("take")
	eachVector(func(m ...memory) {
		sum := into(asm.VMULPS, m[0], keep)
		asm.VFMADD231PS(m[1], take, sum)
		asm.VMOVUPS(sum, m[0])
	}, "dst", "src")
	finish()
}

// exp returns e^x for |x| < 87 as 2^n e^r, where |r| <= ln(2)/2. The Taylor
// series of e^r to degree 7 errs by a tenth of FP32's rounding. NaN stays NaN.
func exp(x vector) vector {
	const degree, ln2High = 7, 0x1.62ep-1 // short, so that n * ln2High is exact
	n := into(asm.VCVTPS2DQ, into(asm.VMULPS, floats("log2E", math.Log2E), x))
	whole, r := into(asm.VCVTDQ2PS, n), into(asm.VMOVAPS, x)
	asm.VFNMADD231PS(floats("ln2High", ln2High), whole, r)
	asm.VFNMADD231PS(floats("ln2Low", math.Ln2-ln2High), whole, r)
	coefficient := func(k int) memory { return floats(fmt.Sprint("taylor", k), float32(1/math.Gamma(float64(k+1)))) }
	sum := load(coefficient(degree))
	for k := degree - 1; k >= 0; k-- {
		asm.VFMADD213PS(coefficient(k), r, sum)
	}
	power := into(asm.VPSLLD, imm(23), into(asm.VPADDD, words("exponentBias", 127), n))
	return into(asm.VMULPS, power, sum)
}

func gate() {
	vectorFunction("gate", "(dst, x, by []float32)")
	least, most, one := load(floats("leastExponent", leastExponent)), load(floats("mostExponent", -leastExponent)), load(floats("one", 1))
	origin := zero()
	eachVector(func(m ...memory) {
		// In this order of operands the clamps pass a NaN on.
		exponent := into(asm.VMINPS, into(asm.VMAXPS, into(asm.VSUBPS, m[2], origin), least), most)
		asm.VMOVUPS(into(asm.VDIVPS, into(asm.VADDPS, one, exp(exponent)), load(m[1])), m[0])
	}, "dst", "x", "by")
	finish()
}

func exponentiate() {
	const notLess = 5 // true for NaN
	vectorFunction("exponentiate", "(x []float32, shift float32) float32")
	shift, least, sum := spread("shift"), load(floats("leastExponent", leastExponent)), zero()
	eachVector(func(m ...memory) {
		x := into(asm.VSUBPS, shift, load(m[0]))
		kept := into(asm.VCMPPS, imm(notLess), least, x)
		result := into(asm.VANDPS, kept, exp(into(asm.VMAXPS, x, least)))
		asm.VMOVUPS(result, m[0])
		asm.VADDPS(result, sum, sum)
	}, "x")
	reduce(asm.VADDPS, sum)
	returnFloat(sum)
}

func readAll() {
	const unroll = 4
	function("readAllAVX2", "(data []uint64) uint64", "readAllAVX2 is readAll.")
	data, sum := start("data"), zero()
	repeat("lines", length("data"), unroll*vectorSize/8, func() {
		for offset := 0; offset < unroll*vectorSize; offset += vectorSize {
			if offset%lineSize == 0 {
				asm.PREFETCHT0(at(data, streamAhead+offset))
			}
			asm.VPXOR(at(data, offset), sum, sum)
		}
		advance(data, unroll*vectorSize)
	})
	upper, result := asm.XMM(), asm.GP64()
	asm.VEXTRACTI128(imm(1), sum, upper)
	asm.VPXOR(upper, sum.AsX(), sum.AsX())
	asm.VPSHUFD(imm(0x4E), sum.AsX(), upper)
	asm.VPXOR(upper, sum.AsX(), upper)
	asm.VMOVQ(upper, result)
	asm.Store(result, asm.ReturnIndex(0))
	finish()
}

func spinFMA() {
	function("spinFMAAVX2", "(rounds int) int", "spinFMAAVX2 is spinFMA.")
	factor, chains := load(floats("half", 0.5)), vectors(fmaChains, func(int) vector { return zero() })
	repeat("round", argument("rounds"), 1, func() {
		for _, chain := range chains {
			asm.VFMADD213PS(factor, factor, chain)
		}
	})
	flops := asm.GP64()
	asm.IMUL3Q(operand.U32(2*lanes*fmaChains), argument("rounds"), flops)
	asm.Store(flops, asm.ReturnIndex(0))
	finish()
}
