package engine

import (
	"slices"
	"time"

	"ninferkit/runtime/internal/backend"
	"ninferkit/runtime/internal/model"
)

// decode runs one round for every sequence that is past its prompt: the model
// verifies their drafts, if any, and the drafter makes the next ones.
func (s *scheduler) decode() error {
	if s.planRound(); len(s.batch) == 0 {
		return nil
	}
	defer addElapsed(&s.totals.DecodeTime, time.Now())
	drawn, err := s.model.Run(&s.step, nil)
	if err != nil {
		return err
	}
	if err := s.readLogits(); err != nil {
		return err
	}
	s.lanes = s.lanes[:0]
	output := 0
	for i, seq := range s.batch {
		span := &s.step.Spans[i]
		kept := s.deliver(seq, span, drawn, output)
		seq.consumed, seq.replay = seq.consumed+kept, 0
		if span.Tentative {
			seq.replay = kept
		}
		if seq.result.Finish != "" && s.SavedPrefixes > 0 {
			if err := s.save(seq, output+kept-1); err != nil {
				return err
			}
		}
		s.lanes = append(s.lanes, s.laneOf(seq, span))
		output += span.Outputs
	}
	return s.draft()
}

func (s *scheduler) planRound() {
	s.step.Spans, s.step.A8, s.batch = s.step.Spans[:0], false, s.batch[:0]
	for _, seq := range s.running {
		if seq.prefilling() {
			continue
		}
		span := seq.roundSpan(s.tokens)
		s.cover(seq, span.Start+len(span.Tokens)+s.lookahead())
		span.Pages = seq.pages
		s.step.Spans, s.batch = append(s.step.Spans, span), append(s.batch, seq)
	}
}

// lookahead is how far past a step's columns the drafter may write after it.
func (s *scheduler) lookahead() int {
	if s.Drafter == "" {
		return 0
	}
	return 1 + s.DraftTokens
}

// deliver emits a span's draws, which begin at the given output of the step, for
// as long as they bear its drafts out. It returns the number emitted.
func (s *scheduler) deliver(seq *sequence, span *backend.Span, drawn []int32, output int) int {
	now, before, accepted := time.Now(), seq.result.Generated, 0
	for i := 0; i <= accepted && !seq.ended; i++ {
		token := Token{ID: drawn[output+i], Time: now}
		if seq.request.Logprobs && token.ID != backend.NoToken {
			token.annotate(s.logitsOf(output+i), seq.request.TopLogprobs)
		}
		seq.emit(token, &span.Draws[i])
		if i < len(seq.drafts) && token.ID == seq.drafts[i] {
			accepted++
		}
	}
	if drafted := len(seq.drafts); drafted > 0 {
		r, t := &seq.result, &s.totals
		r.Rounds, r.Drafted, r.Accepted = r.Rounds+1, r.Drafted+drafted, r.Accepted+accepted
		t.Drafted, t.Accepted = t.Drafted+int64(drafted), t.Accepted+int64(accepted)
	}
	emitted := seq.result.Generated - before
	s.totals.GeneratedTokens += int64(emitted)
	return emitted
}

// readLogits fetches the step's logits as far as some sequence wants them.
func (s *scheduler) readLogits() error {
	wanted, outputs := 0, 0
	for i, seq := range s.batch {
		if outputs += s.step.Spans[i].Outputs; seq.scoring != nil || seq.request.Logprobs {
			wanted = outputs
		}
	}
	if wanted == 0 {
		return nil
	}
	s.logits = slices.Grow(s.logits[:0], wanted*s.vocab)[:wanted*s.vocab]
	return s.model.ReadLogits(s.logits)
}

func (s *scheduler) logitsOf(output int) []float32 { return s.logits[output*s.vocab:][:s.tokens] }

// laneOf describes to the drafter what became of a sequence's span.
func (s *scheduler) laneOf(seq *sequence, span *backend.Span) model.Lane {
	return model.Lane{
		Span: span, Next: seq.history[span.Start+1 : min(seq.consumed+1, len(seq.history))], RopeDelta: seq.ropeDelta,
		Want: min(s.DraftTokens, seq.draftRoom()), Drafts: seq.drafts[:0],
	}
}

// draft gives the batch its next drafts. Sequences that have just finished take
// part too, since their saved prefixes include the drafter's cache.
func (s *scheduler) draft() error {
	if s.Drafter == "" {
		return nil
	}
	if err := s.model.Draft(s.lanes); err != nil {
		return err
	}
	for i, seq := range s.batch {
		seq.drafts = s.lanes[i].Drafts
		if s.ngrams != nil && !seq.prefilling() {
			s.ngrams.learn(seq.history, max(seq.learned, seq.result.Cached))
			seq.learned = len(seq.history)
			seq.drafts = s.ngrams.extend(seq.history, seq.drafts, min(maxDrafts, seq.draftRoom()))
		}
	}
	return nil
}
