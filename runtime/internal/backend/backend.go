// Package backend is the contract between a model and the hardware it runs on.
//
// A model uploads its weights and makes its buffers once, through [Memory].
// Each [Step] then runs a program of [Stages]: fused operations over a batch of
// token columns drawn from several sequences. Prefill, decoding, verifying
// drafts and concurrency are all the same call. Buffers keep their contents from
// one step to the next. Layouts and precisions stay inside the backend.
//
// A backend is used by one goroutine at a time. The package conformance holds
// every backend to a float64 reference.
package backend

import "ninferkit/format/quant"

// PageTokens is the number of tokens in one page of the KV pool.
const PageTokens = 64

// MaxTentative is the most columns that a tentative span may have.
const MaxTentative = 16

// Limits fix the sizes that a backend prepares for.
type Limits struct {
	Columns int // token columns in one step
	Outputs int // columns of one step whose logits are wanted
	Slots   int // sequences, running or saved, that have a state
	Context int // tokens in one sequence
	Pages   int // pages in the KV pool that all sequences share; see ResizePool
}

// Backend runs steps on one device.
type Backend interface {
	Memory
	Stages

	// Run makes step current, calls program, and waits for the stages it
	// issued. It returns one token for each of the spans' Draws, in
	// order; the slice is valid until the next call. It refuses a step that fails
	// [Limits.Check].
	//
	// A backend may record a program and replay it without calling it, so one
	// Program must issue the same stages for all steps of the same [Shape].
	Run(step *Step, program *Program) ([]int32, error)

	// Device describes the hardware.
	Device() Device
	// Roofline measures the device. It takes about a second.
	Roofline() (Roofline, error)
	// Close frees everything that the backend made.
	Close() error
}

// Program is a sequence of stages. Its address identifies it to a backend.
type Program struct {
	Issue func(step *Step)
}

// Device describes a backend's hardware.
type Device struct {
	Kind      string // "cpu" or "cuda"
	Name      string
	Allocated int64 // bytes that the backend holds
	Free      int64 // bytes that it could still allocate, under its cap if it has one
	PageBytes int64 // what one page of the pool takes, in all layers made so far
	PrefersA8 bool  // prefill is faster with [Step.A8]
}

// Roofline holds the two measured ceilings of a device.
type Roofline struct {
	BytesPerSecond float64 // streaming reads
	FLOPsPerSecond float64 // of the arithmetic that prefill uses
}

// Memory makes the objects that stages work on. They live until Close, and only
// the backend that made one can use it. Slices passed in are not copied unless
// the backend needs to, so they must stay valid and unchanged.
type Memory interface {
	// NewMatrix stacks runs of rows, of equal width and any formats.
	NewMatrix(rows []quant.Matrix) (Matrix, error)
	// NewGatedMatrix pairs the two halves of a SwiGLU, of equal shape.
	NewGatedMatrix(gate, up []quant.Matrix) (GatedMatrix, error)
	// AllowA8 lets [Step.A8] apply to the Q4 and Q5 rows of a Matrix or GatedMatrix.
	AllowA8(w any) error
	// NewExperts prepares a mixture of experts.
	NewExperts(spec ExpertsSpec) (Experts, error)
	// NewNorm prepares a norm.
	NewNorm(spec NormSpec) (Norm, error)
	// NewVector holds values for Activate and Convolve.
	NewVector(values []float32) (Vector, error)
	// NewAttention prepares one attention layer and its share of the KV pool.
	NewAttention(spec AttentionSpec) (Attention, error)
	// NewDeltaNet prepares one Gated DeltaNet layer and its state in each slot.
	NewDeltaNet(spec DeltaNetSpec) (DeltaNet, error)
	// NewSampler prepares sampling among the first tokens entries of a column of
	// logits, and the count of each token in each slot.
	NewSampler(tokens int) (Sampler, error)
	// NewBuffer makes room for one vector of width values per column.
	NewBuffer(kind BufferKind, width int) (Buffer, error)

	// ResizePool gives every attention layer a pool of that many pages, and
	// forgets what it held. The pool can so be sized once the weights are loaded.
	ResizePool(pages int) error
	// CopyPage copies a page in every attention layer, between steps.
	CopyPage(dst, src int32) error
	// CopySlot copies a slot's state in every DeltaNet layer, between steps. The
	// records of a tentative span go with it.
	CopySlot(dst, src int) error

	// Write fills the first len(values)/width columns of a buffer, between steps.
	Write(dst Buffer, values []float32) error
	// Read copies the first len(dst)/width columns of a buffer, between steps.
	Read(dst []float32, src Buffer) error
}

// Stages are the operations of a step. They may be called only from a Program.
// They do not check shapes, which is the loader's job, and Run reports their
// failures. Each works on every column of the step, or on every output when its
// buffers are of kind [PerOutput].
type Stages interface {
	// Embed sets x to the table's row for each column's token. It leaves the
	// column of an [Injected] token as it is.
	Embed(x Buffer, table Matrix)
	// NormProject computes out = w * norm(x). norm may be nil, and only then may x
	// be an [Operand]. The same holds for NormSwiGLU.
	NormProject(out, x Buffer, norm Norm, w Matrix)
	// NormSwiGLU computes out = silu(gate * u) * (up * u), where u = norm(x).
	// out is an [Operand].
	NormSwiGLU(out, x Buffer, norm Norm, w GatedMatrix)
	// AddProjection computes x += w * in. in is an [Operand].
	AddProjection(x Buffer, w Matrix, in Buffer)
	// AddExperts computes x += experts(norm(x)); see [ExpertsSpec].
	AddExperts(x Buffer, norm Norm, experts Experts)

	// Attend appends each column's key and value to the cache and attends; see
	// [AttentionSpec]. out is an [Operand].
	Attend(out, in Buffer, layer Attention)
	// Append only appends. A column of in is [key | value].
	Append(in Buffer, layer Attention)
	// Recur advances each span's recurrent state through its columns; see
	// [DeltaNetSpec]. out is an [Operand].
	Recur(out, in Buffer, layer DeltaNet)

	// Normalize writes norm(x), or x if norm is nil, into out from the value at
	// offset on. It leaves the rest of out, which may be an [Operand], as it is.
	Normalize(out Buffer, offset int, x Buffer, norm Norm)
	// Activate computes out = f(x + bias). out is x itself or an [Operand].
	Activate(out, x Buffer, bias Vector, f Activation)
	// Convolve mixes each column of x with those before it in its span; see
	// [Convolution]. out is not x, and may be an [Operand] unless c.Add is set.
	Convolve(out, x, coefficients Buffer, c Convolution)

	// Gather copies the step's output columns of x to out, a [PerOutput] buffer.
	Gather(out, x Buffer)
	// Fetch copies into each span's columns of out, a [PerColumn] buffer, those of
	// another FP32 buffer from the span's Source on. They are an earlier step's.
	Fetch(out, src Buffer)

	// Sample adds each span's Counted tokens to its slot's counts, then makes its
	// Draws. It leaves logits, a [PerOutput] buffer, unchanged.
	Sample(logits Buffer, sampler Sampler)
	// Shortlist lists each output's k best logits, best first and the lower id first
	// on a tie. out is a [PerOutput] buffer of width 2k: the ids, then their
	// logits. k is at most 64 and at most the sampler's tokens. If a logit is not
	// finite, every id is [NoToken].
	Shortlist(out, logits Buffer, sampler Sampler)
}

// Handles to objects that a backend owns.
type (
	// Matrix maps a vector of its width to one value per row.
	Matrix any
	// GatedMatrix is a gate matrix and an up matrix.
	GatedMatrix any
	// Experts is made from an [ExpertsSpec].
	Experts any
	// Vector is a list of FP32 values.
	Vector any
	// Norm is made from a [NormSpec].
	Norm any
	// Attention is made from an [AttentionSpec].
	Attention any
	// DeltaNet is made from a [DeltaNetSpec].
	DeltaNet any
	// Sampler holds what sampling remembers of each slot.
	Sampler any
	// Buffer holds activations.
	Buffer any
)

// BufferKind says how many columns a buffer has and how exact it must be.
type BufferKind int

const (
	// PerColumn holds FP32 values for each column of a step.
	PerColumn BufferKind = iota
	// PerOutput holds FP32 values for each output of a step.
	PerOutput
	// Operand holds the input of a product for each column of a step. A backend
	// may round it to BF16 or to anything more exact.
	Operand
)
