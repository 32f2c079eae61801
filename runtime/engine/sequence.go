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
	counted  int     // how much of it the penalties know of, or may ignore
	learned  int     // how much of it the n-gram table has seen
	drafts   []int32 // guesses at what follows it

	slot       int
	replay     int // columns of the last, tentative span that stand
	reserved   int // pages
	pages      []int32
	savePoints []int
	recall     []float32 // the saved hidden state of the next token to read, if any

	pictures  []picture
	mediaKeys []mediaKey
	positions [][3]int32 // of the prompt; nil without media
	ropeDelta int32

	begun, announced, ended           bool
	submitted, admittedAt, firstToken time.Time

	// What the sequence's span points into.
	span struct {
		tokens    [backend.MaxTentative]int32
		positions [backend.MaxTentative][3]int32
		draws     [backend.MaxTentative]backend.Draw
		masks     [backend.MaxTentative][]uint32
	}
}

// scoring asks for the logits of every index from first on.
type scoring struct {
	first int
	visit func(index int, logits []float32) error
}

func newSequence(ctx context.Context, request Request) *sequence {
	history := append(make([]int32, 0, len(request.Prompt)+request.MaxTokens), request.Prompt...)
	request.Prompt, request.StopTokens = history, slices.Clone(request.StopTokens)
	request.Logprobs = request.Logprobs || request.TopLogprobs > 0
	return &sequence{
		Generation: &Generation{tokens: make(chan Token, request.MaxTokens), admitted: make(chan struct{}), done: make(chan struct{})},
		ctx:        ctx,
		request:    request,
		history:    history,
		counted:    len(history),
		submitted:  time.Now(),
	}
}

func (s *sequence) prefilling() bool { return s.consumed < len(s.request.Prompt) }

func (s *sequence) failed() bool { return s.err != nil }

// draftRoom is the most drafts worth verifying: a round yields one token more.
func (s *sequence) draftRoom() int {
	if s.ended || s.prefilling() {
		return 0
	}
	return s.request.MaxTokens - s.result.Generated - 1
}

// promptSpan returns the span, but for its tokens, of the longest run of the prompt
// that one step can read, and where that run ends.
func (s *sequence) promptSpan(chunk, outputs int) (span backend.Span, end int) {
	span = backend.Span{Slot: s.slot, Start: s.consumed, Replay: s.replay}
	end = min(len(s.history), s.consumed+chunk)
	if i, _ := slices.BinarySearch(s.savePoints, s.consumed+1); i < len(s.savePoints) {
		end = min(end, s.savePoints[i])
	}
	switch {
	case s.recall != nil:
		end, span.Replay = s.consumed+1, 0
	case s.scoring != nil:
		first := max(s.scoring.first, s.consumed)
		end = min(end, first+outputs)
		span.Outputs = max(end-first, 0)
	}
	if s.positions != nil {
		span.Positions = s.positions[s.consumed:end]
	}
	return span, end
}

// roundSpan returns the span of the last token and the drafts that may follow it.
func (s *sequence) roundSpan(tokens int) backend.Span {
	span := backend.Span{Slot: s.slot, Start: s.consumed, Replay: s.replay}
	s.askForTokens(&span, tokens)
	span.Tokens = append(append(s.span.tokens[:0], s.history[s.consumed]), s.drafts...)
	span.Tentative = len(s.drafts) > 0
	if s.positions != nil {
		span.Positions = s.span.positions[:len(span.Tokens)]
		for i := range span.Positions {
			position := int32(s.consumed+i) + s.ropeDelta
			span.Positions[i] = [3]int32{position, position, position}
		}
	}
	return span
}

// askForTokens gives a span a draw for the next token and for the one after each
// draft. It first cuts the drafts to those that could be accepted.
//
// A draw depends on its token's index and not on the round, so the output is that
// of plain decoding, also when it is sampled.
func (s *sequence) askForTokens(span *backend.Span, tokens int) {
	stopped := false
	for i := 0; i <= len(s.drafts); i++ {
		draw := s.request.Sampling.draw(len(s.history) + i)
		if !stopped {
			draw.Mask = s.mask(i, tokens)
		}
		s.span.draws[i] = draw
		if i == len(s.drafts) || stopped || !allows(draw.Mask, s.drafts[i]) {
			s.drafts = s.drafts[:i]
			break
		}
		stopped = slices.Contains(s.request.StopTokens, s.drafts[i])
	}
	span.Draws = s.span.draws[:len(s.drafts)+1]
	span.Outputs = len(span.Draws)
	span.Counted, span.ResetCounts = s.history[s.counted:], s.result.Generated == 0
	s.counted = len(s.history)
}

// mask returns the tokens that may follow the first drafts, or nil for all.
func (s *sequence) mask(drafts, tokens int) (allowed []uint32) {
	if s.request.Constraint == nil || s.ended {
		return nil
	}
	defer s.contain("the constraint")
	if s.span.masks[drafts] == nil {
		s.span.masks[drafts] = make([]uint32, (tokens+31)/32)
	}
	if mask := s.span.masks[drafts]; s.request.Constraint.Mask(s.drafts[:drafts:drafts], mask) {
		return mask
	}
	return nil
}

func allows(mask []uint32, token int32) bool { return mask == nil || mask[token/32]>>(token%32)&1 != 0 }

// contain, when deferred, makes a panic in the caller's code end this request only.
func (s *sequence) contain(what string) {
	if reason := recover(); reason != nil {
		s.end(fmt.Errorf("%s panicked: %v", what, reason))
	}
}

// emit delivers a token, the result of draw, and ends the sequence if it is the last.
func (s *sequence) emit(token Token, draw *backend.Draw) {
	defer s.contain("the constraint")
	if token.ID == backend.NoToken {
		if draw.Mask != nil && slices.Max(draw.Mask) == 0 {
			s.end(fmt.Errorf("%w: its constraint allows no token after %d", ErrInvalidRequest, s.result.Generated))
		}
		s.end(fmt.Errorf("%w, at token %d; check the artifact with `serve smoke`", ErrNonFinite, len(s.history)))
		return
	}
	if s.request.Constraint != nil {
		s.request.Constraint.Accept(token.ID)
	}
	if s.result.Generated == 0 {
		s.firstToken = token.Time
	}
	s.history = append(s.history, token.ID)
	s.result.Generated++
	s.result.Decode = token.Time.Sub(s.firstToken)
	s.tokens <- token
	switch {
	case slices.Contains(s.request.StopTokens, token.ID):
		s.finish(FinishStop)
	case s.result.Generated == s.request.MaxTokens:
		s.finish(FinishLength)
	}
}

// show hands a scoring sequence the logits of one index.
func (s *sequence) show(index int, logits []float32) {
	defer s.contain("the visitor")
	if err := s.scoring.visit(index, logits); err != nil {
		s.end(err)
	}
}

// report tells the request's owner how far the prompt has come.
func (s *sequence) report() {
	processed := min(max(s.consumed, s.result.Cached), len(s.request.Prompt))
	s.setProgress(Progress{Admitted: s.admittedAt, Cached: s.result.Cached, Processed: processed})
}

// announce tells the request's owner, once, that it was admitted.
func (s *sequence) announce() {
	if !s.announced {
		s.announced = true
		s.report()
		close(s.admitted)
	}
}

func (s *sequence) finish(reason Finish) {
	if !s.ended {
		s.result.Finish = reason
	}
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
