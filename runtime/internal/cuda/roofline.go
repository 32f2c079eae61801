package cuda

import (
	"math"
	"time"

	"ninferkit/runtime/internal/backend"
)

var (
	kernelReadProbe = declareKernel("roofline_read")
	kernelMMAProbe  = declareKernel("roofline_mma")
)

type probeArgs struct {
	data  pointer
	count uint64
}

// Roofline implements [backend.Backend].
func (b *Backend) Roofline() (backend.Roofline, error) {
	const (
		largestProbe = 2 << 30
		mmaRounds    = 4096
		roundFLOPs   = 8 * 2 * 16 * 8 * 16 // per warp
	)
	var measured backend.Roofline
	err := b.do(func() {
		bytes := min(b.freeBytes()/2, largestProbe)
		data := b.allocate(int(bytes))
		defer b.free(data)
		b.call(cuMemsetD8Async, uintptr(data), 0x5A, uintptr(bytes), b.stream)

		g := grid{x: 64 * b.card.multiprocessors, threads: 512}
		measured.BytesPerSecond = float64(bytes) / b.timeProbe(kernelReadProbe, g, probeArgs{data, uint64(bytes / 16)})
		g.x = 2 * b.card.multiprocessors
		flops := float64(g.x*g.threads/warpThreads) * mmaRounds * roundFLOPs
		measured.FLOPsPerSecond = flops / b.timeProbe(kernelMMAProbe, g, probeArgs{data, mmaRounds})
	})
	return measured, err
}

// timeProbe returns the seconds that one launch takes, in the best of a few runs.
func (b *Backend) timeProbe(k kernel, g grid, args probeArgs) float64 {
	const runs, launches = 4, 16
	best := math.Inf(1)
	for range runs {
		b.synchronize()
		start := time.Now()
		for range launches {
			launch(b, k, g, args)
		}
		b.synchronize()
		best = min(best, time.Since(start).Seconds()/launches)
	}
	return best
}
