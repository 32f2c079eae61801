// Package conformance holds any backend to a float64 reference.
//
// [Run] drives every stage through the backend's public contract, on seeded
// random data, and compares each column with the formulas of package backend
// evaluated plainly on the decoded weights. Outputs, and the columns that a step
// does not use, are filled with NaN before each run. Each program is replayed
// with changing tokens, slots, pages and draws, as a backend that records it
// must allow.
package conformance

import (
	"hash/fnv"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	"ninferkit/runtime/internal/backend"
)

// Precision is the coarsest arithmetic that a backend may use.
type Precision int

const (
	// FP32 allows no rounding coarser than FP32's.
	FP32 Precision = iota
	// BF16 also allows operands, weights and the KV cache to be rounded to BF16.
	BF16
)

// Options say what to expect of a backend.
type Options struct {
	Precision Precision
	// Large adds the full shapes of the 27B and 35B models, which take a CPU minutes.
	Large bool
	// Brief leaves out the widest matrices and the longest sequences, for a
	// backend without SIMD.
	Brief bool
	// Minimal is briefer still: about one case of each kernel, in few steps, for
	// a run under a race checker.
	Minimal bool
	// AnyWidth expects a column's bits to be the same in steps of every width,
	// and not only in those of up to 16 columns.
	AnyWidth bool
}

// narrowColumns is the widest step in which every backend must give a column
// the same bits, so that verifying drafts agrees with plain decoding.
const narrowColumns = 16

// limits are the sizes of every backend that the suite opens.
var limits = backend.Limits{Columns: 300, Outputs: 20, Slots: 5, Context: 4200, Pages: 96}

// Run tests the backends that open makes, one at a time, and closes them.
func Run(t *testing.T, open func(backend.Limits) (backend.Backend, error), opts Options) {
	opts.Brief = opts.Brief || opts.Minimal
	groups := []struct {
		name string
		test func(*harness)
	}{
		{"Embed", testEmbed},
		{"NormProject", testNormProject},
		{"NormSwiGLU", testNormSwiGLU},
		{"AddProjection", testAddProjection},
		{"A8", testA8},
		{"AddExperts", testAddExperts},
		{"Normalize", testNormalize},
		{"Activate", testActivate},
		{"Convolve", testConvolve},
		{"Gather", testGather},
		{"Fetch", testFetch},
		{"Attend", testAttend},
		{"Pool", testPool},
		{"Recur", testRecur},
		{"Sample", testSample},
		{"Shortlist", testShortlist},
		{"Chain", testChain},
		{"Refusals", testRefusals},
	}
	for _, group := range groups {
		t.Run(group.name, func(t *testing.T) {
			b, err := open(limits)
			if err != nil {
				t.Fatalf("open: %v", err)
			}
			defer func() {
				if err := b.Close(); err != nil {
					t.Errorf("close: %v", err)
				}
			}()
			group.test(newHarness(t, b, opts))
		})
	}
}

// harness is one test with its backend. A failed call ends the test; a wrong
// result does not.
type harness struct {
	*testing.T
	Options
	backend backend.Backend
	rng     *rand.Rand
}

// newHarness seeds the data from the test's name, so that it is the same when
// the test runs alone.
func newHarness(t *testing.T, b backend.Backend, opts Options) *harness {
	seed := fnv.New64a()
	seed.Write([]byte(t.Name()))
	return &harness{t, opts, b, rand.New(rand.NewPCG(seed.Sum64(), 0))}
}

func (h *harness) subtest(name string, test func(*harness)) {
	h.Run(name, func(t *testing.T) { test(newHarness(t, h.backend, h.Options)) })
}

// made returns the handle that a method of [backend.Memory] made.
func (h *harness) made(handle any, err error) any {
	h.Helper()
	if err != nil {
		h.Fatalf("setting up: %v", err)
	}
	return handle
}

// check ends the test if a call between steps failed.
func (h *harness) check(err error) {
	h.Helper()
	h.made(nil, err)
}

// programOf returns a program whose stages do not depend on the step.
func programOf(issue func()) *backend.Program {
	return &backend.Program{Issue: func(*backend.Step) { issue() }}
}

// some returns a list, or only its first n elements under Options.Minimal.
func some[T any](h *harness, n int, list []T) []T {
	if h.Minimal {
		return list[:min(n, len(list))]
	}
	return list
}

func (h *harness) run(step *backend.Step, program *backend.Program) []int32 {
	h.Helper()
	tokens, err := h.backend.Run(step, program)
	if err != nil {
		h.Fatalf("step of %+v: %v", step.Shape(), err)
	}
	return tokens
}

// buffer is a backend's buffer with its shape.
type buffer struct {
	handle         backend.Buffer
	width, columns int
}

func (h *harness) buffer(kind backend.BufferKind, width int) buffer {
	h.Helper()
	b := buffer{h.made(h.backend.NewBuffer(kind, width)), width, limits.Columns}
	if kind == backend.PerOutput {
		b.columns = limits.Outputs
	}
	return b
}

// write fills the first columns of b, and poisons those that follow.
func (h *harness) write(b buffer, columns [][]float32) {
	h.Helper()
	values := nans(min(len(columns)+narrowColumns, b.columns) * b.width)
	for c, column := range columns {
		copy(values[c*b.width:], column)
	}
	if err := h.backend.Write(b.handle, values); err != nil {
		h.Fatalf("write: %v", err)
	}
}

// poison fills at least the first n columns of b with NaN.
func (h *harness) poison(b buffer, n int) {
	h.Helper()
	h.write(b, make([][]float32, n))
}

func (h *harness) read(b buffer, n int) [][]float32 {
	h.Helper()
	values := nans(n * b.width)
	if err := h.backend.Read(values, b.handle); err != nil {
		h.Fatalf("read: %v", err)
	}
	return slices.Collect(slices.Chunk(values, b.width))
}

func nans(n int) []float32 { return slices.Repeat([]float32{float32(math.NaN())}, n) }

// freshStep returns a step that starts one sequence of each length.
func freshStep(lengths ...int) *backend.Step {
	step, page := &backend.Step{}, int32(0)
	for slot, n := range lengths {
		span := backend.Span{Slot: slot, Tokens: make([]int32, n)}
		for ; len(span.Pages)*backend.PageTokens < n; page++ {
			span.Pages = append(span.Pages, page)
		}
		step.Spans = append(step.Spans, span)
	}
	return step
}

// parallel calls f for 0 to n-1 on all cores, since the time that the reference
// takes is time that a device is held.
func parallel(n int, f func(i int)) {
	var wg sync.WaitGroup
	threads := runtime.GOMAXPROCS(0)
	for thread := range threads {
		wg.Go(func() {
			for i := thread * n / threads; i < (thread+1)*n/threads; i++ {
				f(i)
			}
		})
	}
	wg.Wait()
}
