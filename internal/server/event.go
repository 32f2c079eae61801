package server

import (
	"math"
	"strings"

	"ninferkit/internal/chat"
	"ninferkit/runtime/engine"
)

// EventKind says what an [Event] reports.
type EventKind int

// The kinds of event, in the order in which they come.
const (
	EventProgress  EventKind = iota // Processed tokens of the prompt have been read; the first comes at admission
	EventReasoning                  // Text continues the reasoning
	EventAnswer                     // Text continues the answer
	EventDone                       // the last event; it has the Outcome
)

// Finish says why an answer ended.
type Finish string

// The ways in which an answer ends.
const (
	FinishTurn       Finish = "end_of_turn" // the model's own stop token
	FinishToolCalls  Finish = "tool_calls"  // whatever else is true, there are calls
	FinishStopString Finish = "stop_string"
	FinishLength     Finish = "length"  // the output limit
	FinishContext    Finish = "context" // the end of the context
)

// Event is one step of an answer.
type Event struct {
	Kind      EventKind
	Text      string // never empty, and whole UTF-8 characters
	Processed int
	// Tokens are those of the answer since the last event, if the request asks for
	// log probabilities. EventDone has the ones that gave no text.
	Tokens []Token
	Outcome
}

// An Outcome is how an answer ended. Before its end there is only the Usage so far.
type Outcome struct {
	Finish     Finish
	StopString string
	Calls      []chat.ToolCall
	Usage      Usage
}

// A Token is a token of the output, or of an echoed prompt.
type Token struct {
	Candidate
	Top      []Candidate // the likeliest in its place
	Unscored bool        // the first of a prompt, which nothing predicts
}

// A Candidate is a token's bytes with the logarithm of its probability.
type Candidate struct {
	Bytes   string
	Logprob float32
}

func (m *Model) token(token engine.Token) Token {
	candidate := func(id int32, logprob float32) Candidate {
		return Candidate{m.codec.Tokenizer().Bytes(id), max(logprob, -math.MaxFloat32)} // JSON has no infinity
	}
	t := Token{Candidate: candidate(token.ID, token.Logprob)}
	for _, other := range token.Top {
		t.Top = append(t.Top, candidate(other.ID, other.Logprob))
	}
	return t
}

// An Answer is the sum of a stream's events.
type Answer struct {
	Reasoning, Text  string
	Tokens, Textless []Token // those of Text, and those after it
	Outcome
}

// Collect waits for the whole answer.
func (s *Stream) Collect() (Answer, error) {
	var answer Answer
	var reasoning, text strings.Builder
	for event, err := range s.Events() {
		if err != nil {
			return Answer{}, err
		}
		switch event.Kind {
		case EventReasoning:
			reasoning.WriteString(event.Text)
		case EventAnswer:
			text.WriteString(event.Text)
			answer.Tokens = append(answer.Tokens, event.Tokens...)
		case EventDone:
			answer.Textless, answer.Outcome = event.Tokens, event.Outcome
		}
	}
	answer.Reasoning, answer.Text = reasoning.String(), text.String()
	return answer, nil
}
