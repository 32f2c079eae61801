package conformance

import (
	"fmt"

	"ninferkit/format/quant"
	"ninferkit/runtime/internal/backend"
)

// randomTokens fills the step with tokens below rows, and returns them.
func (h *harness) randomTokens(step *backend.Step, rows int) (tokens []int) {
	for _, span := range step.Spans {
		for i := range span.Tokens {
			token := h.rng.IntN(rows)
			if i == 1 || i == 2 {
				token = (i - 1) * (rows - 1) // the first row and the last
			}
			span.Tokens[i], tokens = int32(token), append(tokens, token)
		}
	}
	return tokens
}

func testEmbed(h *harness) {
	large := []productCase{{cols: 576, shape: stack{{quant.Q6, 248320}}}}
	h.forEachProduct(nil, large, func(h *harness, c productCase) {
		table := h.weights(c.shape, c.cols)
		matrix, x := h.made(h.backend.NewMatrix(table)), h.buffer(backend.PerColumn, c.cols)
		program := &backend.Program{Issue: func(*backend.Step) { h.backend.Embed(x.handle, matrix) }}
		for _, lengths := range [][]int{{1}, {1}, {3, 1, 5}, {1, 7, 1}, {129}} {
			step := freshStep(lengths...)
			want := each(h.randomTokens(step, c.shape.rows()), func(token int) []float64 { return decodedRow(table, token) })
			initial := make([][]float32, len(want))
			if last := &step.Spans[len(lengths)-1]; len(want) > 1 {
				c := len(want) - len(last.Tokens)
				last.Tokens[0], initial[c] = backend.Injected, h.normal(x.width, 0, 1)
				want[c] = widen(initial[c])
			}
			h.write(x, initial)
			h.run(step, program)
			h.compare(fmt.Sprint("spans of ", lengths), h.read(x, len(want)), want, h.tolerance(roundings{bf16: 1}))
		}
	})
}

// outputPlans give the lengths of a step's spans and how many outputs each has.
// Neighbours often have the same shape, so that a recorded program is replayed.
var outputPlans = []struct{ lengths, outputs []int }{
	{[]int{1}, []int{1}},
	{[]int{1}, []int{1}},
	{[]int{5, 1, 3}, []int{1, 0, 2}},
	{[]int{2, 4, 3}, []int{0, 3, 0}},
	{[]int{1, 1, 7}, []int{1, 1, 1}},
	{[]int{200, 100}, []int{1, 0}},
	{[]int{100, 200}, []int{0, 1}},
	{[]int{40, 17, 2}, []int{3, 17, 0}},
}

// outputStep returns a step of fresh spans and the columns that are its outputs.
func outputStep(lengths, outputs []int) (step *backend.Step, columns []int) {
	step, end := freshStep(lengths...), 0
	for i, n := range lengths {
		step.Spans[i].Outputs, end = outputs[i], end+n
		for c := end - outputs[i]; c < end; c++ {
			columns = append(columns, c)
		}
	}
	return step, columns
}

func pick[T any](list []T, indices []int) []T {
	return each(indices, func(i int) T { return list[i] })
}

// testGather runs the end of a model: the outputs, and a head on them alone.
func testGather(h *harness) {
	cases := []productCase{{cols: 144, shape: everyFormat()}, {cols: 5120, shape: stack{{quant.Q6, 203}}}}
	if h.Large {
		cases = append(cases, productCase{cols: 576, shape: stack{{quant.Q6, 248320}}})
	}
	for _, c := range some(h, 1, cases) {
		h.subtest(fmt.Sprintf("%v_by_%d", c.shape, c.cols), func(h *harness) {
			b, weights, spec, inputs := h.backend, h.weights(c.shape, c.cols), h.normSpec(c.cols, 1), h.activations(c.cols)
			matrix, norm := h.made(b.NewMatrix(weights)), h.made(b.NewNorm(spec))
			x, gathered := h.buffer(backend.PerColumn, c.cols), h.buffer(backend.PerOutput, c.cols)
			logits, normalized := h.buffer(backend.PerOutput, c.shape.rows()), h.buffer(backend.PerOutput, c.cols)
			program := &backend.Program{Issue: func(*backend.Step) {
				b.Gather(gathered.handle, x.handle)
				b.NormProject(logits.handle, gathered.handle, norm, matrix)
				b.Normalize(normalized.handle, 0, gathered.handle, norm)
			}}
			wantNormalized := normColumns(each(inputs, widen), spec)
			want := product(weights, wantNormalized)
			for first, plan := range outputPlans {
				step, outputs := outputStep(plan.lengths, plan.outputs)
				n, what := step.Shape().Columns, fmt.Sprintf("spans of %v with outputs %v", plan.lengths, plan.outputs)
				h.write(x, cycle(inputs, first, n))
				h.poison(gathered, len(outputs))
				h.poison(logits, len(outputs))
				h.run(step, program)
				h.sameBits(what+", gathered", h.read(gathered, len(outputs)), pick(cycle(inputs, first, n), outputs))
				h.compare(what+", projected", h.read(logits, len(outputs)), pick(cycle(want, first, n), outputs),
					h.tolerance(productRoundings(c.cols)))
				h.compare(what+", normalized", h.read(normalized, len(outputs)), pick(cycle(wantNormalized, first, n), outputs),
					h.tolerance(normRoundings(c.cols)))
			}
		})
	}
}

// testFetch reads what an earlier and wider step left in a buffer.
func testFetch(h *harness) {
	const width = 203
	b, inputs := h.backend, h.columns(limits.Columns, width)
	in, kept, out := h.buffer(backend.PerColumn, width), h.buffer(backend.PerColumn, width), h.buffer(backend.PerColumn, width)
	h.write(in, inputs)
	h.run(freshStep(limits.Columns), programOf(func() { b.Normalize(kept.handle, 0, in.handle, nil) }))
	program := programOf(func() { b.Fetch(out.handle, kept.handle) })
	for _, plan := range outputPlans {
		step := freshStep(plan.lengths...)
		var want [][]float32
		for i, n := range plan.lengths {
			step.Spans[i].Source = h.rng.IntN(limits.Columns - n + 1)
			want = append(want, inputs[step.Spans[i].Source:][:n]...)
		}
		h.poison(out, len(want))
		h.run(step, program)
		h.sameBits(fmt.Sprint("spans of ", plan.lengths), h.read(out, len(want)), want)
	}
}

// testChain runs stages that feed one another within a step, where one that
// starts too early or leaves stale padding behind would show.
func testChain(h *harness) {
	const hidden, inner, tokens, layers = 576, 1096, 200, 3
	b, spec := h.backend, h.normSpec(hidden, 1)
	table := h.weights(stack{{quant.Q6, tokens}}, hidden)
	gate, up := h.weights(stack{{quant.Q4, inner}}, hidden), h.weights(stack{{quant.Q4, inner}}, hidden)
	down := h.weights(stack{{quant.Q5, hidden}}, inner)
	embedding, norm := h.made(b.NewMatrix(table)), h.made(b.NewNorm(spec))
	gateUp, projection := h.made(b.NewGatedMatrix(gate, up)), h.made(b.NewMatrix(down))
	x, operand := h.buffer(backend.PerColumn, hidden), h.buffer(backend.Operand, inner)
	gathered, logits := h.buffer(backend.PerOutput, hidden), h.buffer(backend.PerOutput, tokens)
	program := &backend.Program{Issue: func(*backend.Step) {
		b.Embed(x.handle, embedding)
		for range layers {
			b.NormSwiGLU(operand.handle, x.handle, norm, gateUp)
			b.AddProjection(x.handle, projection, operand.handle)
		}
		b.Gather(gathered.handle, x.handle)
		b.NormProject(logits.handle, gathered.handle, norm, embedding)
	}}
	// Each layer rounds as its stages do. Later layers about double the error of
	// the first, and the head adds little.
	first, second, times := swiGLURoundings(hidden), productRoundings(inner), 2*layers
	tolerance := h.tolerance(roundings{fp32: times * (first.fp32 + second.fp32), bf16: times * (first.bf16 + second.bf16)})

	stream := make([][]float64, distinctColumns) // of each token that the steps use
	for token := range stream {
		stream[token] = decodedRow(table, token)
	}
	for range layers {
		for c, y := range product(down, swiGLU(gate, up, normColumns(stream, spec))) {
			addScaled(stream[c], y, 1)
		}
	}
	want := product(table, normColumns(stream, spec))

	for _, plan := range some(h, 3, outputPlans) {
		step, outputs := outputStep(plan.lengths, plan.outputs)
		n, chosen := step.Shape().Columns, pick(h.randomTokens(step, distinctColumns), outputs)
		if h.Brief && n > narrowColumns {
			continue
		}
		h.poison(x, n)
		h.poison(operand, n)
		h.poison(logits, len(outputs))
		h.run(step, program)
		h.compare(fmt.Sprint("spans of ", plan.lengths), h.read(logits, len(outputs)), pick(want, chosen), tolerance)
	}
}
