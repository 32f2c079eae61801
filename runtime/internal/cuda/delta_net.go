package cuda

import (
	"fmt"
	"math"

	"ninferkit/runtime/internal/backend"
)

var kernelDeltaNet = declareKernel("delta_net")

const (
	deltaDim        = 128
	deltaTaps       = 4
	deltaStateBytes = 4 * (deltaDim*deltaDim + (deltaTaps-1)*3*deltaDim)
)

// deltaArgs is the twin of DeltaArgs in delta_net.cu. A layer keeps one with its
// own fields filled in.
type deltaArgs struct {
	spans, in, out                         pointer
	states, convolution, decay, norm       pointer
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
		return &deltaArgs{
			states:      b.allocate(b.limits.Slots * spec.ValueHeads * deltaStateBytes),
			convolution: upload(b, convolution), decay: upload(b, decay),
			norm: upload(b, spec.Norm.Weight), eps: spec.Norm.Eps,
			keyHeads: int32(spec.KeyHeads), keyDim: int32(spec.KeyDim),
			valueHeads: int32(spec.ValueHeads), valueDim: int32(spec.ValueDim), channels: int32(spec.Channels()),
		}
	})
}

// Recur implements [backend.Stages].
func (b *Backend) Recur(out, in backend.Buffer, layer backend.DeltaNet) {
	args := *layer.(*deltaArgs)
	args.spans = b.step.spans
	args.in, args.inStride = in.(*buffer).at, int32(in.(*buffer).stride)
	args.out, args.outStride = out.(*buffer).at, int32(out.(*buffer).stride)
	launch(b, kernelDeltaNet, grid{x: int(args.valueHeads), y: b.step.shape.Spans, threads: 512}, args)
}
