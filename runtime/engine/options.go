package engine

import (
	"log/slog"
	"time"
)

// Defaults for the zero values of [Options].
const (
	DefaultMaxContext     = 8192
	DefaultPrefillChunk   = 1024
	DefaultMaxPending     = 16
	DefaultPendingTimeout = 30 * time.Second
)

// Options configure [Open]. The zero value is usable.
type Options struct {
	// Device is "auto" (the default: the first GPU if there is a driver, else the
	// CPU), "cpu", "cuda", or the number of a CUDA device.
	Device string
	// Exact keeps activations and the KV cache in FP32. It needs the CPU.
	Exact bool
	// Threads is the number of CPU threads; 0 means all.
	Threads int
	// GPUMemory caps the bytes allocated on a GPU; 0 means no cap.
	GPUMemory int64
	// NoCUDAGraph launches each kernel by itself, which changes only the speed.
	NoCUDAGraph bool

	// MaxContext limits the prompt plus the output of one request. The default is
	// DefaultMaxContext, or the model's own limit if that is lower.
	MaxContext int
	// KVCapacity is the number of tokens in the pool that all requests share. It
	// defaults to MaxContext and may not be less.
	KVCapacity int
	// PrefillChunk is the most prompt tokens that one step reads.
	PrefillChunk int
	// MaxConcurrency is the number of requests that run at once; 0 means 1.
	MaxConcurrency int
	// MaxPending is the number of requests that may wait for their turn.
	MaxPending int
	// PendingTimeout is how long a request may wait.
	PendingTimeout time.Duration

	// Logger receives notices such as the choice of device; nil discards them.
	Logger *slog.Logger
}
