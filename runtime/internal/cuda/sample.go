package cuda

import (
	"math/bits"
	"unsafe"

	"ninferkit/runtime/internal/backend"
)

var (
	kernelSampleSlices = declareKernel("sample_slices")
	kernelSampleDraw   = declareKernel("sample_draw")
)

const sampleSlices = 256

// sampleArgs is the twin of SampleArgs in sample.cu. A sampler keeps one with its
// own fields filled in.
type sampleArgs struct {
	draws, logits, counts                 pointer
	sliceKeys, candidates, running, drawn pointer
	tokens, stride, capacity, sliceTokens int32
}

// NewSampler implements [backend.Memory].
func (b *Backend) NewSampler(tokens int) (backend.Sampler, error) {
	slots, capacity := b.limits.Slots, 1<<bits.Len(uint(tokens-1))
	return create(b, func() *sampleArgs {
		return &sampleArgs{
			counts:     b.allocate(slots * tokens * 4),
			sliceKeys:  b.allocate(slots * sampleSlices * 8),
			candidates: b.allocate(slots * capacity * 8),
			running:    b.allocate(slots * capacity * 8),
			drawn:      pointer(uintptr(unsafe.Pointer(&b.step.drawn[0]))),
			tokens:     int32(tokens), capacity: int32(capacity), sliceTokens: int32(ceilDiv(tokens, sampleSlices)),
		}
	})
}

// Sample implements [backend.Stages].
func (b *Backend) Sample(logits backend.Buffer, sampler backend.Sampler) {
	draws := b.step.shape.Draws
	if draws == 0 {
		return
	}
	args := *sampler.(*sampleArgs)
	args.draws = b.step.draws
	args.logits, args.stride = logits.(*buffer).at, int32(logits.(*buffer).stride)
	launch(b, kernelSampleSlices, grid{x: sampleSlices, y: draws, threads: 256}, args)
	launch(b, kernelSampleDraw, grid{x: draws, threads: 1024}, args)
}
