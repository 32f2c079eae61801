package cpu

import (
	"sync/atomic"
	"time"

	"ninferkit/runtime/internal/backend"
)

const (
	// probeWords make 512 MiB, far more than caches hold.
	probeWords = 64 << 20
	// probeRounds take a few milliseconds.
	probeRounds = 1 << 19
	probeTime   = 300 * time.Millisecond
)

// Roofline implements [backend.Backend]. Its arithmetic is FP32 multiply-adds,
// which products in 16-bit integers about match. Once a matrix allows A8, it is
// the kernel for that, on data in the first-level cache.
func (b *Backend) Roofline() (roof backend.Roofline, err error) {
	if b.closed {
		return roof, errClosed
	}
	var temporary arena
	data, err := reserve[uint64](&temporary, probeWords)
	if err != nil {
		return roof, err
	}
	tasks := tasksPerThread * b.pool.size()
	share := probeWords / tasks / 512 * 512
	b.pool.run(jobFunc(func(_ *worker, task int) {
		// Pages that were never written all map to the same zeros.
		for i := task * share; i < (task+1)*share; i += 512 {
			data[i] = uint64(i)
		}
	}), tasks)

	var checksum atomic.Uint64
	roof.BytesPerSecond = b.bestRate(tasks, func(w *worker, task int) int {
		checksum.Add(w.readAll(data[task*share:][:share]))
		return 8 * share
	})
	roof.FLOPsPerSecond = b.bestRate(tasks, func(w *worker, _ int) int { return w.spinFMA(probeRounds) })
	if b.input.tiles != nil {
		roof.FLOPsPerSecond = b.bestRate(tasks, func(w *worker, _ int) int { return w.spinA8() })
	}
	return roof, temporary.release()
}

type jobFunc func(w *worker, task int)

func (f jobFunc) run(w *worker, task int) { f(w, task) }

// bestRate repeats a job whose tasks return their amount of work, and returns
// the most work per second that it saw.
func (b *Backend) bestRate(tasks int, probe func(w *worker, task int) int) float64 {
	best := 0.0
	for begin := time.Now(); time.Since(begin) < probeTime; {
		var work atomic.Int64
		start := time.Now()
		b.pool.run(jobFunc(func(w *worker, task int) { work.Add(int64(probe(w, task))) }), tasks)
		best = max(best, float64(work.Load())/max(time.Since(start), 1).Seconds())
	}
	return best
}

// readAll returns the exclusive or of data, whose length is a multiple of 16.
func readAll(data []uint64) uint64 {
	var even, odd uint64
	for ; len(data) >= 4; data = data[4:] {
		even ^= data[0] ^ data[2]
		odd ^= data[1] ^ data[3]
	}
	return even ^ odd
}

// spinFMA runs independent chains of multiply-adds and returns the operations done.
func spinFMA(rounds int) int {
	var a, b, c, d, e, f, g, h float32 = 1, 2, 3, 4, 5, 6, 7, 8
	x := 1 / float32(rounds+1)
	for range rounds {
		a, b, c, d = a*x+x, b*x+x, c*x+x, d*x+x
		e, f, g, h = e*x+x, f*x+x, g*x+x, h*x+x
	}
	if a+b+c+d+e+f+g+h < 0 { // never, but the compiler must keep the loop
		return 0
	}
	return 16 * rounds
}
