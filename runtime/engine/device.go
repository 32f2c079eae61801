package engine

import (
	"errors"
	"fmt"
	"strconv"

	"ninferkit/runtime/internal/backend"
	"ninferkit/runtime/internal/cpu"
	"ninferkit/runtime/internal/cuda"
)

// ErrNoGPU is wrapped by the error of [Open] when a GPU was asked for and the
// machine has no NVIDIA driver or no card that can be used.
var ErrNoGPU = cuda.ErrUnavailable

// openBackend opens the device that the options name.
func openBackend(opts Options, limits backend.Limits) (backend.Backend, error) {
	switch {
	case opts.Device == "cpu", opts.Device == "auto" && opts.Exact:
		return openCPU(opts, limits)
	case opts.Device == "auto":
		gpu, err := openGPU(0, opts, limits)
		if errors.Is(err, ErrNoGPU) {
			opts.Logger.Info("using the CPU", "reason", err)
			return openCPU(opts, limits)
		}
		return gpu, err
	case opts.Device == "cuda":
		return openGPU(0, opts, limits)
	}
	ordinal, err := strconv.ParseUint(opts.Device, 10, 16)
	if err != nil {
		return nil, fmt.Errorf("unknown device %q; use auto, cpu, cuda or the number of a GPU", opts.Device)
	}
	return openGPU(int(ordinal), opts, limits)
}

func openCPU(opts Options, limits backend.Limits) (backend.Backend, error) {
	return cpu.New(limits, cpu.Options{Exact: opts.Exact, Threads: opts.Threads})
}

func openGPU(ordinal int, opts Options, limits backend.Limits) (backend.Backend, error) {
	if opts.Exact {
		return nil, errors.New("the exact path runs only on the CPU; choose the device cpu")
	}
	return cuda.New(limits, cuda.Options{Ordinal: ordinal, MemoryCap: opts.GPUMemory, NoGraphs: opts.NoCUDAGraph})
}
