package main

import (
	"encoding/binary"
	"fmt"
	"log"
	"math"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

type (
	memory  = operand.Mem
	integer = reg.GPVirtual
	vector  = reg.VecVirtual
)

// function starts a kernel.
func function(name, signature string, doc ...string) {
	asm.Function(name)
	asm.Attributes(attr.NOSPLIT)
	asm.SignatureExpr("func" + signature)
	asm.Pragma("noescape")
	asm.Doc(doc...)
}

func finish() {
	asm.VZEROUPPER()
	asm.RET()
}

// argument loads an integer or a pointer.
func argument(name string) integer {
	r := asm.GP64()
	asm.Load(asm.Param(name), r)
	return r
}

// start loads the address of a slice.
func start(name string) integer {
	r := asm.GP64()
	asm.Load(asm.Param(name).Base(), r)
	return r
}

// length loads the length of a slice.
func length(name string) integer {
	r := asm.GP64()
	asm.Load(asm.Param(name).Len(), r)
	return r
}

// spread loads a float argument into every lane. It avoids avo's Load, whose SSE
// instruction is slow among AVX ones.
func spread(name string) vector {
	param, err := asm.Param(name).Resolve()
	if err != nil {
		log.Fatal(err)
	}
	return into(asm.VBROADCASTSS, param.Addr)
}

func clone(r integer) integer {
	c := asm.GP64()
	asm.MOVQ(r, c)
	return c
}

// local moves an integer to the stack.
func local(r integer) memory {
	place := asm.AllocLocal(8)
	asm.MOVQ(r, place)
	return place
}

func at(base integer, offset int) memory { return memory{Base: base, Disp: offset} }

func indexed(base, index integer, scale uint8) memory {
	return memory{Base: base, Index: index, Scale: scale}
}

func advance(pointer integer, bytes int) { asm.ADDQ(operand.U32(bytes), pointer) }

func imm(n int) operand.U8 { return operand.U8(n) }

// repeat emits body for as long as count, which it uses up, holds step more.
func repeat(label string, count operand.Op, step int, body func()) {
	asm.CMPQ(count, imm(step))
	asm.JL(operand.LabelRef(label + "_done"))
	asm.Label(label)
	body()
	asm.SUBQ(imm(step), count)
	asm.CMPQ(count, imm(step))
	asm.JGE(operand.LabelRef(label))
	asm.Label(label + "_done")
}

// into emits an instruction whose destination is a new vector.
func into(instruction func(...operand.Op), sources ...operand.Op) vector {
	v := target.newVector()
	instruction(append(sources, v)...)
	return v
}

// into2 is into for the instructions that avo gives exactly two sources.
func into2(instruction func(a, b, dst operand.Op), a, b operand.Op) vector {
	v := asm.YMM()
	instruction(a, b, v)
	return v
}

func load(from memory) vector { return into(asm.VMOVUPS, from) }

// loadBF16 widens a vector's worth of words.
func loadBF16(from memory) vector { return into(asm.VPSLLD, imm(16), into(asm.VPMOVZXWD, from)) }

func zero() vector {
	v := target.newVector()
	asm.VXORPS(v, v, v)
	return v
}

// vectors returns n vectors made by f.
func vectors(n int, f func(i int) vector) []vector {
	list := make([]vector, n)
	for i := range list {
		list[i] = f(i)
	}
	return list
}

// reduce combines all lanes of v into each lane.
func reduce(instruction func(...operand.Op), v vector) {
	other := asm.YMM()
	asm.VPERM2F128(imm(1), v, v, other)
	instruction(other, v, v)
	instruction(into(asm.VPSHUFD, imm(0x4E), v), v, v)
	instruction(into(asm.VPSHUFD, imm(0xB1), v), v, v)
}

// constants are those of the file being generated, by name.
var constants map[string]memory

// pattern returns a vector in memory that repeats the given bytes.
func pattern(name string, bytes ...byte) memory {
	if m, ok := constants[name]; ok {
		return m
	}
	constants[name] = asm.StaticGlobal(name)
	asm.DataAttributes(attr.RODATA | attr.NOPTR)
	data := make([]byte, 4*target.lanes)
	for i := range data {
		data[i] = bytes[i%len(bytes)]
	}
	for i := 0; i < len(data); i += 8 {
		asm.AddDatum(i, operand.U64(binary.LittleEndian.Uint64(data[i:])))
	}
	return constants[name]
}

// words returns a vector in memory with bits in every lane.
func words(name string, bits uint32) memory {
	return pattern(name, binary.LittleEndian.AppendUint32(nil, bits)...)
}

func floats(name string, value float32) memory { return words(name, math.Float32bits(value)) }

func named(format string, args ...any) string { return fmt.Sprintf(format, args...) + target.suffix }
