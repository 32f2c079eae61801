package cpu

import (
	"fmt"
	"slices"
	"testing"

	"ninferkit/format/quant"
	"ninferkit/runtime/internal/backend"
)

// benchBytes is how much a benchmark cycles through, so that it reads from memory.
const benchBytes = 256 << 20

// bench is a backend with its measured roofline.
type bench struct {
	*Backend
	roof backend.Roofline
}

func newBench(b *testing.B, limits backend.Limits) bench {
	cpu := open(b, limits, Options{})
	return bench{cpu, must(cpu.Roofline())}
}

// measure runs a step that reads so many bytes and does so many operations, and
// reports both rates and their shares of the roofline.
func (c bench) measure(b *testing.B, step *backend.Step, bytes, flops int, issue func(*backend.Step)) {
	program := &backend.Program{Issue: issue}
	must(c.Run(step, program))
	for b.Loop() {
		must(c.Run(step, program))
	}
	perSecond := float64(b.N) / b.Elapsed().Seconds()
	b.ReportMetric(float64(bytes)*perSecond/1e9, "GB/s")
	b.ReportMetric(float64(bytes)*perSecond/c.roof.BytesPerSecond, "of-bandwidth")
	b.ReportMetric(float64(flops)*perSecond/1e9, "GFLOP/s")
	b.ReportMetric(float64(flops)*perSecond/c.roof.FLOPsPerSecond, "of-FMA")
}

func BenchmarkProduct(b *testing.B) {
	for _, shape := range [][2]int{{5120, 5120}, {1536, 576}} {
		for _, format := range []quant.Format{quant.Q4, quant.Q5, quant.Q6, quant.Q8, quant.FP8, quant.BF16} {
			b.Run(fmt.Sprintf("%dx%d/%s", shape[0], shape[1], format), func(b *testing.B) {
				benchmarkProduct(b, format, shape[0], shape[1])
			})
		}
	}
}

func benchmarkProduct(b *testing.B, format quant.Format, rows, cols int) {
	const widest = 128
	c := newBench(b, backend.Limits{Columns: widest, Outputs: 1, Slots: 1, Context: widest, Pages: 2})
	sample := must(quant.Quantize(format, 16, cols, randomValues(16*cols)))
	size := (len(sample.Base) + len(sample.High) + len(sample.Scales)) * rows / 16
	var matrices []backend.Matrix
	for range ceilDiv(benchBytes, size) {
		m := sample
		m.Rows, m.Base, m.High, m.Scales = rows, slices.Repeat(m.Base, rows/16), slices.Repeat(m.High, rows/16), slices.Repeat(m.Scales, rows/16)
		matrices = append(matrices, must(c.NewMatrix([]quant.Matrix{m})))
	}
	for _, m := range matrices {
		if err := c.AllowA8(m); err != nil {
			b.Fatal(err)
		}
	}
	norm := must(c.NewNorm(backend.NormSpec{Weight: randomValues(cols), Eps: 1e-6}))
	x, out := filled(c.Backend, cols), filled(c.Backend, rows)
	steps := []*backend.Step{stepOf(0, 1), stepOf(0, 2), stepOf(0, 4), stepOf(0, 8), stepOf(0, widest)}
	if format == quant.Q4 || format == quant.Q5 {
		steps = append(steps, &backend.Step{Spans: stepOf(0, widest).Spans, A8: true})
	}
	for _, step := range steps {
		columns := step.Shape().Columns
		b.Run(fmt.Sprint("T=", columns, "/A8=", step.A8), func(b *testing.B) {
			next := 0
			c.measure(b, step, size, 2*rows*cols*columns, func(*backend.Step) {
				c.NormProject(out, x, norm, matrices[next%len(matrices)])
				next++
			})
		})
	}
}

func BenchmarkExperts(b *testing.B) {
	const hidden, width, chosen, widest = 2048, 512, 8, 512
	const expertWeights = 3 * hidden * width
	c := newBench(b, backend.Limits{Columns: widest, Outputs: 1, Slots: 1, Context: widest, Pages: widest / pageTokens})
	experts, norm := must(c.NewExperts(expertsSpec(256, chosen, hidden, width))), must(c.NewNorm(backend.NormSpec{Weight: randomValues(hidden)}))
	x, inputs := filled(c.Backend, hidden), randomValues(2*widest*hidden)
	for _, columns := range []int{1, 4, widest} {
		b.Run(fmt.Sprint("T=", columns), func(b *testing.B) {
			// Experts that two columns share are counted twice, up to all of them.
			next, size := 0, (min(chosen*columns, 256)+1)*expertWeights*55/96 // 4.25, 4.25 and 5.25 bits
			c.measure(b, stepOf(0, columns), size, 2*(chosen+1)*expertWeights*columns, func(*backend.Step) {
				next = (next + columns) % widest
				copy(x.(*buffer).values[:columns*hidden], inputs[next*hidden:])
				c.AddExperts(x, norm, experts)
			})
		})
	}
}

func BenchmarkAttend(b *testing.B) {
	for cache, name := range []string{"bf16", "int8", "fp8", "rk8v4", "rk4v4"} {
		b.Run(name, func(b *testing.B) { benchmarkAttend(b, backend.CacheType(cache)) })
	}
}

func benchmarkAttend(b *testing.B, cache backend.CacheType) {
	const context, widest = 4096, 64
	spec := backend.AttentionSpec{Heads: 24, KVHeads: 4, HeadDim: 256, Gated: true, Cache: cache}
	c := newBench(b, backend.Limits{Columns: widest, Outputs: 1, Slots: 1, Context: context, Pages: context / pageTokens})
	in, out := filled(c.Backend, spec.InputWidth()), filled(c.Backend, spec.OutputWidth())
	layers := []backend.Attention{must(c.NewAttention(spec))}
	for start := 0; start < context; start += widest {
		must(c.Run(stepOf(start, widest), &backend.Program{Issue: func(*backend.Step) { c.Append(in, layers[0]) }}))
	}
	size := len(c.caches[0].pool)
	for i := 1; i < benchBytes/size; i++ {
		layers = append(layers, must(c.NewAttention(spec)))
		copy(c.caches[i].pool, c.caches[0].pool)
	}
	for _, columns := range []int{1, widest} {
		b.Run(fmt.Sprint("T=", columns), func(b *testing.B) {
			next := 0
			c.measure(b, stepOf(context-columns, columns), size, 4*context*spec.OutputWidth()*columns, func(*backend.Step) {
				c.Attend(out, in, layers[next%len(layers)])
				next++
			})
		})
	}
}

func BenchmarkRecur(b *testing.B) {
	const widest = 64
	spec := deltaNetSpec(16, 48, 128)
	c := newBench(b, backend.Limits{Columns: widest, Outputs: 1, Slots: 1, Context: 2 * widest, Pages: 2})
	in, out := filled(c.Backend, spec.InputWidth()), filled(c.Backend, spec.OutputWidth())
	state := spec.OutputWidth() * spec.KeyDim
	layers := make([]backend.DeltaNet, 48)
	for i := range layers {
		layers[i] = must(c.NewDeltaNet(spec))
	}
	for _, columns := range []int{1, widest} {
		b.Run(fmt.Sprint("T=", columns), func(b *testing.B) {
			// The state is read once and written once.
			c.measure(b, stepOf(1, columns), len(layers)*8*state, len(layers)*7*state*columns, func(*backend.Step) {
				for _, layer := range layers {
					c.Recur(out, in, layer)
				}
			})
		})
	}
}

func BenchmarkSample(b *testing.B) {
	const tokens = 248077
	c := open(b, backend.Limits{Columns: 1, Outputs: 1, Slots: 1, Context: 1, Pages: 1}, Options{})
	logits, sampler, step := filled(c, tokens), must(c.NewSampler(tokens)), stepOf(0, 1)
	step.Spans[0].Outputs, step.Spans[0].Draws = 1, []backend.Draw{{Temperature: 1, TopK: 20, TopP: 0.95, Presence: 1.5}}
	program := &backend.Program{Issue: func(*backend.Step) { c.Sample(logits, sampler) }}
	for b.Loop() {
		must(c.Run(step, program))
	}
}
