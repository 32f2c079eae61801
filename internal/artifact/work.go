package artifact

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

// ForEach visits the items in order, on that many goroutines, or on one for each
// core if threads is 0. Each goroutine keeps one state, for buffers. It starts no
// visit after ctx ends, and returns the cause of that.
func ForEach[State, Item any](ctx context.Context, threads int, items []Item, visit func(*State, Item)) error {
	if threads <= 0 {
		threads = runtime.GOMAXPROCS(0)
	}
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(threads, len(items)) {
		workers.Go(func() {
			state := new(State)
			for i := int(next.Add(1) - 1); i < len(items) && ctx.Err() == nil; i = int(next.Add(1) - 1) {
				visit(state, items[i])
			}
		})
	}
	workers.Wait()
	return context.Cause(ctx)
}

// A Meter adds up the work that goroutines have done, and reports it in order.
type Meter struct {
	Total  int64
	Report func(done, total int64) // may be nil

	mu   sync.Mutex
	done int64
}

// Add records that n more bytes are done.
func (m *Meter) Add(n int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.done += n; m.Report != nil {
		m.Report(min(m.done, m.Total), m.Total)
	}
}
