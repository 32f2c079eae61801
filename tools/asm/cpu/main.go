// Command cpu generates the AVX2 and AVX-512 kernels of the CPU backend. Run it from the
// folder above, as "go run ./cpu".
//
// Each kernel has a portable twin in runtime/internal/cpu, whose comment defines
// it. Operands are in Go's order: the sources reversed, then the destination.
package main

import (
	"flag"
	"log"
	"os"
	"path/filepath"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
)

// Sizes that the kernels share with package cpu, whose tests hold them to it.
const (
	lanes         = 8
	panelRows     = 8
	panelRowSize  = 2048 // bytes, of codes or of floats
	panelScales   = 32
	resultStride  = 96
	streamColumns = 4

	vectorSize = 32 // bytes
	lineSize   = 64
)

// asm is the file being generated.
var asm *build.Context

// instructionSet is what a file is generated for. The constants above are those of
// AVX2; only wideKernels and pairKernels follow target.
type instructionSet struct {
	suffix             string
	lanes              int
	vnni               bool
	newVector, newHalf func() vector
}

var (
	avx2   = instructionSet{"AVX2", lanes, false, func() vector { return asm.YMM() }, func() vector { return asm.XMM() }}
	avx512 = instructionSet{"AVX512", 2 * lanes, true, func() vector { return asm.ZMM() }, func() vector { return asm.YMM() }}
	target instructionSet
)

// wideKernels are those bound by arithmetic in which each lane is a result of its
// own, so that wider vectors change no sum's order.
func wideKernels() {
	mixKernels()
	sumA8(4)
	sumA8(5)
}

func main() {
	dir := flag.String("dir", "../../runtime/internal/cpu", "the folder to write to")
	flag.Parse()
	files := map[string]func(){
		"product": productKernels, "a8": a8Kernels, "floats": smallFloatKernels, "mixer": mixerKernels, "vector": vectorKernels,
		"avx512": wideKernels, "pairs": pairKernels,
	}
	for name, kernels := range files {
		if target = avx2; name == "avx512" || name == "pairs" {
			target = avx512
		}
		if err := generate(filepath.Join(*dir, name+"_amd64"), kernels); err != nil {
			log.Fatalf("%s kernels: %v", name, err)
		}
	}
}

// generate writes one assembly file and its Go declarations.
func generate(stem string, kernels func()) error {
	asm, constants = build.NewContext(), map[string]memory{}
	asm.ConstraintExpr("!noasm")
	kernels()
	file, err := asm.Result()
	if err != nil {
		return err
	}
	if err := pass.Compile.Execute(file); err != nil {
		return err
	}
	config := printer.Config{Name: "tools/asm/cpu", Pkg: "cpu"}
	for suffix, p := range map[string]printer.Printer{".s": printer.NewGoAsm(config), ".go": printer.NewStubs(config)} {
		text, err := p.Print(file)
		if err != nil {
			return err
		}
		if err := os.WriteFile(stem+suffix, text, 0o644); err != nil {
			return err
		}
	}
	return nil
}
