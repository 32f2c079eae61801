// Package cuda is the backend for NVIDIA GPUs from sm_80 on.
//
// It calls the driver through purego and carries its kernels as a fatbin, so a
// user needs neither cgo nor the CUDA toolkit. The kernels' sources are in the
// folder kernels, and each Go file here launches the kernels of its own name.
//
// Operands and the KV cache are BF16. The residual stream, all sums, the
// recurrent state and the logits are FP32.
package cuda

import (
	"errors"
	"runtime"
	"unsafe"

	"ninferkit/runtime/internal/backend"
)

// Options configure [New].
type Options struct {
	Ordinal   int   // which GPU
	MemoryCap int64 // the most bytes to allocate; 0 means no cap
	NoGraphs  bool

	// These let one card test the launches that other cards get.
	Multiprocessors int  // plan for this many; 0 asks the card
	SharedBytes     int  // plan for this much per block; 0 asks the card
	NoOverlap       bool // as before sm_90
}

// Backend implements [backend.Backend] on one GPU.
type Backend struct {
	calls
	card    card
	limits  backend.Limits
	options Options
	stream  uintptr

	launcher  *launcher
	memory    memory
	uploader  uploader
	step      deviceStep
	graphs    map[graphKey]uintptr
	workspace workspace
}

var _ backend.Backend = (*Backend)(nil)

// New opens a GPU. If there is none to use, the error wraps [ErrUnavailable].
func New(limits backend.Limits, options Options) (*Backend, error) {
	card, err := openCard(options.Ordinal)
	if err != nil {
		return nil, err
	}
	b := &Backend{card: *card, limits: limits, options: options, graphs: map[graphKey]uintptr{}, launcher: newLauncher()}
	if options.Multiprocessors > 0 {
		b.card.multiprocessors = options.Multiprocessors
	}
	if options.SharedBytes > 0 {
		b.card.sharedBytes = min(options.SharedBytes, card.sharedBytes)
	}
	b.card.overlaps = card.overlaps && !options.NoOverlap
	err = b.do(func() {
		b.call(cuStreamCreate, uintptr(unsafe.Pointer(&b.stream)), streamNonBlocking)
		b.allocateStep()
	})
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// do runs driver calls and returns the first error among them. A context belongs
// to an OS thread, so the goroutine is held on one meanwhile.
func (b *Backend) do(work func()) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	b.err = nil
	b.call(cuCtxSetCurrent, b.card.context)
	work()
	return b.err
}

// create is do for work that makes an object.
func create[T any](b *Backend, build func() T) (any, error) {
	var object T
	if err := b.do(func() { object = build() }); err != nil {
		return nil, err
	}
	return object, nil
}

func (b *Backend) synchronize() { b.call(cuStreamSynchronize, b.stream) }

// Run implements [backend.Backend].
func (b *Backend) Run(step *backend.Step, program *backend.Program) ([]int32, error) {
	err := b.do(func() {
		b.releaseUploader()
		b.uploadStep(step)
		if b.options.NoGraphs || b.step.shape.Columns > maxGraphColumns {
			program.Issue(step)
		} else {
			b.call(cuGraphLaunch, b.graphFor(step, program), b.stream)
		}
		b.synchronize()
	})
	if err != nil {
		return nil, err
	}
	return b.step.drawn[:b.step.shape.Draws], nil
}

// Device implements [backend.Backend].
func (b *Backend) Device() backend.Device {
	return backend.Device{Kind: "cuda", Name: b.card.name, Allocated: b.memory.allocated}
}

// Close implements [backend.Backend].
func (b *Backend) Close() error {
	defer b.launcher.pinner.Unpin()
	return b.do(func() {
		b.synchronize()
		b.dropGraphs()
		b.freeAll()
		if b.stream != 0 {
			b.call(cuStreamDestroy, b.stream)
			b.stream = 0
		}
	})
}
