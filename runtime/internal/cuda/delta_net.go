package cuda

import (
	"fmt"
	"math"

	"ninferkit/runtime/internal/backend"
)

var (
	kernelDeltaNet     = declareKernel("delta_net")
	kernelDeltaPrepare = declareKernel("delta_prepare")
	kernelDeltaSolve   = declareKernel("delta_solve")
	kernelDeltaScan    = declareKernel("delta_scan")
	kernelDeltaFinish  = declareKernel("delta_finish")
)

const (
	deltaDim        = 128
	deltaTaps       = 4
	deltaStateBytes = 4 * (deltaDim*deltaDim + (deltaTaps-1)*3*deltaDim + backend.MaxTentative*(3*deltaDim+4))
	shortSpan       = 32
	chunkTokens     = 16
	deltaChunkBytes = 4 * 2 * chunkTokens * (chunkTokens + 1)
	scanRows        = 64
	scanSharedBytes = 3 * (4*chunkTokens*(2*(deltaDim+8)+scanRows+4) + deltaChunkBytes)
)

// deltaArgs is the twin of DeltaArgs in delta.cuh. A layer keeps one with its
// own fields filled in.
type deltaArgs struct {
	step                                   stepArgs
	in, out                                pointer
	states, convolution, decay, norm       pointer
	vectors, chunks                        pointer
	keyHeads, keyDim, valueHeads, valueDim int32
	inStride, outStride                    int32
	eps                                    float32
	channels                               int32
}

// NewDeltaNet implements [backend.Memory].
func (b *Backend) NewDeltaNet(spec backend.DeltaNetSpec) (backend.DeltaNet, error) {
	if max(spec.KeyDim, spec.ValueDim) > deltaDim || spec.Taps > deltaTaps {
		return nil, fmt.Errorf("the GPU kernels take DeltaNet heads of up to %d values and %d taps, not %dx%d and %d; use the CPU",
			deltaDim, deltaTaps, spec.ValueDim, spec.KeyDim, spec.Taps)
	}
	convolution := append(make([]float32, (deltaTaps-spec.Taps)*spec.Channels()), spec.Convolution...)
	decay := make([][2]float32, spec.ValueHeads)
	for n := range decay {
		decay[n] = [2]float32{-float32(math.Exp(float64(spec.ALog[n]))), spec.DtBias[n]}
	}
	return create(b, func() *deltaArgs {
		b.reserve(&b.workspace.columns, b.limits.Columns*(2*spec.KeyHeads+spec.ValueHeads)*deltaDim*4)
		b.reserve(&b.workspace.deltaChunks, (b.limits.Columns/chunkTokens+b.limits.Slots+1)*spec.ValueHeads*deltaChunkBytes)
		layer := &deltaArgs{
			states:      b.allocate(b.limits.Slots * spec.ValueHeads * deltaStateBytes),
			convolution: upload(b, convolution), decay: upload(b, decay),
			norm: upload(b, spec.Norm.Weight), eps: spec.Norm.Eps,
			keyHeads: int32(spec.KeyHeads), keyDim: int32(spec.KeyDim),
			valueHeads: int32(spec.ValueHeads), valueDim: int32(spec.ValueDim), channels: int32(spec.Channels()),
		}
		b.deltaNets = append(b.deltaNets, layer)
		return layer
	})
}

// CopySlot implements [backend.Memory].
func (b *Backend) CopySlot(dst, src int) error {
	return b.do(func() {
		for _, layer := range b.deltaNets {
			b.copyWithin(layer.states, dst, src, int(layer.valueHeads)*deltaStateBytes)
		}
	})
}

// Recur implements [backend.Stages].
func (b *Backend) Recur(out, in backend.Buffer, layer backend.DeltaNet) {
	args := *layer.(*deltaArgs)
	args.step, args.vectors, args.chunks = b.step.stepArgs, b.workspace.columns.at, b.workspace.deltaChunks.at
	args.in, args.inStride = in.(*buffer).at, int32(in.(*buffer).stride)
	args.out, args.outStride = out.(*buffer).at, int32(out.(*buffer).stride)
	shape, heads := b.step.shape, int(args.valueHeads)
	launch(b, kernelDeltaNet, grid{x: heads, y: shape.Spans, threads: 512}, args)
	if longest := b.longestSpan(); longest > shortSpan {
		const warps, prepareTokens = 4, 8
		vectors, threads := 2*int(args.keyHeads)+heads, warps*warpThreads
		launch(b, kernelDeltaPrepare, grid{x: ceilDiv(longest, prepareTokens), y: ceilDiv(vectors, warps), z: shape.Spans, threads: threads}, args)
		launch(b, kernelDeltaSolve, grid{x: ceilDiv(longest, chunkTokens), y: ceilDiv(heads, warps), z: shape.Spans, threads: threads}, args)
		launch(b, kernelDeltaScan, grid{x: deltaDim / scanRows, y: heads, z: shape.Spans, threads: threads, sharedBytes: max(scanSharedBytes, b.card.wholeSM())}, args)
		launch(b, kernelDeltaFinish, grid{x: shape.Columns, y: ceilDiv(heads, warps), threads: threads}, args)
	}
}
