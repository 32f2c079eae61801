package calibrate

import (
	"maps"
	"slices"
	"sync"

	"ninferkit/internal/calibration"
)

// batchTokens is the fewest tokens that repay a pass over an activation's sums.
const batchTokens = 256

// A gatherer is the [engine.Observer] that sums activations. Each is summed in the
// background, in order, while the device computes the next tokens.
type gatherer struct {
	out      *calibration.Writer
	progress func(done, total int64)
	open     map[string]*accumulator
	written  map[string]int64 // tokens, by activation
}

type accumulator struct {
	sums             *calibration.Sums
	waiting, summing []float32
	busy             sync.WaitGroup
}

func newGatherer(progress func(done, total int64)) *gatherer {
	return &gatherer{progress: progress, open: map[string]*accumulator{}, written: map[string]int64{}}
}

func (g *gatherer) Observe(activation string, width int, values []float32) {
	a := g.open[activation]
	if a == nil {
		a = &accumulator{sums: calibration.NewSums(activation, width)}
		g.open[activation] = a
	}
	if a.waiting = append(a.waiting, values...); len(a.waiting) >= batchTokens*width {
		a.start()
	}
}

// start begins to sum the waiting tokens, once the ones before them are done.
func (a *accumulator) start() {
	a.busy.Wait()
	a.summing, a.waiting = a.waiting, a.summing[:0]
	a.busy.Go(func() { a.sums.Add(a.summing) })
}

func (g *gatherer) wait() {
	for _, a := range g.open {
		a.busy.Wait()
	}
}

func (g *gatherer) Flush() error {
	for _, a := range g.open {
		a.start()
	}
	g.wait()
	for _, name := range slices.Sorted(maps.Keys(g.open)) {
		sums := g.open[name].sums
		if err := g.out.Write(sums); err != nil {
			return err
		}
		g.written[name] = sums.Tokens
	}
	clear(g.open)
	return nil
}

func (g *gatherer) Progress(done, total int64) {
	if g.progress != nil {
		g.progress(done, total)
	}
}
