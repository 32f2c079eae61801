package conformance

import (
	"fmt"
	"math"
	"slices"

	"ninferkit/format/quant"
	"ninferkit/runtime/internal/backend"
)

// stepWidths straddle the widths at which backends change their method. Sixteen
// comes first, as the step to which the bits of the others are compared.
var stepWidths = []int{16, 1, 129, 8, 9, 1, 2, 3, 4, 17, 64, 65, 128, 300}

// briefWeights is the size of the largest matrix under Options.Brief.
const briefWeights = 30_000

type productCase struct {
	cols   int
	shape  stack
	upOnly stack // the up matrix, where it is not shaped like the gate
	norm   normKind
}

// productCases returns each format alone and mixed, at awkward and real widths.
func productCases() []productCase {
	var cases []productCase
	for _, format := range formats {
		for _, cols := range []int{144, 576, 4304} {
			if format == quant.NVFP4 {
				cols = (cols + 63) / 64 * 64
			}
			cases = append(cases, productCase{cols: cols, shape: stack{{format, 80}}})
		}
	}
	for _, cols := range []int{128, 144, 576, 5120, 6144, 17408} {
		cases = append(cases, productCase{cols: cols, shape: everyFormat()})
	}
	for _, cols := range []int{128, 576, 5120} {
		cases = append(cases, productCase{cols: cols, shape: smallFloats()})
	}
	return append(cases,
		productCase{cols: 128, shape: stack{{quant.Q4, 2203}, {quant.Q5, 2101}}},
		// On a GPU of two multiprocessors, a block has more tiles than warps.
		productCase{cols: 256, shape: stack{{quant.Q4, 600}, {quant.Q5, 300}, {quant.Q8, 256}, {quant.BF16, 400}}},
		productCase{cols: 1096, shape: stack{{quant.Q5, 9}, {quant.Q8, 9}, {quant.BF16, 9}}},
		productCase{cols: 203, shape: stack{{quant.BF16, 43}, {quant.FP32, 28}}})
}

// forEachProduct runs a test on the common cases, the given ones, and the large
// ones if they are wanted.
func (h *harness) forEachProduct(more, large []productCase, test func(*harness, productCase)) {
	if !h.Large {
		large = nil
	}
	common := productCases()
	if h.Minimal {
		common, more = []productCase{{cols: 144, shape: everyFormat()}, {cols: 128, shape: smallFloats()}}, some(h, 1, more)
	}
	for _, c := range slices.Concat(common, more, large) {
		if h.Brief && c.cols*c.shape.rows() > briefWeights {
			continue
		}
		name := fmt.Sprintf("%v_by_%d", c.shape, c.cols)
		if c.upOnly != nil {
			name += fmt.Sprintf("_up_%v", c.upOnly)
		}
		if c.norm != withRMSNorm {
			name += fmt.Sprint("_", c.norm)
		}
		h.subtest(name, func(h *harness) { test(h, c) })
	}
}

// productRoundings allows for sums in any order, and for both factors in BF16.
func productRoundings(cols int) roundings { return roundings{fp32: cols + 16, bf16: 2} }

// productTest is a program that maps each column of in to a column of out.
type productTest struct {
	in, out   buffer
	program   *backend.Program
	a8        bool
	inputs    [][]float32 // distinctColumns of them
	initial   [][]float32 // what out holds before; nil is poison
	want      [][]float64
	roundings roundings
}

// atEveryWidth runs p in steps of each width.
func (h *harness) atEveryWidth(p productTest) {
	if p.initial == nil {
		p.initial = make([][]float32, distinctColumns)
	}
	firstSeen := make([][]float32, distinctColumns)
	for i, n := range some(h, 3, stepWidths) {
		first, what := 3*i, fmt.Sprintf("T=%d", n)
		h.write(p.in, cycle(p.inputs, first, n))
		h.write(p.out, cycle(p.initial, first, n))
		step := freshStep(n)
		step.A8 = p.a8
		h.run(step, p.program)
		got := h.read(p.out, n)
		if !h.compare(what, got, cycle(p.want, first, n), h.tolerance(p.roundings)) || n > narrowColumns && !h.AnyWidth {
			continue
		}
		for c := range got {
			if at := (first + c) % distinctColumns; firstSeen[at] == nil {
				firstSeen[at] = got[c]
			}
		}
		h.sameBits(what+" against earlier steps", got, cycle(firstSeen, first, n))
	}
}

// otherNorms returns the cases whose input has no RMS norm.
func otherNorms() (cases []productCase) {
	for _, norm := range []normKind{withLayerNorm, withoutNorm, fromOperand} {
		cases = append(cases, productCase{cols: 144, shape: everyFormat(), norm: norm}, productCase{cols: 1152, shape: smallFloats(), norm: norm})
	}
	return cases
}

func testNormProject(h *harness) {
	large := []productCase{
		{cols: 5120, shape: stack{{quant.Q4, 4096}, {quant.Q5, 12288}, {quant.BF16, 96}}},
		{cols: 5120, shape: stack{{quant.Q6, 7168}, {quant.Q8, 7168}}},
		{cols: 5120, shape: stack{{quant.NVFP4, 7168}, {quant.FP8, 7168}}},
	}
	h.forEachProduct(otherNorms(), large, func(h *harness, c productCase) {
		b, weights, x := h.backend, h.weights(c.shape, c.cols), h.normed(c.norm, c.cols)
		matrix, out := h.made(b.NewMatrix(weights)), h.buffer(backend.PerColumn, c.shape.rows())
		h.atEveryWidth(productTest{
			in: x.buffer, out: out, inputs: x.inputs, roundings: productRoundings(c.cols),
			program: programOf(func() { b.NormProject(out.handle, x.handle, x.norm, matrix) }),
			want:    product(weights, x.normalized()),
		})
	})
}

// swiGLURoundings allows for two products, of which silu amplifies one, and for
// rounding the result.
func swiGLURoundings(cols int) roundings { return roundings{fp32: 4 * (cols + 16), bf16: 8} }

func testNormSwiGLU(h *harness) {
	differing := []productCase{
		{cols: 576, shape: stack{{quant.Q4, 144}}, upOnly: stack{{quant.Q5, 144}}},
		{cols: 576, shape: stack{{quant.Q8, 100}}, upOnly: stack{{quant.BF16, 100}}},
		{cols: 5120, shape: stack{{quant.Q6, 50}, {quant.Q4, 69}}, upOnly: everyFormat()},
		{cols: 576, shape: stack{{quant.NVFP4, 144}}, upOnly: stack{{quant.FP8, 144}}},
	}
	large := []productCase{{cols: 5120, shape: stack{{quant.Q4, 17408}}}}
	h.forEachProduct(append(otherNorms(), differing...), large, func(h *harness, c productCase) {
		if c.upOnly == nil {
			c.upOnly = c.shape
		}
		b, gate, up := h.backend, h.weights(c.shape, c.cols), h.weights(c.upOnly, c.cols)
		x, matrix, out := h.normed(c.norm, c.cols), h.made(b.NewGatedMatrix(gate, up)), h.buffer(backend.Operand, c.shape.rows())
		h.atEveryWidth(productTest{
			in: x.buffer, out: out, inputs: x.inputs, roundings: swiGLURoundings(c.cols),
			program: programOf(func() { b.NormSwiGLU(out.handle, x.handle, x.norm, matrix) }),
			want:    swiGLU(gate, up, x.normalized()),
		})
	})
}

func testAddProjection(h *harness) {
	large := []productCase{
		{cols: 17408, shape: stack{{quant.Q5, 5120}}},
		{cols: 6144, shape: stack{{quant.Q5, 5120}}},
	}
	h.forEachProduct(nil, large, func(h *harness, c productCase) {
		b, weights, inputs := h.backend, h.weights(c.shape, c.cols), h.activations(c.cols)
		matrix := h.made(b.NewMatrix(weights))
		in, out := h.buffer(backend.Operand, c.cols), h.buffer(backend.PerColumn, c.shape.rows())
		want := product(weights, each(inputs, widen))
		// The residual is of the product's size, so that neither hides the other.
		initial := each(want, func(y []float64) []float32 {
			return h.normal(len(y), 0, math.Sqrt(dot(y, y)/float64(len(y)))/2+1e-9)
		})
		for i, x := range initial {
			addScaled(want[i], widen(x), 1)
		}
		h.atEveryWidth(productTest{
			in: in, out: out, inputs: inputs, initial: initial, want: want, roundings: productRoundings(c.cols),
			program: programOf(func() { b.AddProjection(out.handle, matrix, in.handle) }),
		})
	})
}
