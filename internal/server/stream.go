package server

import (
	"context"
	"iter"
	"time"

	"ninferkit/internal/chat"
	"ninferkit/runtime/engine"
)

// EventKind says what an [Event] reports.
type EventKind int

// The kinds of event, in the order in which they come.
const (
	EventProgress  EventKind = iota // Processed tokens of the prompt have been read
	EventReasoning                  // Text continues the reasoning
	EventAnswer                     // Text continues the answer
	EventDone                       // the last event; it has Finish and the final Usage
)

// Finish says why an answer ended.
type Finish string

// The ways in which an answer ends.
const (
	FinishTurn       Finish = "end_of_turn" // the model's own stop token
	FinishStopString Finish = "stop_string"
	FinishLength     Finish = "length" // the output limit or the end of the context
)

// Event is one step of an answer.
type Event struct {
	Kind      EventKind
	Text      string // never empty, and whole UTF-8 characters
	Processed int
	Finish    Finish
	// Usage is the count so far. Only the engine's result tells the wait in the
	// queue from the prefill, so before EventDone, Prefill covers both.
	Usage Usage
}

// Stream is an answer in progress.
type Stream struct {
	exchange   *Exchange
	ctx        context.Context
	cancel     context.CancelFunc
	generation Generation
	decoder    *chat.Decoder

	usage                 Usage
	submitted, firstToken time.Time
}

// Events yields the answer. It ends with EventDone or with an error, and can be used once.
func (s *Stream) Events() iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		send := func(event Event) bool {
			event.Usage = s.usage
			return yield(event, nil)
		}
		if !send(Event{Kind: EventProgress}) || !s.relayTokens(send) {
			return
		}
		result, err := s.wait()
		if err != nil {
			yield(Event{}, err)
			return
		}
		s.usage.Prefill = result.Prefill
		if s.usage.OutputTokens == 0 && !send(s.promptRead()) {
			return
		}
		if sendText(send, s.decoder.Flush()) {
			s.exchange.record.Finish = s.finish(result)
			s.exchange.done()
			send(Event{Kind: EventDone, Finish: s.finish(result)})
		}
	}
}

// relayTokens sends the text of each token, up to the last or to a stop string.
// It reports whether the reader wants more.
func (s *Stream) relayTokens(send func(Event) bool) bool {
	for token := range s.generation.Tokens() {
		if s.usage.OutputTokens == 0 {
			s.firstToken, s.usage.Prefill = token.Time, token.Time.Sub(s.submitted)
			if !send(s.promptRead()) {
				return false
			}
		}
		delta := s.decoder.Add(token.ID)
		s.usage.OutputTokens++
		s.usage.ReasoningTokens = s.decoder.ReasoningTokens()
		s.usage.Decode = token.Time.Sub(s.firstToken)
		if s.metStopString() {
			s.cancel()
			return sendText(send, delta)
		}
		if !sendText(send, delta) {
			return false
		}
	}
	return true
}

func (s *Stream) promptRead() Event {
	return Event{Kind: EventProgress, Processed: s.usage.PromptTokens}
}

func sendText(send func(Event) bool, delta chat.Delta) bool {
	return (delta.Reasoning == "" || send(Event{Kind: EventReasoning, Text: delta.Reasoning})) &&
		(delta.Content == "" || send(Event{Kind: EventAnswer, Text: delta.Content}))
}

func (s *Stream) metStopString() bool {
	_, stopped := s.decoder.Stopped()
	return stopped
}

func (s *Stream) wait() (engine.Result, error) {
	result, err := s.generation.Wait()
	switch {
	case s.metStopString():
		err = nil // the answer was complete, whatever the engine did after it
	case err != nil && s.ctx.Err() != nil:
		err = context.Cause(s.ctx) // tells a shutdown from a client that left
	}
	return result, err
}

func (s *Stream) finish(result engine.Result) Finish {
	switch {
	case s.metStopString():
		return FinishStopString
	case result.Finish == engine.FinishStop:
		return FinishTurn
	}
	return FinishLength
}
