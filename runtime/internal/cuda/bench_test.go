package cuda

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"ninferkit/format/quant"
	"ninferkit/runtime/internal/backend"
)

// Each benchmark runs one stage at the shapes of the 27B or the 35B-A3B, on random
// data, over copies of its layer that together are several times the L2 cache. It
// reports the time of one stage and its share of the roofline: the larger of its
// shares of the card's bandwidth and of its mma.sync rate.

const benchColumns = 4096

var benchRoofline = sync.OnceValues(func() (backend.Roofline, error) {
	b, err := New(backend.Limits{Columns: 1, Outputs: 1, Slots: 1, Context: 1}, Options{})
	if err != nil {
		return backend.Roofline{}, err
	}
	defer b.Close()
	return b.Roofline()
})

type bench struct {
	*testing.B
	gpu   *Backend
	pages []int32
}

func newBench(b *testing.B, context int, options Options) *bench {
	needGPU(b)
	pages := make([]int32, ceilDiv(context, backend.PageTokens))
	for i := range pages {
		pages[i] = int32(i)
	}
	gpu, err := New(backend.Limits{Columns: benchColumns, Outputs: 16, Slots: 1, Context: context, Pages: len(pages)}, options)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = gpu.Close() })
	return &bench{b, gpu, pages}
}

func (b *bench) made(handle any, err error) any {
	if err != nil {
		b.Fatal(err)
	}
	return handle
}

func noise(count int) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = rand.Float32() - 0.5
	}
	return values
}

func (b *bench) buffer(kind backend.BufferKind, width int) backend.Buffer {
	x, columns := b.made(b.gpu.NewBuffer(kind, width)), benchColumns
	if kind == backend.PerOutput {
		columns = b.gpu.limits.Outputs
	}
	b.made(nil, b.gpu.Write(x, noise(columns*width)))
	return x
}

// weights returns a matrix as repeats of a few random rows, and its size.
func (b *bench) weights(f quant.Format, rows, cols int) (runs []quant.Matrix, bytes int) {
	const distinct = 256
	run := b.made(quant.Quantize(f, distinct, cols, noise(distinct*cols))).(quant.Matrix)
	for ; rows > 0; rows -= distinct {
		part := run.Slice(0, min(rows, distinct))
		runs, bytes = append(runs, part), bytes+len(part.Base)+len(part.High)+len(part.Scales)
	}
	return runs, bytes
}

func (b *bench) step(start, columns int) *backend.Step {
	return &backend.Step{Spans: []backend.Span{{Start: start, Tokens: make([]int32, columns), Pages: b.pages}}}
}

// measure times steps that run stage once for each layer, in a few rounds.
func (b *bench) measure(name string, step *backend.Step, layers []any, bytes, flops int, stage func(layer any)) {
	rounds := 1
	if step.Shape().Columns <= maxGraphColumns {
		rounds = 8
	}
	program := &backend.Program{Issue: func(*backend.Step) {
		for i := range rounds * len(layers) {
			stage(layers[i%len(layers)])
		}
	}}
	roof := b.made(benchRoofline()).(backend.Roofline)
	b.made(b.gpu.Run(step, program))
	b.Run(name, func(timed *testing.B) {
		for timed.Loop() {
			if _, err := b.gpu.Run(step, program); err != nil {
				timed.Fatal(err)
			}
		}
		seconds := timed.Elapsed().Seconds() / float64(timed.N*rounds*len(layers))
		timed.ReportMetric(0, "ns/op")
		timed.ReportMetric(seconds*1e6, "us")
		timed.ReportMetric(100*max(float64(bytes)/roof.BytesPerSecond, float64(flops)/roof.FLOPsPerSecond)/seconds, "%roofline")
	})
}

func (b *bench) layers(count int, construct func() (any, error)) (layers []any) {
	for range count {
		layers = append(layers, b.made(construct()))
	}
	return layers
}

func BenchmarkProduct(outer *testing.B) {
	for _, shape := range []struct {
		format     quant.Format
		rows, cols int
	}{{quant.Q4, 34816, 5120}, {quant.Q5, 5120, 17408}, {quant.Q5, 16384, 5120}, {quant.Q5, 5120, 6144}} {
		for _, route := range []string{"native", "sm_80"} {
			outer.Run(fmt.Sprintf("%s/%.2s_%dx%d", route, shape.format, shape.rows, shape.cols), func(outer *testing.B) {
				b := newBench(outer, benchColumns, Options{Portable: route == "sm_80"})
				runs, bytes := b.weights(shape.format, shape.rows, shape.cols)
				layers := b.layers(12, func() (any, error) { return b.gpu.NewMatrix(runs) })
				in, out := b.buffer(backend.Operand, shape.cols), b.made(b.gpu.NewBuffer(backend.PerColumn, shape.rows))
				product := func(w any) { b.gpu.NormProject(out, in, nil, w) }
				for _, columns := range []int{1, 4, 8, 16, benchColumns} {
					b.measure(fmt.Sprint("T=", columns), b.step(0, columns), layers, bytes, 2*shape.rows*shape.cols*columns, product)
				}
				if route == "sm_80" {
					for _, w := range layers {
						b.made(nil, b.gpu.AllowA8(w))
					}
					step := b.step(0, benchColumns)
					step.A8 = true
					b.measure("T=4096,A8", step, layers, bytes, 2*shape.rows*shape.cols*benchColumns, product)
				}
			})
		}
	}
}

func BenchmarkAttend(outer *testing.B) {
	const context = 65536
	for name, kind := range map[string]backend.CacheType{"bf16": backend.CacheBF16, "int8": backend.CacheInt8, "rk4v4": backend.CacheRK4V4} {
		outer.Run(name, func(outer *testing.B) {
			b := newBench(outer, context, Options{})
			spec := backend.AttentionSpec{Heads: 24, KVHeads: 4, HeadDim: 256, Gated: true, Cache: kind}
			layers := b.layers(4, func() (any, error) { return b.gpu.NewAttention(spec) })
			in, out := b.buffer(backend.PerColumn, spec.InputWidth()), b.buffer(backend.Operand, spec.OutputWidth())
			fill := &backend.Program{Issue: func(*backend.Step) {
				for _, layer := range layers {
					b.gpu.Append(in, layer)
				}
			}}
			for start := 0; start < context; start += benchColumns {
				b.made(b.gpu.Run(b.step(start, benchColumns), fill))
			}
			bytes := int(b.gpu.Device().PageBytes) * len(b.pages) / len(layers)
			for _, columns := range []int{1, 4, benchColumns} {
				flops := 4 * columns * (context - columns/2) * spec.OutputWidth()
				b.measure(fmt.Sprint("64K/T=", columns), b.step(context-columns, columns), layers, bytes, flops,
					func(layer any) { b.gpu.Attend(out, in, layer) })
			}
		})
	}
}

func BenchmarkRecur(outer *testing.B) {
	b := newBench(outer, 2*benchColumns, Options{})
	spec := backend.DeltaNetSpec{
		KeyHeads: 16, KeyDim: 128, ValueHeads: 48, ValueDim: 128, Taps: 4,
		ALog: noise(48), DtBias: noise(48), Norm: backend.NormSpec{Weight: noise(128), Eps: 1e-6},
	}
	spec.Convolution = noise(spec.Taps * spec.Channels())
	layers := b.layers(48, func() (any, error) { return b.gpu.NewDeltaNet(spec) })
	in, out := b.buffer(backend.PerColumn, spec.InputWidth()), b.buffer(backend.Operand, spec.OutputWidth())
	for _, columns := range []int{benchColumns, 1, 4} {
		bytes := 2*4*spec.OutputWidth()*spec.KeyDim + columns*(4*spec.InputWidth()+2*spec.OutputWidth())
		b.measure(fmt.Sprint("T=", columns), b.step(1, columns), layers, bytes, 0, func(layer any) { b.gpu.Recur(out, in, layer) })
	}
}

func BenchmarkExperts(outer *testing.B) {
	const hidden, width, routed, chosen = 2048, 512, 256, 8
	b := newBench(outer, benchColumns, Options{})
	expert := func(gateUp, down quant.Format) (backend.Expert, int) {
		gate, gateBytes := b.weights(gateUp, width, hidden)
		rows, downBytes := b.weights(down, hidden, width)
		return backend.Expert{Gate: gate, Up: gate, Down: rows}, 2*gateBytes + downBytes
	}
	one, expertBytes := expert(quant.Q4, quant.Q5)
	shared, sharedBytes := expert(quant.Q8, quant.Q8)
	spec := backend.ExpertsSpec{Shared: shared, Chosen: chosen}
	for range routed {
		spec.Routed = append(spec.Routed, one)
	}
	spec.Router, _ = b.weights(quant.BF16, routed+1, hidden)
	layers := b.layers(12, func() (any, error) { return b.gpu.NewExperts(spec) })
	x, norm := b.buffer(backend.PerColumn, hidden), b.made(b.gpu.NewNorm(backend.NormSpec{Weight: noise(hidden), Eps: 1e-6}))
	for _, columns := range []int{1, 4, benchColumns} {
		b.measure(fmt.Sprint("T=", columns), b.step(0, columns), layers, min(columns*chosen, routed)*expertBytes+sharedBytes,
			2*columns*(chosen+1)*3*width*hidden, func(layer any) { b.gpu.AddExperts(x, norm, layer) })
	}
}

func BenchmarkSample(outer *testing.B) {
	const tokens = 248320
	b := newBench(outer, benchColumns, Options{})
	samplers, logits := b.layers(1, func() (any, error) { return b.gpu.NewSampler(tokens) }), b.buffer(backend.PerOutput, tokens)
	for _, topK := range []int{20, tokens} {
		step := b.step(0, 1)
		step.Spans[0].Outputs, step.Spans[0].Draws = 1, []backend.Draw{{Temperature: 1, TopK: topK, TopP: 0.95, Uniform: 0.5}}
		b.measure(fmt.Sprint("top_k=", topK), step, samplers, 4*tokens, 0, func(sampler any) { b.gpu.Sample(logits, sampler) })
	}
}
