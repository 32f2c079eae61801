package encode

import (
	"cmp"
	"slices"
	"sync"
)

// A queue hands out chunks. An object's hash is serial, so each worker keeps to
// an object of its own, and the largest start first. Only when none is left to
// start do workers join others.
type queue struct {
	mu      sync.Mutex
	waiting []*task
	started []*task
}

// A chunk is the rows of a task from begin up to end.
type chunk struct {
	*task
	begin, end int
	turn       <-chan struct{} // closed once the previous chunk is written and hashed
	done       chan<- struct{}
}

func newQueue(tasks []*task) *queue {
	largestFirst := func(a, b *task) int { return cmp.Compare(b.object.Bytes, a.object.Bytes) }
	return &queue{waiting: slices.SortedStableFunc(slices.Values(tasks), largestFirst)}
}

// next returns the chunk for a worker that last worked on t, which may be nil.
func (q *queue) next(t *task) (c chunk, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if t == nil || t.unclaimed() == 0 {
		if t = q.pick(); t == nil {
			return chunk{}, false
		}
	}
	rows := min(t.chunkRows(), t.planes.Rows-t.claimed)
	done := make(chan struct{})
	c = chunk{t, t.claimed, t.claimed + rows, t.lastDone, done}
	t.claimed, t.lastDone = c.end, done
	return c, true
}

func (q *queue) pick() *task {
	q.started = slices.DeleteFunc(q.started, func(t *task) bool { return t.unclaimed() == 0 })
	if len(q.waiting) > 0 {
		t := q.waiting[0]
		q.waiting, q.started = q.waiting[1:], append(q.started, t)
		return t
	}
	if len(q.started) == 0 {
		return nil
	}
	return slices.MaxFunc(q.started, func(a, b *task) int { return cmp.Compare(a.unclaimed(), b.unclaimed()) })
}

// unclaimed returns how many bytes of the base plane are still to be handed out.
func (t *task) unclaimed() int64 { return int64(t.planes.Rows-t.claimed) * t.planes.Base.RowBytes }
