// Package cpu runs a model's stages on the host's cores.
//
// Weights are read where they lie, usually in a mapped file, and caches cost
// memory only once they are used. A step allocates nothing.
//
// Every sum is taken in an order that the model's geometry alone fixes, so a
// column's result is the same bits whatever the width of the step, the other
// columns and the number of threads. It does depend on the set of [kernels]:
// AVX2 where the processor has it, with AVX-512 for most of the hot loops, and
// portable Go elsewhere or under the build tag noasm.
package cpu

import (
	"errors"
	"fmt"
	"runtime"

	"ninferkit/runtime/internal/backend"
)

// Options choose how a [Backend] computes.
type Options struct {
	// Exact keeps activations and unquantized caches in FP32. Otherwise quantized
	// weights meet activations as 16-bit integers with one scale per group, and
	// a cache of type CacheBF16 is BF16.
	Exact bool
	// Threads is the number of threads that compute; 0 means one per core.
	Threads int
}

// Backend implements [backend.Backend] on the CPU.
type Backend struct {
	limits  backend.Limits
	exact   bool
	kernels *kernels
	pool    *pool
	arena   arena
	pages   arena // the KV pool, which can be replaced
	budget  int64 // the memory that was available at the start
	closed  bool

	caches    []*kvCache
	deltaNets []*deltaNetLayer

	// The current step.
	step    *backend.Step
	columns []column
	outputs []int // the column of each output
	draws   []draws
	drawn   []int32
	err     error // the first failure of a stage

	// One stage runs at a time, so all layers share these jobs and their scratch.
	input     inputJob
	product   productJob
	experts   expertsJob
	attention attentionJob
	deltaNet  deltaNetJob
	sampling  samplingJob
	shortlist shortlistJob
	pointwise pointwiseJob
}

var _ backend.Backend = (*Backend)(nil)

var errClosed = errors.New("the CPU backend is closed")

// New starts a backend, which holds its threads until Close.
func New(limits backend.Limits, opts Options) (*Backend, error) {
	return newBackend(limits, opts, fastestKernels())
}

func newBackend(limits backend.Limits, opts Options, k *kernels) (*Backend, error) {
	if min(limits.Columns, limits.Outputs, limits.Slots, limits.Context) < 1 || limits.Pages < 0 {
		return nil, fmt.Errorf("the limits of a backend must be positive, not %+v", limits)
	}
	if opts.Threads < 0 || opts.Threads > maxThreads {
		return nil, fmt.Errorf("cannot run on %d threads; give 1 to %d, or 0 for one per core", opts.Threads, maxThreads)
	}
	if opts.Threads == 0 {
		opts.Threads = runtime.GOMAXPROCS(0)
	}
	return &Backend{limits: limits, exact: opts.Exact, kernels: k, budget: availableMemory(), pool: newPool(opts.Threads, k)}, nil
}

// Run implements [backend.Backend].
func (b *Backend) Run(step *backend.Step, program *backend.Program) ([]int32, error) {
	if b.closed {
		return nil, errClosed
	}
	if err := b.limits.Check(step); err != nil {
		return nil, err
	}
	b.begin(step)
	program.Issue(step)
	if b.err != nil {
		return nil, b.err
	}
	return b.drawn, nil
}

// fail records a stage's failure for Run to report.
func (b *Backend) fail(format string, args ...any) {
	if b.err == nil {
		b.err = fmt.Errorf(format, args...)
	}
}

// Device implements [backend.Backend]. Allocated leaves out the weights, and
// includes caches that have not been touched yet.
func (b *Backend) Device() backend.Device {
	name := fmt.Sprintf("%s CPU (%s kernels, threads: %d)", runtime.GOARCH, b.kernels.name, b.pool.size())
	device := backend.Device{Kind: "cpu", Name: name, Allocated: b.arena.bytes + b.pages.bytes}
	device.Free = max(b.budget-device.Allocated, 0)
	device.PrefersA8 = b.kernels.a8 != nil && !b.exact
	for _, cache := range b.caches {
		device.PageBytes += int64(cache.pageBytes())
	}
	return device
}

// Close implements [backend.Backend].
func (b *Backend) Close() error {
	if b.closed {
		return nil
	}
	b.closed = true
	b.pool.close()
	return errors.Join(b.arena.release(), b.pages.release())
}

func ceilDiv(n, unit int) int { return (n + unit - 1) / unit }

func roundUp(n, unit int) int { return ceilDiv(n, unit) * unit }
