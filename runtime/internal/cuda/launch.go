package cuda

import (
	"runtime"
	"unsafe"
)

const warpThreads = 32

// grid is the size of a launch. Zero block counts along y and z mean one.
type grid struct {
	x, y, z     int
	threads     int
	sharedBytes int
}

// launcher is the block of memory that the driver reads during a launch.
type launcher struct {
	config    launchConfig
	attribute launchAttribute
	parameter unsafe.Pointer
	argument  [64]uint64
	pinner    runtime.Pinner
}

// launchConfig is the driver's CUlaunchConfig.
type launchConfig struct {
	grid, block    [3]uint32
	sharedBytes    uint32
	stream         uintptr
	attributes     *launchAttribute
	attributeCount uint32
}

// launchAttribute is the driver's CUlaunchAttribute.
type launchAttribute struct {
	id    uint32
	value [8]uint64
}

func newLauncher() *launcher {
	l := &launcher{attribute: launchAttribute{id: launchOverlapAllowed, value: [8]uint64{1}}}
	l.pinner.Pin(l)
	l.parameter = unsafe.Pointer(&l.argument)
	return l
}

// launch queues a kernel. args is the twin of the struct that the kernel takes.
func launch[Args any](b *Backend, k kernel, g grid, args Args) {
	l := b.launcher
	*(*Args)(unsafe.Pointer(&bytesOf(l.argument[:])[:unsafe.Sizeof(args)][0])) = args
	l.config = launchConfig{
		grid:        [3]uint32{uint32(g.x), uint32(max(g.y, 1)), uint32(max(g.z, 1))},
		block:       [3]uint32{uint32(g.threads), 1, 1},
		sharedBytes: uint32(g.sharedBytes),
		stream:      b.stream,
		attributes:  &l.attribute,
	}
	if b.card.overlaps {
		l.config.attributeCount = 1
	}
	b.call(cuLaunchKernelEx, uintptr(unsafe.Pointer(&l.config)), b.card.functions[k], uintptr(unsafe.Pointer(&l.parameter)), 0)
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }

func roundUp(n, multiple int) int { return ceilDiv(n, multiple) * multiple }

func flag(set bool) int32 {
	if set {
		return 1
	}
	return 0
}
