package cuda

import (
	"math/bits"
	"unsafe"

	"ninferkit/runtime/internal/backend"
)

var (
	kernelSampleCount  = declareKernel("sample_count")
	kernelSampleSlices = declareKernel("sample_slices")
	kernelSampleDraw   = declareKernel("sample_draw")
	kernelShortlist    = declareKernel("sample_shortlist")
)

const (
	sampleSlices = 256
	// Each block that draws needs room to sort the whole vocabulary.
	maxDrawBlocks = 16
)

// sampleArgs is the twin of SampleArgs in sample.cu. A sampler keeps one with its
// own fields filled in.
type sampleArgs struct {
	step                                  stepArgs
	draws, logits, counts                 pointer
	sliceKeys, candidates, running        pointer
	drawn, shortlist                      pointer
	tokens, stride, capacity, sliceTokens int32
	drawCount, listed                     int32
}

// NewSampler implements [backend.Memory].
func (b *Backend) NewSampler(tokens int) (backend.Sampler, error) {
	blocks, capacity := min(b.limits.Outputs, maxDrawBlocks), 1<<bits.Len(uint(tokens-1))
	return create(b, func() *sampleArgs {
		b.allocateStep(ceilDiv(tokens, 32))
		b.reserve(&b.workspace.sliceKeys, b.limits.Outputs*sampleSlices*8)
		b.reserve(&b.workspace.candidates, blocks*capacity*8)
		b.reserve(&b.workspace.running, blocks*capacity*8)
		return &sampleArgs{
			counts: b.allocate(b.limits.Slots * tokens * 4),
			tokens: int32(tokens), capacity: int32(capacity), sliceTokens: int32(ceilDiv(tokens, sampleSlices)),
		}
	})
}

// samplingFor returns a sampler's arguments for the current step.
func (b *Backend) samplingFor(logits backend.Buffer, sampler backend.Sampler, draws int) sampleArgs {
	args, w := *sampler.(*sampleArgs), &b.workspace
	args.step, args.drawCount = b.step.stepArgs, int32(draws)
	args.logits, args.stride = logits.(*buffer).at, int32(logits.(*buffer).stride)
	args.sliceKeys, args.candidates, args.running = w.sliceKeys.at, w.candidates.at, w.running.at
	return args
}

// rank finds the best tokens of each draw, and hands them to the kernel finish.
func (b *Backend) rank(args sampleArgs, finish kernel) {
	if draws := int(args.drawCount); draws > 0 {
		launch(b, kernelSampleSlices, grid{x: sampleSlices, y: draws, threads: 256}, args)
		launch(b, finish, grid{x: min(draws, maxDrawBlocks), threads: 1024}, args)
	}
}

// Sample implements [backend.Stages].
func (b *Backend) Sample(logits backend.Buffer, sampler backend.Sampler) {
	args := b.samplingFor(logits, sampler, b.step.shape.Draws)
	args.draws, args.drawn = b.step.draws, pointer(uintptr(unsafe.Pointer(&b.step.drawn[0])))
	launch(b, kernelSampleCount, grid{x: b.step.shape.Spans, threads: 512}, args)
	b.rank(args, kernelSampleDraw)
}

// Shortlist implements [backend.Stages].
func (b *Backend) Shortlist(out, logits backend.Buffer, sampler backend.Sampler) {
	args := b.samplingFor(logits, sampler, b.step.shape.Outputs)
	args.shortlist, args.listed = out.(*buffer).at, int32(out.(*buffer).width/2)
	b.rank(args, kernelShortlist)
}
