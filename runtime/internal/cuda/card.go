package cuda

import (
	_ "embed"
	"fmt"
	"runtime"
	"sync"
	"unsafe"
)

//go:embed kernels.fatbin
var fatbin []byte

// A kernel is one function of the fatbin, as an index into kernelNames.
type kernel int

var kernelNames []string

func declareKernel(name string) kernel {
	kernelNames = append(kernelNames, name)
	return kernel(len(kernelNames) - 1)
}

// A card is a GPU with our kernels loaded. It stays open for the life of the
// process, because making a context takes a third of a second.
type card struct {
	name            string
	context         uintptr
	functions       []uintptr // by kernel
	multiprocessors int
	sharedBytes     int  // the most that one block can have
	overlaps        bool // a kernel can start before the previous one ends
	hopper          bool // the kernels that use wgmma are there
	prefersA8       bool
}

var (
	cardsMu sync.Mutex
	cards   = map[int]*card{}
)

func openCard(ordinal int) (*card, error) {
	version, err := startDriver()
	if err != nil {
		return nil, err
	}
	cardsMu.Lock()
	defer cardsMu.Unlock()
	if cards[ordinal] == nil {
		c, err := newCard(ordinal, version)
		if err != nil {
			return nil, err
		}
		cards[ordinal] = c
	}
	return cards[ordinal], nil
}

func newCard(ordinal, driverVersion int) (*card, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	var d calls
	var count, device int32
	d.call(cuDeviceGetCount, uintptr(unsafe.Pointer(&count)))
	if d.err == nil && ordinal >= int(count) {
		return nil, fmt.Errorf("%w: there is no device %d; the driver sees %d, numbered from 0", ErrUnavailable, ordinal, count)
	}
	var name [256]byte
	d.call(cuDeviceGet, uintptr(unsafe.Pointer(&device)), uintptr(ordinal))
	d.call(cuDeviceGetName, uintptr(unsafe.Pointer(&name)), uintptr(len(name)-1), uintptr(device))
	attribute := func(which uintptr) int {
		var value int32
		d.call(cuDeviceGetAttribute, uintptr(unsafe.Pointer(&value)), which, uintptr(device))
		return int(value)
	}
	c := &card{
		name:            goString(&name[0]),
		multiprocessors: attribute(attributeMultiprocessors),
		sharedBytes:     attribute(attributeSharedOptIn),
	}
	major, minor := attribute(attributeMajor), attribute(attributeMinor)
	if d.err == nil && major < 8 {
		return nil, fmt.Errorf("%w: the %s is sm_%d%d, and the kernels need sm_80 or later", ErrUnavailable, c.name, major, minor)
	}
	d.call(cuDevicePrimaryCtxRetain, uintptr(unsafe.Pointer(&c.context)), uintptr(device))
	d.call(cuCtxSetCurrent, c.context)
	architecture := c.loadKernels(&d)
	if d.err != nil {
		return nil, fmt.Errorf("starting GPU %d: %w", ordinal, d.err)
	}
	// Code compiled from the sm_80 fallback never waits for its predecessor, and
	// graphs record overlapping launches only from CUDA 12.3 on.
	c.overlaps = architecture >= 90 && driverVersion >= 12030
	c.hopper = architecture == 90
	// GeForce cards multiply int8 four times as fast as BF16. On the others it is
	// twice, and applying the scales takes that gain back.
	c.prefersA8 = major == 8 && minor > 0 || major == 12
	return c, nil
}

// sharedPercent returns how much of an SM's fast memory is to be shared memory.
// Kernels share an SM only if they agree on that. Hopper can spare some as L1 for
// activations, and still hold two blocks of attention.
func (c *card) sharedPercent() int {
	const wanted = 162 << 10
	return min(100, 100*wanted/c.sharedBytes)
}

// wholeSM returns the shared memory that keeps two blocks off one SM. Blocks that
// start early would otherwise pair up on the first SMs to fall free.
func (c *card) wholeSM() int { return c.sharedBytes/2 + 1024 }

// loadKernels returns the architecture that the loaded code was written for.
func (c *card) loadKernels(d *calls) int {
	var module uintptr
	var architecture int32
	// The driver wants the image aligned, which embedding does not promise.
	image := make([]uint64, (len(fatbin)+7)/8)
	copy(bytesOf(image), fatbin)
	d.call(cuModuleLoadData, uintptr(unsafe.Pointer(&module)), uintptr(unsafe.Pointer(&image[0])))
	for _, name := range kernelNames {
		var function uintptr
		var staticShared int32
		text := append([]byte(name), 0)
		d.call(cuModuleGetFunction, uintptr(unsafe.Pointer(&function)), module, uintptr(unsafe.Pointer(&text[0])))
		d.call(cuFuncGetAttribute, uintptr(unsafe.Pointer(&architecture)), functionPTXVersion, function)
		d.call(cuFuncGetAttribute, uintptr(unsafe.Pointer(&staticShared)), functionStaticShared, function)
		d.call(cuFuncSetAttribute, function, functionDynamicShared, uintptr(c.sharedBytes-int(staticShared)))
		d.call(cuFuncSetAttribute, function, functionSharedCarveout, uintptr(c.sharedPercent()))
		c.functions = append(c.functions, function)
	}
	runtime.KeepAlive(image)
	return int(architecture)
}
