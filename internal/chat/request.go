package chat

import (
	"encoding/json"
	"fmt"
)

// A Role says who a message is from.
type Role string

// The roles of a conversation.
const (
	System     Role = "system"
	Developer  Role = "developer"
	User       Role = "user"
	Assistant  Role = "assistant"
	ToolResult Role = "tool"
)

// A Message is one turn of a conversation.
type Message struct {
	Role    Role
	Content string
	Media   []Attachment // in order

	Reasoning string     // of an assistant
	ToolCalls []ToolCall // of an assistant

	ToolCallID string // of a tool result
}

// An Attachment is an image or a video in a message.
type Attachment struct {
	At    int // the bytes of the message's content that come before it
	Video bool
	URL   string
}

// A ToolCall is a call that the assistant made. The decoder leaves ID empty.
type ToolCall struct {
	ID        string
	Name      string
	Arguments string // the text of a JSON object, or empty for none
}

// A Tool is a function that the model may call.
type Tool struct {
	Name          string
	Description   string          // optional
	Parameters    json.RawMessage // a JSON Schema; optional
	InputExamples json.RawMessage // optional
}

// A Request is a conversation and the options for answering it.
type Request struct {
	Messages []Message
	Tools    []Tool
	// Constrained says that the answer is held to a grammar. The reasoning is
	// not, so a call in it is then never taken for one.
	Constrained bool

	// Continue makes the model carry on the last message, which must be the
	// assistant's, instead of starting a new one.
	Continue bool

	// Each of these three may also be given in Kwargs, but not differently.
	EnableThinking   *bool
	PreserveThinking *bool
	// ReasoningEffort is empty or one of none, minimal, low, medium, high, xhigh
	// and max. None turns thinking off, and the others turn it on.
	ReasoningEffort string

	// Kwargs is empty, or a JSON object of further template variables.
	Kwargs json.RawMessage

	// Defaults apply where the request is silent.
	Defaults Defaults
}

// size returns about how many bytes the request has as a prompt.
func (r *Request) size() int {
	const markup = 32 // around a turn, a call, a tool or a picture
	size := len(r.Kwargs)
	for _, m := range r.Messages {
		size += markup*(1+len(m.Media)) + len(m.Content) + len(m.Reasoning) + len(m.ToolCallID)
		for _, call := range m.ToolCalls {
			size += markup + len(call.ID) + len(call.Name) + len(call.Arguments)
		}
	}
	for _, tool := range r.Tools {
		size += markup + len(tool.Name) + len(tool.Description) + len(tool.Parameters) + len(tool.InputExamples)
	}
	return size
}

// Defaults are a server's preferences. The zero value leaves it to the template.
type Defaults struct {
	NoThinking       bool
	PreserveThinking bool
}

// A Prompt is an encoded request.
type Prompt struct {
	Tokens []int32
	// Thinking reports that the prompt ends inside a think block, so that the
	// reply starts as reasoning.
	Thinking bool
	// Media has an item for each placeholder among the tokens.
	Media []Attachment

	usesTools, constrained bool
	tools                  toolset
}

// The codes of a [RequestError].
const (
	codeInvalidPrompt     = "invalid_prompt"
	codeInvalidOption     = "invalid_template_option"
	codeConflictingOption = "conflicting_template_option"
	codeContextLength     = "context_length_exceeded"
)

// A RequestError says why a request cannot be made into a prompt.
type RequestError struct {
	Code   string
	Param  string // the part of the request at fault, such as "messages" or "reasoning_effort"
	Reason string
}

func (e *RequestError) Error() string { return e.Reason }

func refuse(code, param, format string, args ...any) error {
	return &RequestError{Code: code, Param: param, Reason: fmt.Sprintf(format, args...)}
}
