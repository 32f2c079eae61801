package cpu

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxThreads = 1024
	// spinLoads is how often a waiting thread polls before it offers its core to
	// others: a few microseconds, the usual gap between two stages.
	spinLoads = 1 << 13
	// patience is how long an idle worker stays awake. It spans the gap between
	// two steps, since waking a thread costs as much as a small stage.
	patience = 500 * time.Microsecond
)

// A job is a set of numbered tasks that may run in any order and at once.
type job interface {
	run(w *worker, task int)
}

// worker is one thread's view of the pool, with its private scratch.
type worker struct {
	*kernels
	tile    *productScratch
	scratch []float32 // for the job in hand
	mixture mixture   // here, so that passing it to a kernel allocates nothing
	_       [64]byte  // keeps workers out of one another's cache lines
}

// pool runs jobs on a fixed set of threads, the caller's among them.
//
// Tasks are claimed one by one and a job ends with its last task, so nobody
// waits for a worker that is asleep or has lost its core to another process.
type pool struct {
	workers []worker
	job     job // with tasks, stable while any task is unfinished
	tasks   int

	unclaimed  counter
	unfinished counter
	sleepers   counter
	wake       chan struct{} // closed to end the workers
	running    sync.WaitGroup
}

// counter has a cache line to itself.
type counter struct {
	_ [64]byte
	atomic.Int64
	_ [56]byte
}

func newPool(threads int, k *kernels) *pool {
	p := &pool{workers: make([]worker, threads), wake: make(chan struct{}, threads-1)}
	for i := range p.workers {
		p.workers[i] = worker{kernels: k, tile: new(productScratch)}
		if i > 0 {
			p.running.Go(func() { p.serve(&p.workers[i]) })
		}
	}
	return p
}

func (p *pool) size() int { return len(p.workers) }

// growScratch gives each worker at least n values of scratch.
func (p *pool) growScratch(a *arena, n int) error {
	for i := range p.workers {
		if err := grow(a, &p.workers[i].scratch, n); err != nil {
			return err
		}
	}
	return nil
}

// run returns when all of a job's tasks are done.
func (p *pool) run(j job, tasks int) {
	if tasks <= 1 || p.size() == 1 {
		for task := range tasks {
			j.run(&p.workers[0], task)
		}
		return
	}
	p.job, p.tasks = j, tasks
	p.unfinished.Store(int64(tasks))
	p.unclaimed.Store(int64(tasks))
	for range min(int(p.sleepers.Load()), tasks-1) {
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
	p.work(&p.workers[0])
	for polls := 1; p.unfinished.Load() > 0; polls++ {
		if polls%spinLoads == 0 {
			yield()
		}
	}
}

// work runs tasks until none is left to claim.
func (p *pool) work(w *worker) {
	for left := p.unclaimed.Load(); left > 0; left = p.unclaimed.Load() {
		if p.unclaimed.CompareAndSwap(left, left-1) {
			p.job.run(w, p.tasks-int(left))
			p.unfinished.Add(-1)
		}
	}
}

func (p *pool) serve(w *worker) {
	for p.sleep() {
		for p.poll() {
			p.work(w)
		}
	}
}

// poll reports whether a task turned up before the worker's patience ran out.
func (p *pool) poll() bool {
	for start := time.Now(); time.Since(start) < patience; yield() {
		for range spinLoads {
			if p.unclaimed.Load() > 0 {
				return true
			}
		}
	}
	return false
}

// sleep waits for a job, and returns false when the pool closes.
func (p *pool) sleep() bool {
	p.sleepers.Add(1)
	defer p.sleepers.Add(-1)
	if p.unclaimed.Load() > 0 { // posted before this worker was counted
		return true
	}
	_, open := <-p.wake
	return open
}

func (p *pool) close() {
	close(p.wake)
	p.running.Wait()
}
