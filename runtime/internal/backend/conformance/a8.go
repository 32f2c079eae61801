package conformance

import (
	"fmt"
	"math"
	"slices"

	"ninferkit/format/quant"
	"ninferkit/runtime/internal/backend"
)

const a8Group = 64

// productA8 is product under [backend.Step.A8].
func productA8(runs []quant.Matrix, columns [][]float64) [][]float64 {
	rounded := each(columns, func(x []float64) (y []float64) {
		for group := range slices.Chunk(x, a8Group) {
			scale := max(slices.Max(group), -slices.Min(group), math.SmallestNonzeroFloat32) / 127
			y = append(y, each(group, func(v float64) float64 { return math.RoundToEven(v/scale) * scale })...)
		}
		return y
	})
	results := make([][]float64, len(columns))
	for i, r := range runs {
		inputs := columns
		if r.Format == quant.Q4 || r.Format == quant.Q5 {
			inputs = rounded
		}
		for c, y := range product(runs[i:i+1], inputs) {
			results[c] = append(results[c], y...)
		}
	}
	return results
}

// coarseInputs returns columns whose norm A8 changes by far more than the
// tolerance, and in which rounding to BF16 changes no code: each group has one
// large value, and small ones that lie well between two codes.
func (h *harness) coarseInputs(width int, spec backend.NormSpec) [][]float32 {
	columns := h.columns(distinctColumns, width)
	for _, x := range columns {
		for group := range slices.Chunk(x, a8Group) {
			step := float32(0.5+h.rng.Float64()) / 16
			for i := range group {
				group[i] = step * (float32(h.rng.IntN(13)-6) + oneOf[float32](h, -0.4, 0.4))
			}
			group[h.rng.IntN(len(group))] = step * oneOf[float32](h, -127, 127)
		}
		for i, weight := range spec.Weight {
			x[i] /= weight
		}
	}
	clear(columns[6][:a8Group])
	return columns
}

// a8Stage is a product stage for testA8.
type a8Stage struct {
	name string
	norm normKind
	// build returns the stage's test, less what it wants, and its matrix.
	build func(h *harness, x normed, first, second []quant.Matrix, rows int) (productTest, any)
	gated bool
}

var a8Stages = []a8Stage{
	{"NormProject", withRMSNorm, func(h *harness, x normed, w, _ []quant.Matrix, rows int) (productTest, any) {
		matrix, out := h.made(h.backend.NewMatrix(w)), h.buffer(backend.PerColumn, rows)
		return productTest{out: out, program: programOf(func() { h.backend.NormProject(out.handle, x.handle, x.norm, matrix) })}, matrix
	}, false},
	{"NormSwiGLU", withRMSNorm, func(h *harness, x normed, gate, up []quant.Matrix, rows int) (productTest, any) {
		matrix, out := h.made(h.backend.NewGatedMatrix(gate, up)), h.buffer(backend.Operand, rows)
		return productTest{out: out, program: programOf(func() { h.backend.NormSwiGLU(out.handle, x.handle, x.norm, matrix) })}, matrix
	}, true},
	{"AddProjection", fromOperand, func(h *harness, x normed, w, _ []quant.Matrix, rows int) (productTest, any) {
		matrix, out := h.made(h.backend.NewMatrix(w)), h.buffer(backend.PerColumn, rows)
		zeros := slices.Repeat([][]float32{make([]float32, rows)}, distinctColumns)
		return productTest{out: out, initial: zeros, program: programOf(func() { h.backend.AddProjection(out.handle, matrix, x.handle) })}, matrix
	}, false},
}

func testA8(h *harness) {
	cases := []productCase{
		{cols: 144, shape: everyFormat()},
		{cols: 576, shape: stack{{quant.Q4, 80}}},
		{cols: 4304, shape: stack{{quant.Q5, 80}}},
		{cols: 1152, shape: stack{{quant.Q4, 130}, {quant.Q5, 70}, {quant.Q6, 64}, {quant.Q8, 64}}},
	}
	if h.Large {
		cases = append(cases, productCase{cols: 5120, shape: stack{{quant.Q4, 4096}, {quant.Q5, 4096}, {quant.BF16, 96}}})
	}
	for i, c := range cases {
		if h.Brief && i > 0 {
			break
		}
		for _, stage := range a8Stages {
			name := fmt.Sprintf("%s/%v_by_%d", stage.name, c.shape, c.cols)
			h.subtest(name, func(h *harness) { stage.test(h, c, true) })
			if i == 0 && !h.Minimal {
				h.subtest(name+"_not_allowed", func(h *harness) { stage.test(h, c, false) })
			}
		}
	}
}

// test runs one program in steps with and without A8.
func (s a8Stage) test(h *harness, c productCase, allowed bool) {
	x, first, second := h.normed(s.norm, c.cols), h.weights(c.shape, c.cols), h.weights(c.shape, c.cols)
	x.inputs = h.coarseInputs(c.cols, x.spec)
	p, matrix := s.build(h, x, first, second, c.shape.rows())
	if allowed {
		h.check(h.backend.AllowA8(matrix))
	}
	p.in, p.inputs = x.buffer, x.inputs
	for _, p.a8 = range some(h, 1, []bool{true, false}) {
		multiply := product
		if allowed && p.a8 {
			multiply = productA8
		}
		p.want, p.roundings = multiply(first, x.normalized()), productRoundings(c.cols)
		if s.gated {
			p.want, p.roundings = gated(p.want, multiply(second, x.normalized())), swiGLURoundings(c.cols)
		}
		h.subtest(fmt.Sprint("A8=", p.a8), func(h *harness) { h.atEveryWidth(p) })
	}
}
