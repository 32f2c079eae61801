package measure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sync/errgroup"

	"ninferkit/runtime/engine"
)

// A row is the logits that follow the text's token at index.
type row struct {
	index     int
	logits    []float32
	reference []float32 // room for a visitor
}

// score opens a model, shows visit each row of the windows, and closes it again.
// Rows are visited on all cores: one core is slower at a softmax than a GPU is at
// the model.
func (r *run) score(ctx context.Context, s *subject, opts engine.Options, windows []window, visit func(*row) error) error {
	opts.MaxContext, opts.NoPrefixReuse = min(r.Context, len(s.tokens)), true
	model, err := engine.Open(ctx, s.path, opts)
	if err != nil {
		return err
	}
	r.info = model.Info()
	r.Engine.Device = sameDevice(r.Engine.Device, r.info.Backend)

	workers := cmp.Or(opts.Threads, runtime.GOMAXPROCS(0))
	free := make(chan *row, 2*workers)
	for range cap(free) {
		free <- new(row)
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, w := range windows {
		err = model.Score(ctx, s.tokens[w.begin:w.end-1], w.first-1-w.begin, func(index int, logits []float32) error {
			next := <-free
			next.index, next.logits = w.begin+index, append(next.logits[:0], logits...)
			group.Go(func() error {
				defer func() { free <- next }()
				return visit(next)
			})
			if r.done++; r.Progress != nil {
				r.Progress(r.done, r.total)
			}
			return nil
		})
		if err != nil {
			err = fmt.Errorf("%s: %w", s.path, err)
			break
		}
	}
	return errors.Join(cmp.Or(group.Wait(), err), model.Close())
}

// sameDevice holds later turns to the device that the first one chose.
func sameDevice(asked, chosen string) string {
	if asked == "" || asked == "auto" {
		return chosen
	}
	return asked
}
