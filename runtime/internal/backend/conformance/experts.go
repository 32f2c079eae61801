package conformance

import (
	"fmt"
	"math"
	"slices"

	"ninferkit/format/quant"
	"ninferkit/runtime/internal/backend"
)

type expertsCase struct {
	experts, chosen int
	hidden, width   int
	gateUp, down    quant.Format
	shared          quant.Format
	sharedWidth     int
	tied            bool // the router's rows come in equal pairs
}

func (c expertsCase) String() string {
	return fmt.Sprintf("%d_of_%d_%v_%v_shared_%v", c.chosen, c.experts,
		stack{{c.gateUp, c.width}}, stack{{c.down, c.hidden}}, stack{{c.shared, c.sharedWidth}})
}

func (h *harness) expertsCases() []expertsCase {
	var cases []expertsCase
	for _, f := range [][3]quant.Format{
		{quant.Q4, quant.Q5, quant.Q8}, {quant.BF16, quant.BF16, quant.BF16}, {quant.Q4, quant.Q6, quant.Q8}, {quant.Q8, quant.Q8, quant.Q8},
	} {
		cases = append(cases, expertsCase{8, 2, 128, 64, f[0], f[1], f[2], 64, false})
		if h.Large {
			cases = append(cases, expertsCase{256, 8, 2048, 512, f[0], f[1], f[2], 512, false})
		}
	}
	cases = append(cases,
		expertsCase{8, 2, 128, 64, quant.NVFP4, quant.NVFP4, quant.FP8, 64, false},
		expertsCase{8, 2, 128, 64, quant.FP8, quant.FP8, quant.NVFP4, 64, false},
		expertsCase{6, 3, 144, 72, quant.Q4, quant.Q5, quant.Q4, 136, true})
	if h.Brief {
		return slices.Concat(cases[:1], some(h, 0, cases[len(cases)-1:]))
	}
	return cases
}

// expertWeights returns a matrix for each of n experts. Many experts are
// overlapping views of one tensor, which differ all the same and cost no time.
func (h *harness) expertWeights(n int, format quant.Format, rows, cols int) [][]quant.Matrix {
	const many, apart = 16, 3
	if n < many {
		return each(make([]int, n), func(int) []quant.Matrix { return h.weights(stack{{format, rows}}, cols) })
	}
	all := h.weights(stack{{format, rows + apart*n}}, cols)[0]
	return each(h.rng.Perm(n), func(i int) []quant.Matrix { return []quant.Matrix{all.Slice(apart*i, apart*i+rows)} })
}

func (h *harness) experts(n int, gateUp, down quant.Format, hidden, width int) []backend.Expert {
	gates, ups, downs := h.expertWeights(n, gateUp, width, hidden), h.expertWeights(n, gateUp, width, hidden), h.expertWeights(n, down, hidden, width)
	experts := make([]backend.Expert, n)
	for i := range experts {
		experts[i] = backend.Expert{Gate: gates[i], Up: ups[i], Down: downs[i]}
	}
	return experts
}

func (h *harness) expertsSpec(c expertsCase) backend.ExpertsSpec {
	spec := backend.ExpertsSpec{
		Router: h.weights(stack{{quant.BF16, c.experts}, {quant.BF16, 1}}, c.hidden),
		Routed: h.experts(c.experts, c.gateUp, c.down, c.hidden, c.width),
		Shared: h.experts(1, c.shared, c.shared, c.hidden, c.sharedWidth)[0],
		Chosen: c.chosen,
	}
	for row := 0; c.tied && row < c.experts; row += 2 {
		copy(spec.Router[0].Slice(row+1, row+2).Base, spec.Router[0].Slice(row, row+1).Base)
	}
	return spec
}

// routingMargin is ten times what rounding to BF16 does to a gap between scores.
const routingMargin = 0.03

// mixture returns experts(u), or nil if rounding could change the choice of experts.
func mixture(spec backend.ExpertsSpec, u []float64) []float64 {
	input := [][]float64{u}
	scores := product(spec.Router, input)[0]
	order := ranked(scores[:len(spec.Routed)])
	last, next := scores[order[spec.Chosen-1]], scores[order[spec.Chosen]]
	if slices.ContainsFunc(order, func(e int32) bool {
		gap := max(scores[e]-next, last-scores[e])
		return gap > 0 && gap < routingMargin
	}) {
		return nil
	}
	apply := func(e backend.Expert) []float64 { return product(e.Down, swiGLU(e.Gate, e.Up, input))[0] }
	sum := scaled(apply(spec.Shared), sigmoid(scores[len(spec.Routed)]))
	weights := each(order[:spec.Chosen], func(e int32) float64 { return math.Exp(scores[e]) })
	for i, weight := range weights {
		addScaled(sum, apply(spec.Routed[order[i]]), weight/total(weights))
	}
	return sum
}

func testAddExperts(h *harness) {
	for _, c := range h.expertsCases() {
		h.subtest(c.String(), func(h *harness) {
			spec, x := h.expertsSpec(c), h.normed(withRMSNorm, c.hidden)
			experts := h.made(h.backend.NewExperts(spec))
			p := productTest{in: x.buffer, out: x.buffer, program: programOf(func() { h.backend.AddExperts(x.handle, x.norm, experts) })}
			for len(p.want) < distinctColumns {
				input := h.normal(c.hidden, 0, 0.1) // small, so that it does not hide the result
				if y := mixture(spec, normalize(widen(input), x.spec)); y != nil {
					addScaled(y, widen(input), 1)
					p.inputs, p.want = append(p.inputs, input), append(p.want, y)
				}
			}
			// The router and the second product round as any product does.
			inner, outer := swiGLURoundings(c.hidden), productRoundings(c.hidden)
			p.initial, p.roundings = p.inputs, roundings{inner.fp32 + 2*outer.fp32, inner.bf16 + 2*outer.bf16}
			h.atEveryWidth(p)
			h.besideNaN(p)
		})
	}
}

// besideNaN checks that a column of NaN, which has no best experts, stays NaN and
// spoils no other.
func (h *harness) besideNaN(p productTest) {
	for _, n := range []int{3, 40} {
		h.write(p.in, append([][]float32{nil}, cycle(p.inputs, 0, n-1)...))
		h.run(freshStep(1, n-1), p.program)
		got := h.read(p.out, n)
		if !math.IsNaN(float64(got[0][0])) {
			h.Errorf("T=%d: a column of NaN became %v", n, got[0][0])
		}
		h.compare(fmt.Sprintf("T=%d, beside NaN", n), got[1:], cycle(p.want, 0, n-1), h.tolerance(p.roundings))
	}
}
