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
	DefaultVisionTokens   = 8192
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
	// may not be less than MaxContext. The default is a context for each of
	// MaxConcurrency, or as much of that as the device's memory allows.
	KVCapacity int
	// FillKVCapacity makes the pool as large as the device's memory allows, up to
	// what all requests and saved prefixes can use. It overrides KVCapacity.
	FillKVCapacity bool
	// KVType is "bf16" (the default), "int8", "fp8", "rk8v4", "rk4v4" or
	// "rk4v4-e8", which is stored as "rk4v4".
	KVType string
	// A8 is "auto" (the default: where it is faster), "on" or "off". It rounds the
	// inputs of prefill's products to 8 bits, where the artifact allows that.
	A8 string
	// PrefillChunk is the most prompt tokens that one step reads.
	PrefillChunk int
	// MaxConcurrency is the number of requests that run at once; 0 means 1.
	MaxConcurrency int
	// MaxPending is the number of requests that may wait for their turn.
	MaxPending int
	// PendingTimeout is how long a request may wait.
	PendingTimeout time.Duration

	// NoPrefixReuse reads every prompt from its start.
	NoPrefixReuse bool
	// SavedPrefixes is the number of states kept for later prompts to resume from;
	// 0 means twice MaxConcurrency, and at least 4.
	SavedPrefixes int

	// Drafter names the component that drafts tokens for the model to verify:
	// "mtp", "dflash" or "dflash2". Empty means no speculation.
	Drafter string
	// DraftTokens is the number of drafts in a round: 1 to 5 for "mtp", else 1 to 15.
	// The defaults are 3 and 7.
	DraftTokens int
	// ProposalHead drafts with the artifact's short output head.
	ProposalHead bool
	// NGramChain lengthens MTP's drafts with what followed the same tokens before.
	NGramChain bool

	// Vision loads the vision tower, so that requests may hold [Media].
	Vision bool
	// VisionTokens is the most tokens that one Media may become; 0 means
	// DefaultVisionTokens.
	VisionTokens int

	// Logger receives notices such as the choice of device; nil discards them.
	Logger *slog.Logger
}
