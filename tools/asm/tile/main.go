// Command tile generates the AVX2 kernel of package internal/tile.
// Run it from tools/asm: go run ./tile
package main

import (
	"flag"
	"log"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const lineBytes, vectorBytes = 64, 32

func main() {
	const stem = "../../internal/tile/product_"
	for _, f := range [][2]string{{"out", stem + "amd64.s"}, {"stubs", stem + "stubs_amd64.go"}, {"pkg", "tile"}} {
		if err := flag.Set(f[0], f[1]); err != nil {
			log.Fatal(err)
		}
	}
	asm.ConstraintExpr("!noasm")
	asm.TEXT("addProduct4", asm.NOSPLIT, "func(c, a, b *float32, depth int)")
	asm.Pragma("noescape")
	asm.Doc(
		"addProduct4: c[i][j] += a[k][i] * b[k][j] for 4 values of i, 16 of j, and k",
		"from 0 up to depth, which is at least 1. All three have lines of 16 values.",
		"",
		"Bound by arithmetic. Products are rounded before they are added, as in Go.",
		"Twin: Tile.addProduct; TestAddProduct holds both to the same bits.",
	)
	pointer := func(name string) operand.Mem { return operand.Mem{Base: asm.Load(asm.Param(name), asm.GP64())} }
	c, a, b, depth := pointer("c"), pointer("a"), pointer("b"), asm.Load(asm.Param("depth"), asm.GP64())
	var sums [8]reg.VecVirtual
	for i := range sums {
		sums[i] = asm.YMM()
		asm.VMOVUPS(c.Offset(i*vectorBytes), sums[i])
	}
	asm.Label("line")
	left, right := asm.YMM(), asm.YMM()
	asm.VMOVUPS(b, left)
	asm.VMOVUPS(b.Offset(vectorBytes), right)
	for i := range 4 {
		x, product := asm.YMM(), asm.YMM()
		asm.VBROADCASTSS(a.Offset(4*i), x)
		asm.VMULPS(left, x, product)
		asm.VMULPS(right, x, x)
		asm.VADDPS(product, sums[2*i], sums[2*i])
		asm.VADDPS(x, sums[2*i+1], sums[2*i+1])
	}
	asm.ADDQ(operand.U8(lineBytes), a.Base)
	asm.ADDQ(operand.U8(lineBytes), b.Base)
	asm.DECQ(depth)
	asm.JNE(operand.LabelRef("line"))
	for i, sum := range sums {
		asm.VMOVUPS(sum, c.Offset(i*vectorBytes))
	}
	asm.VZEROUPPER()
	asm.RET()
	asm.Generate()
}
