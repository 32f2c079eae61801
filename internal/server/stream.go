package server

import (
	"context"
	"iter"
	"time"

	"ninferkit/internal/chat"
	"ninferkit/runtime/engine"
)

// progressInterval is how often a prompt that is being read is looked at.
const progressInterval = 250 * time.Millisecond

// Stream is an answer in progress.
type Stream struct {
	exchange   *Exchange
	model      *Model
	job        engine.Request
	ctx        context.Context
	cancel     context.CancelFunc
	generation Generation
	decoder    *chat.Decoder
	echo       *Event // comes before the output

	yield                           func(Event, error) bool // nil once the reader has had enough
	usage                           Usage
	processed                       int
	pending                         []Token // not yet sent with any text
	submitted, admitted, firstToken time.Time
}

func (x *Exchange) newStream(m *Model, job engine.Request, decoder *chat.Decoder) *Stream {
	s := &Stream{exchange: x, model: m, job: job, decoder: decoder, usage: Usage{PromptTokens: len(job.Prompt)}, submitted: time.Now()}
	s.ctx, s.cancel = context.WithCancel(x.Request.Context())
	return s
}

// Sampling returns the settings with which the answer is drawn.
func (s *Stream) Sampling() engine.Sampling { return s.job.Sampling }

// Events yields the answer. It ends with EventDone or with an error, and can be used once.
func (s *Stream) Events() iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		s.yield = yield
		for token, ok := s.readPrompt(); ok; token, ok = <-s.generation.Tokens() {
			if s.add(token); s.metStopString() {
				s.cancel()
				break
			}
		}
		switch result, err := s.wait(); {
		case s.yield == nil:
		case err != nil:
			yield(Event{}, err)
		default:
			s.finish(result)
		}
	}
}

func (s *Stream) send(event Event) {
	if event.Usage = s.usage; s.yield != nil && !s.yield(event, nil) {
		s.yield = nil
		s.cancel()
	}
}

// readPrompt reports the progress of the prompt and returns the first token, if one comes.
func (s *Stream) readPrompt() (first engine.Token, ok bool) {
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for admitted, read := s.generation.Admitted(), false; !read; s.reportProgress() {
		select {
		case first, ok = <-s.generation.Tokens():
			read = true
		case <-admitted:
			admitted = nil
		case <-ticker.C:
		}
	}
	if s.echo != nil && !s.admitted.IsZero() {
		s.send(*s.echo)
	}
	return first, ok
}

func (s *Stream) reportProgress() {
	progress := s.generation.Progress()
	if progress.Admitted.IsZero() {
		return
	}
	if s.admitted.IsZero() {
		s.admitted, s.processed = progress.Admitted, progress.Cached
		s.usage.CachedTokens, s.usage.Queued = progress.Cached, max(0, s.admitted.Sub(s.submitted))
		s.send(Event{Kind: EventProgress, Processed: s.processed})
	}
	if progress.Processed > s.processed {
		s.processed, s.usage.Prefill = progress.Processed, time.Since(s.admitted)
		s.send(Event{Kind: EventProgress, Processed: s.processed})
	}
}

func (s *Stream) add(token engine.Token) {
	if s.usage.OutputTokens == 0 {
		s.firstToken, s.usage.Prefill = token.Time, token.Time.Sub(s.admitted)
	}
	delta := s.decoder.Add(token.ID)
	if s.job.Logprobs && s.decoder.Answering() {
		s.pending = append(s.pending, s.model.token(token))
	}
	s.usage.OutputTokens++
	s.usage.ReasoningTokens = s.decoder.ReasoningTokens()
	s.usage.Decode = token.Time.Sub(s.firstToken)
	s.sendText(delta)
}

func (s *Stream) sendText(delta chat.Delta) {
	if delta.Reasoning != "" {
		s.send(Event{Kind: EventReasoning, Text: delta.Reasoning})
	}
	if delta.Content != "" {
		s.send(Event{Kind: EventAnswer, Text: delta.Content, Tokens: s.pending})
		s.pending = nil
	}
}

func (s *Stream) metStopString() bool {
	_, stopped := s.decoder.Stopped()
	return stopped
}

func (s *Stream) wait() (engine.Result, error) {
	result, err := s.generation.Wait()
	s.usage.Queued, s.usage.Prefill = result.Queued, result.Prefill
	s.usage.Drafted, s.usage.Accepted = result.Drafted, result.Accepted
	switch {
	case s.metStopString():
		err = nil // the answer was complete, whatever the engine did after it
	case err != nil && s.ctx.Err() != nil:
		err = context.Cause(s.ctx) // tells a shutdown from a client that left
	}
	return result, err
}

func (s *Stream) finish(result engine.Result) {
	s.sendText(s.decoder.Flush())
	x, done := s.exchange, Event{Kind: EventDone, Tokens: s.pending}
	var fault chat.CallFault
	if done.Calls, fault = s.decoder.Calls(); fault != "" {
		x.server.config.Logger.Warn("a tool call was returned as text", "id", x.record.ID, "reason", fault)
	}
	switch stop, stopped := s.decoder.Stopped(); {
	case done.Calls != nil:
		done.Finish = FinishToolCalls
	case stopped:
		done.Finish, done.StopString = FinishStopString, stop
	case result.Finish == engine.FinishStop:
		done.Finish = FinishTurn
	case s.usage.OutputTokens < s.job.MaxTokens:
		done.Finish = FinishContext
	default:
		done.Finish = FinishLength
	}
	x.record.Finish, x.record.ToolCalls = done.Finish, len(done.Calls)
	x.done()
	s.send(done)
}
