package cpu

import (
	"slices"
	"sync"
	"testing"
	"time"
)

func TestPoolRunsEachTaskOnce(t *testing.T) {
	p := newPool(9, &portableKernels)
	defer p.close()
	for round := range 2000 {
		counts := make([]int, round%23)
		p.run(jobFunc(func(_ *worker, task int) { counts[task]++ }), len(counts))
		if slices.ContainsFunc(counts, func(n int) bool { return n != 1 }) {
			t.Fatalf("round %d: tasks ran %v times", round, counts)
		}
	}
}

// Each task waits for all the others, so a worker that stays asleep hangs the test.
func TestIdleWorkersSleepAndWake(t *testing.T) {
	const threads = 4
	p := newPool(threads, &portableKernels)
	defer p.close()
	for range 3 {
		for deadline := time.Now().Add(time.Minute); p.sleepers.Load() != threads-1; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("only %d of %d idle workers sleep", p.sleepers.Load(), threads-1)
			}
		}
		var started sync.WaitGroup
		started.Add(threads)
		p.run(jobFunc(func(*worker, int) {
			started.Done()
			started.Wait()
		}), threads)
	}
}
