package cuda

import (
	"fmt"
	"math"

	"ninferkit/runtime/internal/backend"
)

var (
	kernelAppend = declareKernel("attend_append")
	kernelMerge  = declareKernel("attend_merge")
	// By padded head size.
	kernelsAttend = map[int32]kernel{
		64:  declareKernel("attend_64"),
		128: declareKernel("attend_128"),
		256: declareKernel("attend_256"),
	}
)

const (
	maxHeadDim = 256
	maxSplits  = 64
	keyTile    = 32
	attendRows = 64
	// Steps up to this wide all get the same splits, and so the same sums.
	fullySplitColumns = 16
)

// attentionArgs is the twin of AttentionArgs in attention.cuh. A layer keeps one
// with its own fields filled in.
type attentionArgs struct {
	step                                 stepArgs
	in, out                              pointer
	keys, values                         pointer
	queries, partialSums, partialWeights pointer
	queryNorm, keyNorm                   pointer
	turns, axes                          pointer
	heads, kvHeads, headDim, paddedDim   int32
	rotaryPairs, gated                   int32
	inStride, outStride                  int32
	splits                               int32
	queryEps, keyEps, scoreScale         float32
}

// NewAttention implements [backend.Memory].
func (b *Backend) NewAttention(spec backend.AttentionSpec) (backend.Attention, error) {
	if spec.HeadDim > maxHeadDim {
		return nil, fmt.Errorf("the GPU kernels take attention heads of up to %d values, not %d; use the CPU", maxHeadDim, spec.HeadDim)
	}
	paddedDim := 64
	for paddedDim < spec.HeadDim {
		paddedDim *= 2
	}
	pairs := len(spec.Rope.Frequencies)
	turns, axes := make([]float64, pairs), make([]int32, pairs)
	for r, frequency := range spec.Rope.Frequencies {
		turns[r], axes[r] = frequency/(2*math.Pi), int32(spec.Rope.Axes[r])
	}
	// Two blocks for each SM keep its loads in flight.
	splits := min(ceilDiv(2*b.card.multiprocessors, spec.KVHeads), ceilDiv(b.limits.Context, keyTile), maxSplits)
	partials := spec.Heads * max(b.limits.Columns, min(b.limits.Columns, fullySplitColumns)*splits)
	cacheBytes := b.limits.Pages * backend.PageTokens * spec.KVHeads * paddedDim * 2

	return create(b, func() *attentionArgs {
		b.reserve(&b.workspace.queries, b.limits.Columns*spec.Heads*paddedDim*2)
		b.reserve(&b.workspace.partialSums, partials*paddedDim*4)
		b.reserve(&b.workspace.partialWeights, partials*8)
		return &attentionArgs{
			keys: b.allocate(cacheBytes), values: b.allocate(cacheBytes),
			queryNorm: upload(b, spec.QueryNorm.Weight), queryEps: spec.QueryNorm.Eps,
			keyNorm: upload(b, spec.KeyNorm.Weight), keyEps: spec.KeyNorm.Eps,
			turns: upload(b, turns), axes: upload(b, axes), rotaryPairs: int32(pairs),
			heads: int32(spec.Heads), kvHeads: int32(spec.KVHeads), headDim: int32(spec.HeadDim), paddedDim: int32(paddedDim),
			gated: flag(spec.Gated), splits: int32(splits),
			scoreScale: float32(math.Log2E / math.Sqrt(float64(spec.HeadDim))),
		}
	})
}

// Attend implements [backend.Stages].
func (b *Backend) Attend(out, in backend.Buffer, layer backend.Attention) {
	args, shape, w := *layer.(*attentionArgs), b.step.shape, &b.workspace
	args.step = b.step.stepArgs
	args.in, args.inStride = in.(*buffer).at, int32(in.(*buffer).stride)
	args.out, args.outStride = out.(*buffer).at, int32(out.(*buffer).stride)
	args.queries, args.partialSums, args.partialWeights = w.queries.at, w.partialSums.at, w.partialWeights.at
	if shape.Columns > fullySplitColumns {
		args.splits = max(args.splits*fullySplitColumns/int32(shape.Columns), 1)
	}
	heads, kvHeads, dim := int(args.heads), int(args.kvHeads), int(args.paddedDim)
	longestSpan := shape.Columns - shape.Spans + 1

	launch(b, kernelAppend, grid{x: shape.Columns, y: heads + 2*kvHeads, threads: dim}, args)
	launch(b, kernelsAttend[args.paddedDim], grid{
		x: ceilDiv(longestSpan*heads/kvHeads, attendRows), y: kvHeads * int(args.splits), z: shape.Spans,
		threads: 4 * warpThreads, sharedBytes: (attendRows + 4*keyTile) * dim * 2,
	}, args)
	launch(b, kernelMerge, grid{x: shape.Columns, y: heads, threads: dim}, args)
}
