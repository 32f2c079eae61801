// Package cuda is the backend for NVIDIA GPUs from sm_80 on.
//
// It calls the driver through purego and carries its kernels as a fatbin, so a
// user needs neither cgo nor the CUDA toolkit. The kernels' sources are in the
// folder kernels.
//
// Operands are BF16. The residual stream, all sums, the
// recurrent state and the logits are FP32.
package cuda

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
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
	Portable        bool // use nothing that sm_80 lacks
}

// readEnvironment lets a whole program run as it would on another card.
func (o *Options) readEnvironment() error {
	o.Portable = o.Portable || os.Getenv("NINFER_CUDA_PORTABLE") != ""
	if text := os.Getenv("NINFER_CUDA_SMS"); text != "" {
		count, err := strconv.ParseUint(text, 10, 10)
		if err != nil {
			return fmt.Errorf("NINFER_CUDA_SMS must be a number of multiprocessors below 1024, not %q", text)
		}
		o.Multiprocessors = int(count)
	}
	return nil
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

	// The layers whose caches and states are resized and copied together.
	attentions []*attentionArgs
	deltaNets  []*deltaArgs
}

var _ backend.Backend = (*Backend)(nil)

// New opens a GPU. If there is none to use, the error wraps [ErrUnavailable].
func New(limits backend.Limits, options Options) (*Backend, error) {
	card, err := openCard(options.Ordinal)
	if err != nil {
		return nil, err
	}
	if err := options.readEnvironment(); err != nil {
		return nil, err
	}
	b := &Backend{card: *card, limits: limits, options: options, graphs: map[graphKey]uintptr{}, launcher: newLauncher()}
	b.workspace.experts = map[expertsShape]*expertsWorkspace{}
	if options.Multiprocessors > 0 {
		b.card.multiprocessors = options.Multiprocessors
	}
	if options.SharedBytes > 0 {
		b.card.sharedBytes = min(options.SharedBytes, card.sharedBytes)
		b.card.hopper = false // its kernels need all that an H100 has
	}
	if options.Portable {
		b.card.overlaps, b.card.hopper = false, false
	}
	err = b.do(func() {
		b.call(cuStreamCreate, uintptr(unsafe.Pointer(&b.stream)), streamNonBlocking)
		b.allocateStep(0)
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
	if err := b.limits.Check(step); err != nil {
		return nil, err
	}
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
	device := backend.Device{Kind: "cuda", Name: b.card.name, Allocated: b.memory.allocated, PrefersA8: b.card.prefersA8}
	for _, layer := range b.attentions {
		device.PageBytes += int64(layer.pageBytes(&layer.keys) + layer.pageBytes(&layer.values))
	}
	// A card that cannot say has nothing free, and the next call reports why.
	_ = b.do(func() { device.Free = b.freeBytes() })
	return device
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
