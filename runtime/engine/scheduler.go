package engine

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"ninferkit/runtime/internal/backend"
)

// stepper is the model as the scheduler sees it.
type stepper interface {
	Run(step *backend.Step) ([]int32, error)
	ReadLogits(dst []float32) error
}

// scheduler owns the slots and pages and feeds the model from one goroutine.
//
// Prefill and decoding take turns in separate steps. A long prompt then delays
// the others by one chunk at most, and a decoded token never takes the wide
// kernels, whose rounding would make it depend on its neighbours.
type scheduler struct {
	model          stepper
	limits         backend.Limits
	tokens, vocab  int // valid ids, and the rows of the head
	maxPending     int
	pendingTimeout time.Duration

	device  sync.Mutex // held while the backend works
	stopped chan struct{}

	mu        sync.Mutex
	wake      sync.Cond
	err       error
	waiting   []*sequence
	freeSlots []int
	freePages []int32

	// Only the scheduler's goroutine uses these.
	running []*sequence
	batch   []*sequence
	step    backend.Step
	logits  []float32
}

func (s *scheduler) start() {
	s.wake.L = &s.mu
	s.stopped = make(chan struct{})
	for slot := range s.limits.Slots {
		s.freeSlots = append(s.freeSlots, slot)
	}
	for page := range int32(s.limits.Pages) {
		s.freePages = append(s.freePages, page)
	}
	go s.loop()
}

func (s *scheduler) submit(seq *sequence) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return s.err
	}
	if len(s.waiting) >= s.maxPending+len(s.freeSlots) {
		return fmt.Errorf("%w: the limit is %d; try again later", ErrOverloaded, s.maxPending)
	}
	s.waiting = append(s.waiting, seq)
	s.wake.Signal()
	return nil
}

func (s *scheduler) snapshot() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Stats{Waiting: len(s.waiting), Running: len(s.running), KVPages: s.limits.Pages, KVPagesUsed: s.limits.Pages - len(s.freePages)}
}

func (s *scheduler) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

func (s *scheduler) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = err
	}
	s.wake.Signal()
}

func (s *scheduler) stop() {
	s.fail(ErrUnavailable)
	<-s.stopped
}

func (s *scheduler) loop() {
	defer close(s.stopped)
	for prefillTurn := true; s.turnOver(); prefillTurn = !prefillTurn {
		if !s.selectBatch(prefillTurn) {
			continue
		}
		if err := s.advance(); err != nil {
			s.fail(fmt.Errorf("%w: %w", ErrUnavailable, err))
		}
	}
}

// turnOver retires the sequences that are over and admits waiting ones. It
// blocks until one runs, and returns false once the engine has stopped.
func (s *scheduler) turnOver() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		s.running = slices.DeleteFunc(s.running, s.retire)
		s.admit()
		s.waiting = slices.DeleteFunc(s.waiting, s.retire)
		if len(s.running) > 0 || s.err != nil {
			return s.err == nil
		}
		if len(s.waiting) == 0 {
			s.wake.Wait()
		}
	}
}

// retire releases and publishes the sequence if it is over, and says so.
func (s *scheduler) retire(seq *sequence) bool {
	admitted := !seq.admitted.IsZero()
	switch {
	case s.err != nil:
		seq.end(s.err)
	case seq.ctx.Err() != nil:
		seq.end(seq.ctx.Err())
	case !admitted && time.Since(seq.submitted) > s.pendingTimeout:
		seq.end(fmt.Errorf("%w: the limit is %v", ErrQueueTimeout, s.pendingTimeout))
	}
	if !seq.ended {
		return false
	}
	if admitted {
		s.freeSlots = append(s.freeSlots, seq.slot)
		s.freePages = append(s.freePages, seq.pages...)
	}
	seq.publish()
	return true
}

// admit starts waiting sequences in order of arrival, for as long as they fit.
func (s *scheduler) admit() {
	for s.err == nil && len(s.waiting) > 0 && len(s.freeSlots) > 0 {
		seq := s.waiting[0]
		rest := len(s.freePages) - seq.pagesNeeded()
		if rest < 0 || seq.ctx.Err() != nil {
			return
		}
		s.waiting = slices.Delete(s.waiting, 0, 1)
		seq.slot, s.freeSlots = s.freeSlots[0], s.freeSlots[1:]
		seq.pages, s.freePages = slices.Clone(s.freePages[rest:]), s.freePages[:rest]
		seq.admitted = time.Now()
		seq.result.Queued = seq.admitted.Sub(seq.submitted)
		seq.setProgress(Progress{Admitted: seq.admitted})
		close(seq.Generation.admitted)
		s.running = append(s.running, seq)
	}
}

// selectBatch picks the oldest sequence still in prefill, or all that decode.
func (s *scheduler) selectBatch(prefill bool) bool {
	s.batch, s.step.Spans = s.batch[:0], s.step.Spans[:0]
	for _, seq := range s.running {
		if seq.prefilling() != prefill {
			continue
		}
		s.batch = append(s.batch, seq)
		s.step.Spans = append(s.step.Spans, seq.nextSpan(s.limits))
		if prefill {
			break
		}
	}
	return len(s.batch) > 0
}

// advance runs the selected batch and hands out its results.
func (s *scheduler) advance() error {
	s.device.Lock()
	defer s.device.Unlock()
	drawn, err := s.model.Run(&s.step)
	if err != nil {
		return err
	}
	now := time.Now()
	for i, seq := range s.batch {
		span := &s.step.Spans[i]
		if seq.prefilling() {
			seq.result.Prefill = now.Sub(seq.admitted)
		}
		seq.consumed += len(span.Tokens)
		seq.setProgress(Progress{Admitted: seq.admitted, Processed: min(seq.consumed, len(seq.request.Prompt))})
		if span.Draws != nil {
			seq.emit(drawn[0], now)
			drawn = drawn[1:]
			continue
		}
		if err := s.visitLogits(seq, span.Outputs); err != nil {
			return err
		}
		if !seq.prefilling() {
			seq.finish(FinishLength)
		}
	}
	return nil
}

// visitLogits shows a scoring sequence the outputs of its prefill step.
func (s *scheduler) visitLogits(seq *sequence, outputs int) error {
	if outputs == 0 {
		return nil
	}
	s.logits = slices.Grow(s.logits[:0], outputs*s.vocab)[:outputs*s.vocab]
	if err := s.model.ReadLogits(s.logits); err != nil {
		return err
	}
	for i := 0; i < outputs && !seq.ended; i++ {
		if err := seq.scoring.visit(seq.consumed-outputs+i, s.logits[i*s.vocab:][:s.tokens]); err != nil {
			seq.end(err)
		}
	}
	return nil
}
