// Command quant generates the AVX2 quantizers of package format/quant.
// Run it from tools/asm: go run ./quant
package main

import (
	"flag"
	"fmt"
	"log"
	"math"

	"github.com/mmcloughlin/avo/attr"
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These mirror the constants of format/quant.
const (
	blockCols    = 4096
	roundingBias = 3 << 22
)

const vectorBytes = 32

type format struct {
	bits, group int
	low, high   float32
}

func main() {
	for name, value := range map[string]string{
		"out":   "../../format/quant/absmax_amd64.s",
		"stubs": "../../format/quant/absmax_stubs_amd64.go",
		"pkg":   "quant",
	} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	asm.ConstraintExpr("!noasm")
	for _, f := range []format{{4, 64, -8, 7}, {5, 64, -16, 15}, {6, 64, -32, 31}, {8, 32, -127, 127}} {
		f.generate()
	}
	generateSearch()
	asm.Generate()
}

// A kernel is the function for one format, with its scratch space for each group.
type kernel struct {
	format
	groups                 reg.Register
	peaks, scales, inverse operand.Mem // float32
	words                  operand.Mem // FP16
}

func (f format) generate() {
	name := fmt.Sprintf("quantizeQ%d", f.bits)
	asm.TEXT(name, 0, "func(src *byte, groups int, base, high, scales *byte, chosen *float32, sums *[3][8]float32) (ok bool)")
	asm.Pragma("noescape")
	asm.Doc(
		fmt.Sprintf("%s: scale = f16(max|x| / %v) and code = clamp(round(x * (1/scale)))", name, f.high),
		fmt.Sprintf("for each of 1 to %d groups of %d BF16 values. It stores the planes and the", blockCols/f.group, f.group),
		"loss, or nothing if some group has no finite scale. If chosen is not nil, it",
		"holds the scales to use, and has room for all that a block can have.",
		"",
		"Bound by arithmetic: about 15 vector operations for 8 values, half of them",
		"for the loss. Twin: codec.quantizeBlock; TestAssemblyMatchesGo compares them.",
	)
	room := blockCols/f.group + 8 // scales are found eight at a time
	k := kernel{
		format: f,
		groups: asm.Load(asm.Param("groups"), asm.GP64()),
		peaks:  asm.AllocLocal(4 * room), scales: asm.AllocLocal(4 * room), inverse: asm.AllocLocal(4 * room),
		words: asm.AllocLocal(2 * room),
	}
	k.takeScales()
	k.findPeaks()
	reach := k.findScales()
	asm.Comment("Codes and loss. Only a subnormal scale that was rounded well down needs the clamp.")
	testAbove(reach, f.high+0.25)
	asm.JNE(operand.LabelRef("clamp"))
	k.encodeGroups("codes", false)
	asm.Label("clamp")
	k.encodeGroups("clampedCodes", true)
	asm.Label("done")
	asm.VZEROUPPER()
	asm.RET()
}

// eachGroup emits a loop over the groups, step at a time.
func (k kernel) eachGroup(label string, step uint8, body func(g reg.Register)) {
	g := asm.GP64()
	asm.XORQ(g, g)
	asm.Label(label)
	body(g)
	asm.ADDQ(operand.U8(step), g)
	asm.CMPQ(g, k.groups)
	asm.JL(operand.LabelRef(label))
}

func (k kernel) findPeaks() {
	asm.Comment("The largest magnitude of each group. Compared as words, a NaN beats every number.")
	src, magnitude := pointer("src"), load(splat(0x7FFF7FFF))
	k.eachGroup("peaks", 1, func(g reg.Register) {
		peak, next := asm.YMM(), asm.YMM()
		asm.VPAND(src, magnitude, peak)
		for offset := vectorBytes; offset < 2*k.group; offset += vectorBytes {
			asm.VPAND(src.Offset(offset), magnitude, next)
			asm.VPMAXUW(next, peak, peak)
		}
		asm.VEXTRACTI128(operand.U8(1), peak, next.AsX())
		asm.VPMAXUW(next.AsX(), peak.AsX(), peak.AsX())
		// There is a horizontal minimum only, so take it of the complements.
		asm.VPXOR(magnitude.AsX(), peak.AsX(), peak.AsX())
		asm.VPHMINPOSUW(peak.AsX(), peak.AsX())
		asm.VPXOR(magnitude.AsX(), peak.AsX(), peak.AsX())
		asm.VPSLLD(operand.U8(16), peak.AsX(), peak.AsX())
		asm.VMOVD(peak.AsX(), k.peaks.Idx(g, 4))
		advance(src, 2*k.group)
	})
	asm.VMOVDQU(zero(), k.peaks.Idx(k.groups, 4))
}

// findScales returns the largest unrounded code in each lane.
func (k kernel) findScales() (reach reg.VecVirtual) {
	asm.Comment("Scales and their reciprocals. A zero group gets 0 for both; no other scale is below 2^-24.")
	none, largest, reach, one := zero(), zero(), zero(), load(splatFloat(1))
	k.eachGroup("scales", 8, func(g reg.Register) {
		scale, isZero, t := load(k.peaks.Idx(g, 4)), asm.YMM(), asm.YMM()
		asm.VPCMPEQD(none, scale, isZero)
		asm.VDIVPS(splatFloat(k.high), scale, scale)
		asm.VCVTPS2PH(nearestEven, scale, t.AsX())
		asm.VCVTPH2PS(t.AsX(), scale)
		asm.VPANDN(splatFloat(0x1p-24), isZero, t)
		asm.VPMAXSD(t, scale, scale)
		asm.VPMAXSD(scale, largest, largest)
		asm.VMOVDQU(scale, k.scales.Idx(g, 4))
		asm.VCVTPS2PH(nearestEven, scale, k.words.Idx(g, 2))
		asm.VDIVPS(scale, one, t)
		asm.VPANDN(t, isZero, t)
		asm.VMOVDQU(t, k.inverse.Idx(g, 4))
		asm.VMULPS(k.peaks.Idx(g, 4), t, t)
		asm.VPMAXSD(t, reach, reach)
	})
	ok := asm.GP8()
	testAbove(largest, math.MaxFloat32)
	asm.SETEQ(ok)
	asm.Store(ok, asm.Return("ok"))
	asm.JNE(operand.LabelRef("done"))
	return reach
}

// testAbove clears the zero flag if a lane of v, which it overwrites, exceeds limit or is NaN.
func testAbove(v reg.VecVirtual, limit float32) {
	asm.VPCMPGTD(splatFloat(limit), v, v)
	asm.VPTEST(v, v)
}

func pointer(parameter string) operand.Mem {
	return operand.Mem{Base: asm.Load(asm.Param(parameter), asm.GP64())}
}

func advance(p operand.Mem, bytes int) { asm.ADDQ(operand.U32(bytes), p.Base) }

func load(m operand.Mem) reg.VecVirtual {
	v := asm.YMM()
	asm.VMOVDQU(m, v)
	return v
}

func zero() reg.VecVirtual {
	v := asm.YMM()
	asm.VPXOR(v, v, v)
	return v
}

var constants = map[uint32]operand.Mem{}

// splat returns a constant vector with the same bits in each lane.
func splat(bits uint32) operand.Mem {
	if _, ok := constants[bits]; !ok {
		constants[bits] = asm.GLOBL(fmt.Sprintf("splat%08x", bits), attr.RODATA|attr.NOPTR)
		for offset := 0; offset < vectorBytes; offset += 8 {
			asm.DATA(offset, operand.U64(uint64(bits)<<32|uint64(bits)))
		}
	}
	return constants[bits]
}

func splatFloat(x float32) operand.Mem { return splat(math.Float32bits(x)) }
