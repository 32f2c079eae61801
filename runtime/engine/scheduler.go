package engine

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"ninferkit/internal/arch"
	"ninferkit/runtime/internal/backend"
	"ninferkit/runtime/internal/model"
)

// stepper is the model as the scheduler sees it.
type stepper interface {
	Run(step *backend.Step, embeddings []float32) ([]int32, error)
	Recall(step *backend.Step, hidden []float32) ([]int32, error)
	Draft(lanes []model.Lane) error
	ReadLogits(dst []float32) error
	ReadHidden(output int) ([]float32, error)
	CopyPage(dst, src int32) error
	CopySlot(dst, src int) error
}

// scheduler owns the slots and pages and feeds the model from one goroutine.
//
// Prefill and decoding take turns in separate steps. A long prompt then delays
// the others by one chunk at most, and a decoded token never shares the numerics
// of prefill, which would make it depend on its neighbours.
type scheduler struct {
	settings
	model         stepper
	tokens, vocab int  // valid ids, and the rows of the head
	a8            bool // prefill asks for 8-bit inputs

	device  sync.Mutex // held while the backend works
	stopped chan struct{}

	mu        sync.Mutex
	wake      sync.Cond
	err       error
	waiting   []*sequence
	freeSlots []int
	stats     Stats // as of the last turnOver

	// Only the scheduler's goroutine uses these.
	injector
	running    []*sequence
	pool       pagePool
	unreserved int       // pages that no running sequence may claim
	prefixes   []*prefix // the least recently used first
	spareSlots []int     // for prefixes
	ngrams     *ngramTable
	totals     Stats

	// The current step, with a sequence and a lane for each span.
	step   backend.Step
	batch  []*sequence
	lanes  []model.Lane
	logits []float32
}

func newScheduler(set settings, m stepper, text *arch.Text, tokens int) *scheduler {
	s := &scheduler{settings: set, model: m, tokens: tokens, vocab: text.Vocab, stopped: make(chan struct{})}
	s.wake.L, s.hidden = &s.mu, text.Hidden
	for slot := range set.MaxConcurrency {
		s.freeSlots = append(s.freeSlots, slot)
	}
	for i := range set.savedSlots() {
		s.spareSlots = append(s.spareSlots, set.MaxConcurrency+i)
	}
	if set.NGramChain {
		s.ngrams = newNGramTable(tokens)
	}
	return s
}

func (s *scheduler) start(pages int) {
	s.pool, s.unreserved = newPagePool(pages), pages
	s.takeStock()
	go s.loop()
}

func (s *scheduler) submit(seq *sequence) error {
	// The whole output is reserved, so that a request never runs out midway.
	seq.reserved = pagesFor(len(seq.history) + seq.request.MaxTokens + s.overhang())
	seq.savePoints = s.savePoints(&seq.request)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return s.err
	}
	if len(s.waiting) >= s.MaxPending+len(s.freeSlots) {
		return fmt.Errorf("%w: the limit is %d; try again later", ErrOverloaded, s.MaxPending)
	}
	s.waiting = append(s.waiting, seq)
	s.wake.Signal()
	return nil
}

func (s *scheduler) snapshot() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	stats.Waiting = len(s.waiting)
	return stats
}

func (s *scheduler) takeStock() {
	s.stats = s.totals
	s.stats.Running, s.stats.SavedPrefixes = len(s.running), len(s.prefixes)
	s.stats.KVPages, s.stats.KVPagesUsed = len(s.pool.holds), s.pool.used
	s.stats.KVPagesSaved = len(s.pool.holds) - s.pool.used - len(s.pool.free)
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
		if err := s.advance(prefillTurn); err != nil {
			s.fail(fmt.Errorf("%w: %w", ErrUnavailable, err))
		}
	}
}

// advance runs one step: a chunk of the oldest prompt, or a round of all that decode.
func (s *scheduler) advance(prefillTurn bool) error {
	s.device.Lock()
	defer s.device.Unlock()

	// A prompt looks for a prefix only when its turn comes, and so finds those that
	// the prompts before it left.
	reading := slices.IndexFunc(s.running, (*sequence).prefilling)
	if reading >= 0 && !s.running[reading].begun {
		if err := s.resume(s.running[reading]); err != nil {
			return err
		}
	}
	for _, seq := range s.running {
		seq.announce()
	}
	switch {
	case !prefillTurn:
		return s.decode()
	case reading >= 0:
		return s.prefill(s.running[reading])
	}
	return nil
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
		s.takeStock()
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
	admitted := !seq.admittedAt.IsZero()
	switch {
	case s.err != nil:
		seq.end(s.err)
	case seq.ctx.Err() != nil:
		seq.end(seq.ctx.Err())
	case !admitted && time.Since(seq.submitted) > s.PendingTimeout:
		seq.end(fmt.Errorf("%w: the limit is %v", ErrQueueTimeout, s.PendingTimeout))
	}
	if !seq.ended {
		return false
	}
	if admitted {
		s.freeSlots = append(s.freeSlots, seq.slot)
		s.unreserved += seq.reserved
		s.pool.release(bySequence, seq.pages)
	}
	seq.publish()
	return true
}

// admit starts waiting sequences in order of arrival, for as long as they fit.
func (s *scheduler) admit() {
	for s.err == nil && len(s.waiting) > 0 && len(s.freeSlots) > 0 {
		seq := s.waiting[0]
		if seq.reserved > s.unreserved || seq.ctx.Err() != nil {
			return
		}
		s.waiting = slices.Delete(s.waiting, 0, 1)
		seq.slot, s.freeSlots = s.freeSlots[0], s.freeSlots[1:]
		s.unreserved -= seq.reserved
		seq.admittedAt = time.Now()
		seq.result.Queued = seq.admittedAt.Sub(seq.submitted)
		s.running = append(s.running, seq)
	}
}
