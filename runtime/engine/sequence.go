package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"ninferkit/runtime/internal/backend"
)

// A sequence is the scheduler's record of one request.
type sequence struct {
	*Generation
	ctx     context.Context
	request Request
	scoring *scoring // nil when generating

	history  []int32 // the prompt, then the output
	consumed int     // how much of it the model has read
	slot     int
	pages    []int32
	draw     [1]backend.Draw
	ended    bool

	submitted, admitted, firstToken time.Time
}

// scoring asks for the logits of every index from first on.
type scoring struct {
	first int
	visit func(index int, logits []float32) error
}

func newSequence(ctx context.Context, request Request) *sequence {
	request.StopTokens = slices.Clone(request.StopTokens)
	return &sequence{
		Generation: &Generation{tokens: make(chan Token, request.MaxTokens), admitted: make(chan struct{}), done: make(chan struct{})},
		ctx:        ctx,
		request:    request,
		history:    append(make([]int32, 0, len(request.Prompt)+request.MaxTokens), request.Prompt...),
		submitted:  time.Now(),
	}
}

func (s *sequence) prefilling() bool { return s.consumed < len(s.request.Prompt) }

// pagesNeeded covers the whole output, so that a request never runs out midway.
func (s *sequence) pagesNeeded() int { return pagesFor(len(s.request.Prompt) + s.request.MaxTokens) }

func pagesFor(tokens int) int { return (tokens + backend.PageTokens - 1) / backend.PageTokens }

// nextSpan returns the longest run of unread tokens that fits one step.
func (s *sequence) nextSpan(limits backend.Limits) backend.Span {
	end := min(len(s.history), s.consumed+limits.Columns)
	span := backend.Span{Slot: s.slot, Start: s.consumed, Pages: s.pages}
	switch {
	case s.scoring != nil:
		first := max(s.scoring.first, s.consumed)
		end = min(end, first+limits.Outputs)
		span.Outputs = max(end-first, 0)
	case end == len(s.history) && s.request.MaxTokens > 0:
		s.draw[0] = s.request.Sampling.draw(end)
		span.ResetCounts = s.result.Generated == 0
		span.Counted = s.history[max(s.consumed, len(s.request.Prompt)):end]
		span.Outputs, span.Draws = 1, s.draw[:]
	}
	span.Tokens = s.history[s.consumed:end]
	return span
}

// emit delivers a drawn token and ends the sequence if it is the last.
func (s *sequence) emit(id int32, now time.Time) {
	if id == backend.NoToken {
		s.end(fmt.Errorf("%w, at token %d; check the artifact with `serve smoke`", ErrNonFinite, s.consumed))
		return
	}
	if s.result.Generated == 0 {
		s.firstToken = now
	}
	s.history = append(s.history, id)
	s.result.Generated++
	s.result.Decode = now.Sub(s.firstToken)
	s.tokens <- Token{ID: id, Time: now}
	switch {
	case slices.Contains(s.request.StopTokens, id):
		s.finish(FinishStop)
	case s.result.Generated == s.request.MaxTokens:
		s.finish(FinishLength)
	}
}

func (s *sequence) finish(reason Finish) {
	s.result.Finish = reason
	s.end(nil)
}

// end marks the sequence as over. Its owner hears of it through publish, once
// the slot is free, so that the owner's next request finds room.
func (s *sequence) end(err error) {
	if !s.ended {
		s.ended, s.err = true, err
	}
}

func (s *sequence) publish() {
	close(s.tokens)
	close(s.done)
}
