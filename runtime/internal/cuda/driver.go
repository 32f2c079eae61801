package cuda

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// ErrUnavailable marks a machine without a driver or a card that we can use.
var ErrUnavailable = errors.New("no usable NVIDIA GPU")

// An entry is one function of the driver API.
type entry struct {
	name    string
	address uintptr
}

var entries []*entry

func declare(name string) *entry {
	e := &entry{name: name}
	entries = append(entries, e)
	return e
}

var (
	cuInit                   = declare("cuInit")
	cuDriverGetVersion       = declare("cuDriverGetVersion")
	cuDeviceGetCount         = declare("cuDeviceGetCount")
	cuDeviceGet              = declare("cuDeviceGet")
	cuDeviceGetName          = declare("cuDeviceGetName")
	cuDeviceGetAttribute     = declare("cuDeviceGetAttribute")
	cuDevicePrimaryCtxRetain = declare("cuDevicePrimaryCtxRetain")
	cuCtxSetCurrent          = declare("cuCtxSetCurrent")
	cuGetErrorString         = declare("cuGetErrorString")
	cuModuleLoadData         = declare("cuModuleLoadData")
	cuModuleGetFunction      = declare("cuModuleGetFunction")
	cuFuncGetAttribute       = declare("cuFuncGetAttribute")
	cuFuncSetAttribute       = declare("cuFuncSetAttribute")
	cuLaunchKernelEx         = declare("cuLaunchKernelEx")
	cuMemGetInfo             = declare("cuMemGetInfo_v2")
	cuMemAlloc               = declare("cuMemAlloc_v2")
	cuMemFree                = declare("cuMemFree_v2")
	cuMemAllocHost           = declare("cuMemAllocHost_v2")
	cuMemFreeHost            = declare("cuMemFreeHost")
	cuMemsetD8Async          = declare("cuMemsetD8Async")
	cuMemcpyHtoDAsync        = declare("cuMemcpyHtoDAsync_v2")
	cuMemcpyDtoHAsync        = declare("cuMemcpyDtoHAsync_v2")
	cuMemcpyDtoDAsync        = declare("cuMemcpyDtoDAsync_v2")
	cuStreamCreate           = declare("cuStreamCreate")
	cuStreamDestroy          = declare("cuStreamDestroy_v2")
	cuStreamSynchronize      = declare("cuStreamSynchronize")
	cuStreamBeginCapture     = declare("cuStreamBeginCapture_v2")
	cuStreamEndCapture       = declare("cuStreamEndCapture")
	cuGraphInstantiate       = declare("cuGraphInstantiateWithFlags")
	cuGraphLaunch            = declare("cuGraphLaunch")
	cuGraphDestroy           = declare("cuGraphDestroy")
	cuGraphExecDestroy       = declare("cuGraphExecDestroy")
)

// Constants of the driver API.
const (
	resultOutOfMemory = 2

	attributeMultiprocessors = 16
	attributeMajor           = 75
	attributeMinor           = 76
	attributeSharedOptIn     = 97

	functionStaticShared   = 1
	functionPTXVersion     = 5
	functionDynamicShared  = 8
	functionSharedCarveout = 9

	streamNonBlocking    = 1
	captureThreadLocal   = 1
	launchOverlapAllowed = 6
)

// A driverError is a driver call's nonzero result.
type driverError struct {
	function string
	result   int32
}

func (e *driverError) Error() string {
	var text *byte
	purego.SyscallN(cuGetErrorString.address, uintptr(e.result), uintptr(unsafe.Pointer(&text)))
	return fmt.Sprintf("%s: %s (CUDA error %d)", e.function, goString(text), e.result)
}

func goString(text *byte) string {
	length := 0
	for text != nil && *(*byte)(unsafe.Add(unsafe.Pointer(text), length)) != 0 {
		length++
	}
	return string(unsafe.Slice(text, length))
}

// calls makes driver calls until one fails, and keeps that error. A sequence of
// calls then needs one check, at its end.
type calls struct {
	err error
}

//go:uintptrescapes
func (c *calls) call(function *entry, args ...uintptr) {
	if c.err != nil {
		return
	}
	if result, _, _ := purego.SyscallN(function.address, args...); int32(result) != 0 {
		c.err = &driverError{function.name, int32(result)}
	}
}

func (c *calls) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// startDriver loads and initializes the driver and returns its CUDA version, as
// 1000*major + 10*minor.
var startDriver = sync.OnceValues(func() (int, error) {
	lookUp, err := openDriverLibrary()
	if err != nil {
		return 0, fmt.Errorf("%w: the driver is not installed (%w)", ErrUnavailable, err)
	}
	for _, e := range entries {
		if e.address, err = lookUp(e.name); err != nil {
			return 0, fmt.Errorf("%w: the driver lacks %s; install one for CUDA 12 or later", ErrUnavailable, e.name)
		}
	}
	var c calls
	var version int32
	c.call(cuInit, 0)
	c.call(cuDriverGetVersion, uintptr(unsafe.Pointer(&version)))
	if c.err != nil {
		return 0, fmt.Errorf("%w: %w", ErrUnavailable, c.err)
	}
	return int(version), nil
})
