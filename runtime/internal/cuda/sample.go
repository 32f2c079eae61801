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
	// Each draw of a launch needs room for the whole vocabulary.
	maxLaunchDraws = 16
)

// sampleArgs is the twin of SampleArgs in sample.cu. A sampler keeps one with its
// own fields filled in.
type sampleArgs struct {
	step                           stepArgs
	draws, logits, counts          pointer
	sliceKeys, candidates, running pointer
	drawn, shortlist               pointer
	tokens, stride                 int32
	sliceTokens, sliceCapacity     int32
	firstDraw, listed              int32
}

// NewSampler implements [backend.Memory].
func (b *Backend) NewSampler(tokens int) (backend.Sampler, error) {
	sliceTokens := ceilDiv(tokens, sampleSlices)
	slices, capacity := min(b.limits.Outputs, maxLaunchDraws)*sampleSlices, 1<<bits.Len(uint(sliceTokens-1))
	return create(b, func() *sampleArgs {
		b.allocateStep(ceilDiv(tokens, 32))
		b.reserve(&b.workspace.sliceKeys, slices*8)
		b.reserve(&b.workspace.candidates, slices*capacity*8)
		b.reserve(&b.workspace.running, slices*capacity*4)
		return &sampleArgs{
			counts: b.allocate(b.limits.Slots * tokens * 4),
			tokens: int32(tokens), sliceTokens: int32(sliceTokens), sliceCapacity: int32(capacity),
		}
	})
}

// samplingFor returns a sampler's arguments for the current step.
func (b *Backend) samplingFor(logits backend.Buffer, sampler backend.Sampler) sampleArgs {
	args, w := *sampler.(*sampleArgs), &b.workspace
	args.step = b.step.stepArgs
	args.logits, args.stride = logits.(*buffer).at, int32(logits.(*buffer).stride)
	args.sliceKeys, args.candidates, args.running = w.sliceKeys.at, w.candidates.at, w.running.at
	return args
}

// rank finds the best tokens of each draw, and hands them to the kernel finish.
func (b *Backend) rank(args sampleArgs, draws int, finish kernel) {
	for first := 0; first < draws; first += maxLaunchDraws {
		count := min(draws-first, maxLaunchDraws)
		args.firstDraw = int32(first)
		launch(b, kernelSampleSlices, grid{x: sampleSlices, y: count, threads: 256}, args)
		launch(b, finish, grid{x: count, threads: 1024}, args)
	}
}

// Sample implements [backend.Stages].
func (b *Backend) Sample(logits backend.Buffer, sampler backend.Sampler) {
	args := b.samplingFor(logits, sampler)
	args.draws, args.drawn = b.step.draws, pointer(uintptr(unsafe.Pointer(&b.step.drawn[0])))
	launch(b, kernelSampleCount, grid{x: b.step.shape.Spans, threads: 512}, args)
	b.rank(args, b.step.shape.Draws, kernelSampleDraw)
}

// Shortlist implements [backend.Stages].
func (b *Backend) Shortlist(out, logits backend.Buffer, sampler backend.Sampler) {
	args := b.samplingFor(logits, sampler)
	args.shortlist, args.listed = out.(*buffer).at, int32(out.(*buffer).width/2)
	b.rank(args, b.step.shape.Outputs, kernelShortlist)
}
