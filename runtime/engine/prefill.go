package engine

import (
	"slices"
	"time"

	"ninferkit/internal/arch"
	"ninferkit/runtime/internal/backend"
)

// prefill reads the next run of a prompt, and at its end draws the first token.
func (s *scheduler) prefill(seq *sequence) error {
	defer addElapsed(&s.totals.PrefillTime, time.Now())
	span, saves := s.planChunk(seq)
	recalled, end := seq.recall != nil, span.Start+len(span.Tokens)
	drawn, err := s.readChunk(seq, span)
	if err != nil || seq.ended {
		return err
	}
	s.totals.PromptTokens += int64(end - max(span.Start, seq.result.Cached))
	seq.consumed, seq.result.Prefill = end, time.Since(seq.admittedAt)
	seq.report()
	if err := s.readLogits(); err != nil {
		return err
	}
	for i := 0; seq.scoring != nil && i < span.Outputs && !seq.ended; i++ {
		seq.show(end-span.Outputs+i, s.logitsOf(i))
	}
	if len(span.Draws) > 0 {
		s.deliver(seq, span, drawn, 0)
	} else if !seq.prefilling() {
		seq.finish(FinishLength)
	}
	if seq.failed() || seq.scoring != nil {
		return nil
	}
	return s.followChunk(seq, recalled, saves)
}

func addElapsed(total *time.Duration, since time.Time) { *total += time.Since(since) }

// planChunk makes the step, and says whether the state after it is to be saved.
func (s *scheduler) planChunk(seq *sequence) (_ *backend.Span, saves bool) {
	span, end := seq.promptSpan(s.PrefillChunk, s.limits().Outputs)
	last := end == len(seq.history)
	saves = s.SavedPrefixes > 0 && seq.scoring == nil && seq.recall == nil && (last || slices.Contains(seq.savePoints, end))
	if last && seq.request.MaxTokens > 0 {
		seq.askForTokens(&span, s.tokens)
	} else if saves && !s.rewinds {
		span.Outputs = 1 // for its hidden state
	}
	s.cover(seq, end+s.lookahead())
	span.Tokens, span.Pages = seq.history[span.Start:end], seq.pages
	s.step.Spans, s.step.A8, s.batch = append(s.step.Spans[:0], span), s.a8, append(s.batch[:0], seq)
	return &s.step.Spans[0], saves
}

// readChunk runs the step. If a picture fails, only its sequence does.
func (s *scheduler) readChunk(seq *sequence, span *backend.Span) ([]int32, error) {
	if hidden := seq.recall; hidden != nil {
		seq.recall = nil
		return s.model.Recall(&s.step, hidden)
	}
	ids, embeddings := s.inject(seq, span.Start, span.Start+len(span.Tokens))
	if seq.ended {
		return nil, nil
	}
	span.Tokens, seq.replay = ids, 0
	return s.model.Run(&s.step, embeddings)
}

// followChunk saves the state and shows the chunk to the drafter.
func (s *scheduler) followChunk(seq *sequence, recalled, saves bool) error {
	lane := s.laneOf(seq, &s.step.Spans[0])
	lane.Recalled = recalled
	if s.Drafter == arch.ComponentMTP {
		next := lane.Span.Start + 1
		if lane.Next, lane.Embeddings = s.inject(seq, next, next+len(lane.Next)); seq.failed() {
			return nil
		}
	}
	if saves {
		if err := s.save(seq, 0); err != nil {
			return err
		}
	}
	s.lanes = append(s.lanes[:0], lane)
	return s.draft()
}
