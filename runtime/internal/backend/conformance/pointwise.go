package conformance

import (
	"fmt"
	"math"
	"slices"

	"ninferkit/runtime/internal/backend"
)

// outputKinds are the buffers that a pointwise stage may write.
var outputKinds = []struct {
	name string
	kind backend.BufferKind
}{{"FP32", backend.PerColumn}, {"operand", backend.Operand}}

func normRoundings(width int) roundings { return roundings{fp32: width + 16, bf16: 1} }

func testNormalize(h *harness) {
	cases := []struct {
		norm                 normKind
		before, width, after int
	}{
		{withRMSNorm, 144, 144, 0}, {withLayerNorm, 0, 1152, 0}, {withoutNorm, 5, 203, 40}, {withRMSNorm, 0, 5120, 5120},
	}
	for _, c := range some(h, 2, cases) {
		for _, to := range outputKinds {
			h.subtest(fmt.Sprintf("%v_of_%d_at_%d_to_%s", c.norm, c.width, c.before, to.name), func(h *harness) {
				x, out := h.normed(c.norm, c.width), h.buffer(to.kind, c.before+c.width+c.after)
				initial := h.columns(distinctColumns, out.width)
				want := each(initial, widen)
				for i, y := range x.normalized() {
					copy(want[i][c.before:], y)
				}
				h.atEveryWidth(productTest{
					in: x.buffer, out: out, inputs: x.inputs, initial: initial, want: want, roundings: normRoundings(c.width),
					program: programOf(func() { h.backend.Normalize(out.handle, c.before, x.handle, x.norm) }),
				})
			})
		}
	}
}

var activations = []struct {
	name    string
	kind    backend.Activation
	formula func(x float64) float64
}{
	{"GELU_tanh", backend.GELUTanh, func(x float64) float64 { return x / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) }},
	{"GELU_erf", backend.GELUErf, func(x float64) float64 { return x / 2 * (1 + math.Erf(x/math.Sqrt2)) }},
	{"identity", backend.Identity, func(x float64) float64 { return x }},
}

func testActivate(h *harness) {
	for _, f := range some(h, 1, activations) {
		for _, to := range outputKinds {
			h.subtest(f.name+"_to_"+to.name, func(h *harness) {
				const width = 1100
				bias, in, inputs := h.normal(width, 0, 0.1), h.buffer(backend.PerColumn, width), h.activations(width)
				inputs[1] = h.normal(width, -3, 0.1) // where the two GELUs differ by a tenth
				p := productTest{in: in, out: in, inputs: inputs, initial: inputs, want: each(inputs, widen)}
				if to.kind == backend.Operand {
					p.out, p.initial = h.buffer(to.kind, width), nil
				}
				for i, x := range p.want {
					addScaled(x, widen(bias), 1)
					p.want[i] = each(x, f.formula)
				}
				vector := h.made(h.backend.NewVector(bias))
				p.program = programOf(func() { h.backend.Activate(p.out.handle, in.handle, vector, f.kind) })
				p.roundings = roundings{fp32: 400, bf16: 1} // at -3 a GELU amplifies an error tenfold
				h.atEveryWidth(p)
			})
		}
	}
}

func testConvolve(h *harness) {
	cases := []struct {
		width int
		kind  backend.BufferKind
		backend.Convolution
	}{
		{144, backend.Operand, backend.Convolution{Taps: 2, GroupSize: 16}},
		{144, backend.PerColumn, backend.Convolution{Taps: 2, GroupSize: 16, Offset: 18, Add: true}},
		{1100, backend.PerColumn, backend.Convolution{Taps: 3, GroupSize: 4, Offset: 7}},
	}
	for _, c := range cases {
		h.subtest(fmt.Sprintf("%d_taps_over_%d_from_%d", c.Taps, c.width, c.Offset), func(h *harness) {
			base := h.normal(c.Taps*c.width, 0, 1)
			c.Base = h.made(h.backend.NewVector(base))
			x, out := h.buffer(backend.PerColumn, c.width), h.buffer(c.kind, c.width)
			coefficients := h.buffer(backend.PerColumn, 4*c.width/c.GroupSize)
			program := programOf(func() { h.backend.Convolve(out.handle, x.handle, coefficients.handle, c.Convolution) })
			for _, plan := range some(h, 3, outputPlans) {
				step := freshStep(plan.lengths...)
				n := step.Shape().Columns
				inputs, dynamic, initial := h.columns(n, x.width), h.columns(n, coefficients.width), make([][]float32, n)
				var want [][]float64
				for _, length := range plan.lengths {
					want = slices.Concat(want, convolve(c.Convolution, base, inputs[len(want):][:length], dynamic[len(want):]))
				}
				for i := 0; c.Add && i < n; i++ {
					initial[i] = h.normal(c.width, 0, 1)
					addScaled(want[i], widen(initial[i]), 1)
				}
				h.write(x, inputs)
				h.write(coefficients, dynamic)
				h.write(out, initial)
				h.run(step, program)
				h.compare(fmt.Sprint("spans of ", plan.lengths), h.read(out, n), want, h.tolerance(roundings{fp32: 8, bf16: 1}))
			}
		})
	}
}

// convolve follows [backend.Convolution] for one span.
func convolve(c backend.Convolution, base []float32, span, coefficients [][]float32) (results [][]float64) {
	width := len(span[0])
	for i := range span {
		y := make([]float64, width)
		for t := 0; t < c.Taps && t <= i; t++ {
			for n, v := range span[i-t] {
				y[n] += (float64(base[t*width+n]) + float64(coefficients[i][c.Offset+t*width/c.GroupSize+n/c.GroupSize])) * float64(v)
			}
		}
		results = append(results, y)
	}
	return results
}
