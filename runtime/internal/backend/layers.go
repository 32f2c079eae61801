package backend

import "ninferkit/format/quant"

// NormSpec describes norm(x) = x / sqrt(mean(x^2) + Eps) * Weight. A model that
// multiplies by 1 + w has added the 1 already.
//
// With a Bias it is a layer norm: the mean is first taken from x, and Bias is
// added last. The norms inside mixers have none.
type NormSpec struct {
	Weight, Bias []float32
	Eps          float32
}

// Activation is the function of the stage Activate.
type Activation int

// The activations.
const (
	Identity Activation = iota
	GELUTanh            // x/2 * (1 + tanh(sqrt(2/pi) * (x + 0.044715 x^3)))
	GELUErf             // x/2 * (1 + erf(x / sqrt 2))
)

// Convolution describes a causal convolution over a span, whose kernel depends on
// the column. With G groups in a column of x, and x zero before the span:
//
//	out_i[c] = sum over t of (Base[t, c] + coefficients_i[Offset + t*G + c/GroupSize]) * x_{i-t}[c]
type Convolution struct {
	Base      Vector // [Taps, width]
	Taps      int
	GroupSize int
	Offset    int
	Add       bool // add to out
}

// Expert is a gated feed-forward network: Down * (silu(Gate * u) * (Up * u)).
type Expert struct {
	Gate, Up, Down []quant.Matrix
}

// ExpertsSpec describes a mixture of experts. Router has a row for each routed
// expert, and a last one for the shared expert. With r = Router * u, the Chosen
// routed experts with the largest r (the lower one on a tie) are weighted by the
// softmax of r over them alone, and the shared one by the sigmoid of its r.
//
// A GPU needs one format for all routed Gate and Up, and one for all their Down.
type ExpertsSpec struct {
	Router []quant.Matrix
	Routed []Expert // of one shape
	Shared Expert
	Chosen int
}

// AttentionSpec describes grouped-query attention.
//
// A column of the input is [query | key | gate | value], of widths Heads*HeadDim,
// KVHeads*HeadDim, Heads*HeadDim (nothing unless Gated) and KVHeads*HeadDim.
// For query head j, with m = j / (Heads/KVHeads):
//
//	q = rope(QueryNorm(query_j))    k = rope(KeyNorm(key_m))
//	out_j = softmax(q . K / sqrt(HeadDim)) V * sigmoid(gate_j)
//
// K and V are the cache of the column's sequence up to and including the column,
// or if Bidirectional the last column of its span. Every key is read back from
// the cache, also those of the same step.
type AttentionSpec struct {
	Heads, KVHeads, HeadDim int
	Gated                   bool
	QueryNorm, KeyNorm      NormSpec // [HeadDim]; no norm when Weight is nil
	Rope                    Rope
	Bidirectional           bool
	Window                  int // if not 0, only keys fewer than this many tokens away count
	Cache                   CacheType
}

// CacheType says how keys and values are stored. The quantized types need a
// HeadDim of 64, 128 or 256.
//
// H(n) below is the orthonormal Hadamard transform of each run of n values. The
// query is rotated as the keys are, and the result back if the values are.
// int(L) stores each run of 64 values as s = fp16(max|x| / L) and the codes
// clamp(rne(x * (1/s)), -L, L). fp8 stores a head as s = fp16(clamp(max|x| / 448,
// 2^-24, 65504)) and the E4M3 codes of x * (1/s). Zeros get s = 0, and a value
// that is not finite an s that is not.
type CacheType int

// The types of cache, with what each does to keys; values.
const (
	CacheBF16  CacheType = iota // BF16, or FP32 on an exact backend
	CacheInt8                   // H(HeadDim), int(127); int(127)
	CacheFP8                    // H(HeadDim), fp8; fp8
	CacheRK8V4                  // H(64), int(127); H(64), int(7)
	CacheRK4V4                  // H(64), int(7); H(64), int(7)
)

// InputWidth returns the width of the stage's input.
func (s AttentionSpec) InputWidth() int {
	width := s.OutputWidth() + 2*s.KVHeads*s.HeadDim
	if s.Gated {
		width += s.OutputWidth()
	}
	return width
}

// OutputWidth returns the width of the stage's output.
func (s AttentionSpec) OutputWidth() int { return s.Heads * s.HeadDim }

// Rope describes rotary positions. With n = len(Frequencies), it turns the pair
// (x[r], x[r+n]) of a head by the angle position[Axes[r]] * Frequencies[r], and
// passes the values from 2n on through.
type Rope struct {
	Frequencies []float64
	Axes        []int
}

// DeltaNetSpec describes a Gated DeltaNet mixer.
//
// A column of the input is [query | key | value | z | a | b], of widths
// KeyHeads*KeyDim twice, ValueHeads*ValueDim twice and ValueHeads twice. The
// first three pass through a causal convolution and silu. Then, for value head
// n with key head m = n / (ValueHeads/KeyHeads) and state S [ValueDim, KeyDim]:
//
//	S = exp(-exp(ALog[n]) * softplus(a[n] + DtBias[n])) * S
//	S = S + sigmoid(b[n]) * (v_n - S l2(k_m)) l2(k_m)^T
//	out_n = Norm(S l2(q_m) / sqrt(KeyDim)) * silu(z_n)
//
// where l2(x) = x / sqrt(sum(x^2) + 1e-6). S and the convolution's history are
// FP32, belong to the span's slot, and are zero for a span whose Start is 0.
// See [Span.Tentative] for rolling them back.
type DeltaNetSpec struct {
	KeyHeads, KeyDim     int
	ValueHeads, ValueDim int
	Taps                 int
	Convolution          []float32 // [Taps, Channels]; the last tap meets the current token
	ALog, DtBias         []float32 // [ValueHeads]
	Norm                 NormSpec  // [ValueDim]
}

// Channels returns the number of values that pass through the convolution.
func (s DeltaNetSpec) Channels() int { return 2*s.KeyHeads*s.KeyDim + s.OutputWidth() }

// InputWidth returns the width of the stage's input.
func (s DeltaNetSpec) InputWidth() int { return s.Channels() + s.OutputWidth() + 2*s.ValueHeads }

// OutputWidth returns the width of the stage's output.
func (s DeltaNetSpec) OutputWidth() int { return s.ValueHeads * s.ValueDim }
