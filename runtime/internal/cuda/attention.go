package cuda

import (
	"cmp"
	"fmt"
	"math"

	"ninferkit/runtime/internal/backend"
)

var (
	kernelAppend = declareKernel("attend_append")
	kernelMerge  = declareKernel("attend_merge")

	attendNarrow   = attendRoute{declareHeadSizes("attend_narrow", 64, 128, 256), 32, keyTile}
	attendPortable = attendRoute{declareHeadSizes("attend", 64, 128, 256), 64, keyTile}
	attendHopper   = attendRoute{declareHeadSizes("attend_hopper", 128, 256), 128, backend.PageTokens}
)

// An attendRoute is one of the flash attention kernels.
type attendRoute struct {
	kernels    map[int]kernel // by padded head size
	rows, keys int            // that a block takes, and takes at a time
}

func declareHeadSizes(name string, sizes ...int) map[int]kernel {
	kernels := map[int]kernel{}
	for _, size := range sizes {
		kernels[size] = declareKernel(fmt.Sprintf("%s_%d", name, size))
	}
	return kernels
}

const (
	maxHeadDim = 256
	maxSplits  = 64
	keyTile    = 32
	// Steps up to this wide all get the same splits, and so the same sums.
	fullySplitColumns = 16
)

// attentionArgs is the twin of AttentionArgs in attention.cuh. A layer keeps one
// with its own fields filled in.
type attentionArgs struct {
	step                                 stepArgs
	keys, values                         cache
	in, out                              pointer
	queries, partialSums, partialWeights pointer
	queryNorm, keyNorm                   pointer
	turns, axes                          pointer
	heads, kvHeads, headDim, paddedDim   int32
	rotaryPairs, gated                   int32
	bidirectional, window                int32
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
	if spec.Cache != backend.CacheBF16 && paddedDim != spec.HeadDim {
		return nil, fmt.Errorf("a quantized KV cache needs heads of 64, 128 or 256 values, not %d; use bf16", spec.HeadDim)
	}
	pairs := len(spec.Rope.Frequencies)
	turns, axes := make([]float64, pairs), make([]int32, pairs)
	for r, frequency := range spec.Rope.Frequencies {
		turns[r], axes[r] = frequency/(2*math.Pi), int32(spec.Rope.Axes[r])
	}
	// Two blocks for each SM keep its loads in flight.
	splits := min(max(2*b.card.multiprocessors/spec.KVHeads, 1), ceilDiv(b.limits.Context, keyTile), maxSplits)
	partials := spec.Heads * max(b.limits.Columns, min(b.limits.Columns, fullySplitColumns)*splits)

	return create(b, func() *attentionArgs {
		b.reserve(&b.workspace.staged, b.limits.Columns*spec.Heads*paddedDim*2)
		b.reserve(&b.workspace.columns, partials*paddedDim*4)
		b.reserve(&b.workspace.partialWeights, partials*8)
		layer := &attentionArgs{
			queryNorm: upload(b, spec.QueryNorm.Weight), queryEps: spec.QueryNorm.Eps,
			keyNorm: upload(b, spec.KeyNorm.Weight), keyEps: spec.KeyNorm.Eps,
			turns: upload(b, turns), axes: upload(b, axes), rotaryPairs: int32(pairs),
			heads: int32(spec.Heads), kvHeads: int32(spec.KVHeads), headDim: int32(spec.HeadDim), paddedDim: int32(paddedDim),
			gated: flag(spec.Gated), bidirectional: flag(spec.Bidirectional), window: int32(cmp.Or(spec.Window, b.limits.Context)),
			splits: int32(splits), scoreScale: float32(math.Log2E / math.Sqrt(float64(spec.HeadDim))),
		}
		layer.keys, layer.values = cachesOf(spec.Cache, paddedDim)
		b.attentions = append(b.attentions, layer)
		b.allocateCaches(layer)
		return layer
	})
}

// attentionFor returns a layer's arguments for the current step.
func (b *Backend) attentionFor(in backend.Buffer, layer backend.Attention) attentionArgs {
	args, w := *layer.(*attentionArgs), &b.workspace
	args.step = b.step.stepArgs
	args.in, args.inStride = in.(*buffer).at, int32(in.(*buffer).stride)
	args.queries, args.partialSums, args.partialWeights = w.staged.at, w.columns.at, w.partialWeights.at
	return args
}

func (b *Backend) appendHeads(args attentionArgs) {
	launch(b, kernelAppend, grid{x: b.step.shape.Columns, y: int(args.heads + 2*args.kvHeads), threads: int(args.paddedDim)}, args)
}

// Append implements [backend.Stages].
func (b *Backend) Append(in backend.Buffer, layer backend.Attention) {
	args := b.attentionFor(in, layer)
	args.heads = 0
	b.appendHeads(args)
}

// Attend implements [backend.Stages].
func (b *Backend) Attend(out, in backend.Buffer, layer backend.Attention) {
	args, shape := b.attentionFor(in, layer), b.step.shape
	args.out, args.outStride = out.(*buffer).at, int32(out.(*buffer).stride)
	heads, kvHeads, dim := int(args.heads), int(args.kvHeads), int(args.paddedDim)
	rows := b.longestSpan() * heads / kvHeads
	// A warp has 16 rows.
	route := attendPortable
	threads, sharedBytes := 2*route.rows, args.prefillBytes(route)
	if shape.Columns <= maxGraphColumns || b.longestSpan() <= backend.MaxTentative {
		// A warp has 64 values of each row.
		route, threads, sharedBytes = attendNarrow, dim/2, args.narrowBytes()
	}
	if shape.Columns > fullySplitColumns {
		// Split only as far as it takes to occupy the card, and as the workspace allows.
		blocks := ceilDiv(rows, route.rows) * kvHeads * shape.Spans
		args.splits = max(1, min(args.splits*fullySplitColumns/int32(shape.Columns), int32(ceilDiv(2*b.card.multiprocessors, blocks))))
	}
	if _, ok := attendHopper.kernels[dim]; ok && b.card.hopper && args.splits == 1 && b.longestSpan() > maxNarrowColumns {
		route = attendHopper
		threads, sharedBytes = 2*route.rows, args.prefillBytes(route)+swizzleAlignment
	}

	b.appendHeads(args)
	launch(b, route.kernels[dim], grid{
		x: ceilDiv(rows, route.rows), y: kvHeads * int(args.splits), z: shape.Spans,
		threads: threads, sharedBytes: sharedBytes,
	}, args)
	launch(b, kernelMerge, grid{x: shape.Columns, y: heads, threads: dim}, args)
}

// narrowBytes returns the shared memory of attend_narrow: two stages of two CodeTiles
// (code_tile.cuh), and each warp's part of the scores.
func (layer *attentionArgs) narrowBytes() int {
	const rowPadding, scoreBytes = 16, 2048
	stage := int(layer.keys.tileBytes+layer.values.tileBytes) + 2*keyTile*rowPadding
	return 2*stage + int(layer.paddedDim)/64*scoreBytes
}

// prefillBytes returns the shared memory of a block's queries and of its KeyStream; see
// key_stream.cuh.
func (layer *attentionArgs) prefillBytes(route attendRoute) int {
	rowBytes := int(layer.paddedDim) * 2
	queries, stage := route.rows*rowBytes, 2*route.keys*rowBytes
	if layer.keys.coding == codingBF16 {
		return queries + 2*stage
	}
	return queries + stage + 2*route.keys/keyTile*int(layer.keys.tileBytes+layer.values.tileBytes)
}
