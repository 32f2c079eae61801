package backend

// NormSpec describes norm(x) = x / sqrt(mean(x^2) + Eps) * Weight. A model that
// multiplies by 1 + w has added the 1 already.
type NormSpec struct {
	Weight []float32
	Eps    float32
}

// AttentionSpec describes causal grouped-query attention.
//
// A column of the input is [query | key | gate | value], of widths Heads*HeadDim,
// KVHeads*HeadDim, Heads*HeadDim (nothing unless Gated) and KVHeads*HeadDim.
// For query head j, with m = j / (Heads/KVHeads):
//
//	q = rope(QueryNorm(query_j))    k = rope(KeyNorm(key_m))
//	out_j = softmax(q . K / sqrt(HeadDim)) V * sigmoid(gate_j)
//
// K and V are the cache of the column's sequence up to and including the column.
// A backend may keep it in BF16.
type AttentionSpec struct {
	Heads, KVHeads, HeadDim int
	Gated                   bool
	QueryNorm, KeyNorm      NormSpec // [HeadDim]; no norm when Weight is nil
	Rope                    Rope
}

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
