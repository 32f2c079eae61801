package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ninferkit/format/quant"
	"ninferkit/runtime/internal/backend"
)

var testLimits = backend.Limits{Columns: 150, Outputs: 2, Slots: 2, Context: 640, Pages: 10}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(tb testing.TB, limits backend.Limits, opts Options) *Backend {
	b := must(New(limits, opts))
	tb.Cleanup(func() {
		if err := b.Close(); err != nil {
			tb.Error(err)
		}
	})
	return b
}

// randomValues returns normal values that depend on n alone.
func randomValues(n int) []float32 {
	rng, values := rand.New(rand.NewPCG(uint64(n), 1)), make([]float32, n)
	for i := range values {
		values[i] = float32(rng.NormFloat64())
	}
	return values
}

func randomMatrix(format quant.Format, rows, cols int) []quant.Matrix {
	return []quant.Matrix{must(quant.Quantize(format, rows, cols, randomValues(rows*cols)))}
}

// filled returns a buffer of random columns.
func filled(b *Backend, width int) backend.Buffer {
	x := must(b.NewBuffer(backend.PerColumn, width))
	copy(x.(*buffer).values, randomValues(b.limits.Columns*width))
	return x
}

// stepOf returns a step of one span.
func stepOf(start, tokens int) *backend.Step {
	span := backend.Span{Start: start, Tokens: make([]int32, tokens)}
	for page := range ceilDiv(start+tokens, pageTokens) {
		span.Pages = append(span.Pages, int32(page))
	}
	return &backend.Step{Spans: []backend.Span{span}}
}

func deltaNetSpec(keyHeads, valueHeads, dim int) backend.DeltaNetSpec {
	spec := backend.DeltaNetSpec{
		KeyHeads: keyHeads, KeyDim: dim, ValueHeads: valueHeads, ValueDim: dim, Taps: 4,
		ALog: randomValues(valueHeads), DtBias: randomValues(valueHeads), Norm: backend.NormSpec{Weight: randomValues(dim), Eps: 1e-6},
	}
	spec.Convolution = randomValues(spec.Taps * spec.Channels())
	return spec
}

func expertsSpec(experts, chosen, hidden, width int) backend.ExpertsSpec {
	gate, down := randomMatrix(quant.Q4, width, hidden), randomMatrix(quant.Q5, hidden, width)
	own := func(m []quant.Matrix) []quant.Matrix {
		c := m[0]
		c.Base, c.High, c.Scales = slices.Clone(c.Base), slices.Clone(c.High), slices.Clone(c.Scales)
		return []quant.Matrix{c}
	}
	spec := backend.ExpertsSpec{Router: randomMatrix(quant.BF16, experts+1, hidden), Shared: backend.Expert{Gate: gate, Up: gate, Down: down}, Chosen: chosen}
	for range experts {
		spec.Routed = append(spec.Routed, backend.Expert{Gate: own(gate), Up: own(gate), Down: own(down)})
	}
	return spec
}

// toyModel returns a program of the main stages, in which no width is a multiple of
// 8, and its logits.
func toyModel(b *Backend) (*backend.Program, backend.Buffer) {
	const hidden, inner, tokens = 203, 331, 97
	attention := backend.AttentionSpec{Heads: 7, KVHeads: 1, HeadDim: 22, Rope: backend.Rope{Frequencies: []float64{1, 0.1}, Axes: []int{0, 0}}}
	deltaNet := deltaNetSpec(1, 3, 10)
	matrix := func(format quant.Format, rows, cols int) backend.Matrix {
		return must(b.NewMatrix(randomMatrix(format, rows, cols)))
	}
	norm := must(b.NewNorm(backend.NormSpec{Weight: randomValues(hidden), Eps: 1e-6}))
	table, sampler, x := matrix(quant.Q6, tokens, hidden), must(b.NewSampler(tokens)), filled(b, hidden)
	mixer := func(inWidth, outWidth int, stage func(out, in backend.Buffer)) func() {
		in, out := filled(b, inWidth), filled(b, outWidth)
		first, second := matrix(quant.Q8, inWidth, hidden), matrix(quant.BF16, hidden, outWidth)
		return func() {
			b.NormProject(in, x, norm, first)
			stage(out, in)
			b.AddProjection(x, second, out)
		}
	}
	cache, state := must(b.NewAttention(attention)), must(b.NewDeltaNet(deltaNet))
	attend := mixer(attention.InputWidth(), attention.OutputWidth(), func(out, in backend.Buffer) { b.Attend(out, in, cache) })
	recur := mixer(deltaNet.InputWidth(), deltaNet.OutputWidth(), func(out, in backend.Buffer) { b.Recur(out, in, state) })
	gateUp := must(b.NewGatedMatrix(randomMatrix(quant.Q4, inner, hidden), randomMatrix(quant.FP32, inner, hidden)))
	down, operand := matrix(quant.Q5, hidden, inner), filled(b, inner)
	last, logits := must(b.NewBuffer(backend.PerOutput, hidden)), must(b.NewBuffer(backend.PerOutput, tokens))
	experts := must(b.NewExperts(expertsSpec(5, 2, hidden, 27)))
	if err := b.AllowA8(gateUp); err != nil {
		panic(err)
	}
	return &backend.Program{Issue: func(*backend.Step) {
		b.Embed(x, table)
		attend()
		recur()
		b.NormSwiGLU(operand, x, norm, gateUp)
		b.AddProjection(x, down, operand)
		b.AddExperts(x, norm, experts)
		b.Gather(last, x)
		b.NormProject(logits, last, norm, table)
		b.Sample(logits, sampler)
	}}, logits
}

// drawingStep is stepOf with varied tokens and a draw.
func drawingStep(start, tokens int) *backend.Step {
	step := stepOf(start, tokens)
	span := &step.Spans[0]
	for i := range span.Tokens {
		span.Tokens[i] = int32((start + i) * 31 % 97)
	}
	span.Outputs, span.Draws = 1, []backend.Draw{{Temperature: 1, TopK: 20, TopP: 1, Uniform: 0.5}}
	return step
}

func TestBitsDependOnNeitherThreadsNorChunks(t *testing.T) {
	logitsAfter := func(opts Options, chunks ...int) []float32 {
		b := open(t, testLimits, opts)
		program, logits := toyModel(b)
		start := 0
		for _, n := range chunks {
			step := drawingStep(start, n)
			step.A8 = !opts.Exact
			must(b.Run(step, program))
			start += n
		}
		return slices.Clone(logits.(*buffer).column(0))
	}
	for _, exact := range []bool{false, true} {
		want := logitsAfter(Options{exact, 1}, 150, 150)
		for _, threads := range []int{2, 7} {
			// NaN is unequal to itself, so this also checks that there is none.
			if got := logitsAfter(Options{exact, threads}, 1, 3, 129, 8, 150, 4, 4, 1); !slices.Equal(got, want) {
				t.Errorf("exact = %v, %d threads: logits start %v, want %v", exact, threads, got[:4], want[:4])
			}
		}
	}
}

func TestExpertsAreRoutedInBatches(t *testing.T) {
	const hidden, columns = 64, expertColumns + 3
	b := open(t, backend.Limits{Columns: columns, Outputs: 1, Slots: 1, Context: columns, Pages: 9}, Options{Threads: 2})
	experts, x := must(b.NewExperts(expertsSpec(4, 2, hidden, 16))), filled(b, hidden).(*buffer)
	first, last := x.column(0), x.column(columns-1)
	copy(last, first)
	before := first[0]
	must(b.Run(stepOf(0, columns), &backend.Program{Issue: func(*backend.Step) { b.AddExperts(x, nil, experts) }}))
	if first[0] == before || !slices.Equal(first, last) {
		t.Errorf("equal columns that started with %v became %v and %v", before, first[:4], last[:4])
	}
}

func TestStepsDoNotAllocate(t *testing.T) {
	b := open(t, testLimits, Options{Threads: 2})
	program, _ := toyModel(b)
	for _, step := range []*backend.Step{drawingStep(0, 20), drawingStep(300, 1)} {
		if n := testing.AllocsPerRun(20, func() { must(b.Run(step, program)) }); n != 0 {
			t.Errorf("a step of %+v allocates %v times", step.Shape(), n)
		}
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func TestStagesRefuseWhatTheyCannotRead(t *testing.T) {
	b := open(t, testLimits, Options{Threads: 2})
	program, _ := toyModel(b)
	tests := map[string]func(span *backend.Span){
		"a record of 0":   func(span *backend.Span) { span.Start, span.Replay = 4, 1 },
		"mask of 3 words": func(span *backend.Span) { span.Draws[0].Mask = make([]uint32, 3) },
		"token 97":        func(span *backend.Span) { span.Tokens[1] = 97 },
		"token -2":        func(span *backend.Span) { span.Tokens[1] = -2 },
	}
	for text, spoil := range tests {
		t.Run(text, func(t *testing.T) {
			step := drawingStep(0, 4)
			spoil(&step.Spans[0])
			_, err := b.Run(step, program)
			wantError(t, err, text)
			if tokens, err := b.Run(drawingStep(0, 4), program); err != nil || tokens[0] == backend.NoToken {
				t.Errorf("the next step gave %v, %v", tokens, err)
			}
		})
	}
}

func TestBadObjectsAreRefused(t *testing.T) {
	b := open(t, testLimits, Options{Threads: 1})
	errorOf := func(_ any, err error) error { return err }
	cut := randomMatrix(quant.Q5, 4, 128)
	cut[0].High = cut[0].High[1:]
	closed := open(t, testLimits, Options{})
	gone := filled(closed, 4)
	if err := closed.Close(); err != nil {
		t.Fatal(err)
	}
	tests := map[string]error{
		"must be positive":      errorOf(New(backend.Limits{}, Options{})),
		"-1 threads":            errorOf(New(testLimits, Options{Threads: -1})),
		"at least one run":      errorOf(b.NewMatrix(nil)),
		"do not hold a 4 x 128": errorOf(b.NewMatrix(cut)),
		"format int32":          errorOf(b.NewMatrix([]quant.Matrix{{Format: quant.Int32}})),
		"run 1 has 64 columns":  errorOf(b.NewMatrix(slices.Concat(randomMatrix(quant.Q4, 2, 128), randomMatrix(quant.Q4, 2, 64)))),
		"up is 3 x 64":          errorOf(b.NewGatedMatrix(randomMatrix(quant.Q4, 2, 64), randomMatrix(quant.Q4, 3, 64))),
		"cannot share 2":        errorOf(b.NewAttention(backend.AttentionSpec{Heads: 3, KVHeads: 2, HeadDim: 8})),
		"do not make a Delta":   errorOf(b.NewDeltaNet(deltaNetSpec(2, 3, 8))),
		"cannot be quantized":   errorOf(b.NewAttention(backend.AttentionSpec{Heads: 1, KVHeads: 1, HeadDim: 72, Cache: backend.CacheInt8})),
		"cannot choose 3 of 2":  errorOf(b.NewExperts(expertsSpec(2, 3, 64, 8))),
		"cannot have 2 biases":  errorOf(b.NewNorm(backend.NormSpec{Weight: randomValues(3), Bias: randomValues(2)})),
		"applies to matrices":   b.AllowA8(filled(b, 4)),
		"cannot have -1 pages":  b.ResizePool(-1),
		"cannot copy page 10":   b.CopyPage(0, 10),
		"to slot 2":             b.CopySlot(2, 0),
		"cannot reserve":        errorOf(b.NewBuffer(backend.PerColumn, math.MaxInt/2)),
		"not whole columns":     b.Write(filled(b, 4), make([]float32, 5)),
		"closed":                closed.Read(make([]float32, 4), gone),
	}
	for text, err := range tests {
		t.Run(text, func(t *testing.T) { wantError(t, err, text) })
	}
}
