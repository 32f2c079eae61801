package cuda

import (
	"errors"
	"fmt"
	"unsafe"
)

// A pointer is an address in device memory.
type pointer uint64

func (p pointer) plus(bytes int) pointer { return p + pointer(bytes) }

// memory records what a backend must free.
type memory struct {
	device    map[pointer]int64 // sizes
	host      map[*byte]bool
	allocated int64
}

const memoryAdvice = "shorten the context, the KV capacity or the prefill chunk, or convert with a smaller recipe"

// driverReserve is what the context, the kernels and the graphs take. It counts
// against the cap, which is meant as the driver measures it.
const driverReserve = 768 << 20

// allocationSize rounds as the driver does: large blocks take whole 2 MiB pages.
func allocationSize(bytes int) int64 {
	if bytes > 1<<20 {
		return int64(roundUp(bytes, 2<<20))
	}
	return int64(roundUp(bytes, 512))
}

// freeBytes returns what can still be allocated.
func (b *Backend) freeBytes() int64 {
	const graphReserve = 128 << 20
	var free, total uintptr
	b.call(cuMemGetInfo, uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
	bytes := int64(free) - graphReserve
	if limit := b.options.MemoryCap; limit > 0 {
		bytes = min(bytes, limit-driverReserve-b.memory.allocated)
	}
	return max(bytes, 0)
}

// allocate returns zeroed device memory.
func (b *Backend) allocate(bytes int) pointer {
	size := allocationSize(bytes)
	if limit := b.options.MemoryCap; limit > 0 && b.memory.allocated+size > limit-driverReserve {
		b.fail(fmt.Errorf("the model needs more than the cap of %d MiB of GPU memory; raise the cap, %s", limit>>20, memoryAdvice))
	}
	if b.err != nil {
		return 0
	}
	var p pointer
	b.call(cuMemAlloc, uintptr(unsafe.Pointer(&p)), uintptr(max(bytes, 1)))
	if failure, ok := errors.AsType[*driverError](b.err); ok && failure.result == resultOutOfMemory {
		b.err = fmt.Errorf("the %s is out of memory with %d MiB allocated and %d MiB more asked for; %s",
			b.card.name, b.memory.allocated>>20, ceilDiv(bytes, 1<<20), memoryAdvice)
	}
	if b.err != nil {
		return 0
	}
	if b.memory.device == nil {
		b.memory.device = map[pointer]int64{}
	}
	b.memory.device[p] = size
	b.memory.allocated += size
	b.call(cuMemsetD8Async, uintptr(p), 0, uintptr(bytes), b.stream)
	return p
}

// free releases device memory that no queued kernel uses any more.
func (b *Backend) free(p pointer) {
	if bytes, ok := b.memory.device[p]; ok {
		b.call(cuMemFree, uintptr(p))
		b.memory.allocated -= bytes
		delete(b.memory.device, p)
	}
}

// allocateHost returns page-locked memory, which copies need to be asynchronous
// and which kernels can address.
func (b *Backend) allocateHost(bytes int) []byte {
	var p *byte
	b.call(cuMemAllocHost, uintptr(unsafe.Pointer(&p)), uintptr(bytes))
	if b.err != nil {
		return nil
	}
	if b.memory.host == nil {
		b.memory.host = map[*byte]bool{}
	}
	b.memory.host[p] = true
	return unsafe.Slice(p, bytes)
}

func (b *Backend) freeHost(p *byte) {
	if b.memory.host[p] {
		b.call(cuMemFreeHost, uintptr(unsafe.Pointer(p)))
		delete(b.memory.host, p)
	}
}

func (b *Backend) freeAll() {
	for p := range b.memory.device {
		b.free(p)
	}
	for p := range b.memory.host {
		b.freeHost(p)
	}
}

// copyIn queues a copy to the device. Ordinary memory has been read when it
// returns; page-locked memory must stay unchanged until the copy has run.
func (b *Backend) copyIn(to pointer, from []byte) {
	b.call(cuMemcpyHtoDAsync, uintptr(to), uintptr(unsafe.Pointer(unsafe.SliceData(from))), uintptr(len(from)), b.stream)
}

// copyOut copies from the device and waits for the copy.
func (b *Backend) copyOut(to []byte, from pointer) {
	b.call(cuMemcpyDtoHAsync, uintptr(unsafe.Pointer(unsafe.SliceData(to))), uintptr(from), uintptr(len(to)), b.stream)
	b.synchronize()
}

// copyWithin queues a copy between two equal parts of one allocation.
func (b *Backend) copyWithin(base pointer, dst, src, partBytes int) {
	b.call(cuMemcpyDtoDAsync, uintptr(base.plus(dst*partBytes)), uintptr(base.plus(src*partBytes)), uintptr(partBytes), b.stream)
}

// upload returns a device copy of values, or the null pointer for none.
func upload[T any](b *Backend, values []T) pointer {
	if len(values) == 0 {
		return 0
	}
	data := bytesOf(values)
	p := b.allocate(len(data))
	b.copyIn(p, data)
	return p
}

func bytesOf[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*sizeOf[T]())
}

func valuesOf[T any](data []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/sizeOf[T]())
}

func sizeOf[T any]() int {
	var zero T
	return int(unsafe.Sizeof(zero))
}
