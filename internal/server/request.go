package server

import (
	"encoding/json"

	"ninferkit/internal/chat"
)

// Settings are what every kind of request says about its output.
type Settings struct {
	MaxTokens *int     // nil leaves it to the server
	Stop      []string // the output ends before the first of these
	Sampling  Sampling
	// Logprobs, if not nil, asks for each token's log probability and for that
	// many of the likeliest tokens in its place.
	Logprobs *int
	Streamed bool
}

// Request asks for the next turn of a conversation, in no protocol's words.
type Request struct {
	Settings
	// Chat is the conversation. The server fills in its tools and defaults.
	Chat           chat.Request
	Tools          []Tool
	Choice         ToolChoice
	Format         *Format // nil leaves the answer's text free
	ThinkingBudget *int    // nil leaves it to the server
}

// A Tool is a function that the model may call.
type Tool struct {
	chat.Tool
	Strict bool   // the arguments must satisfy the schema
	Param  string // where the request gives the schema
}

// A ToolChoice limits the calls of an answer. The zero value leaves them to the model.
type ToolChoice struct {
	None     bool   // the tools stay out of the prompt
	Required bool   // at least one call
	Single   bool   // at most one call
	Name     string // if not empty, the only tool that may be called
}

// A Format is the JSON Schema that an answer's text must satisfy.
type Format struct {
	Schema json.RawMessage
	Param  string // where the request gives it
}

// offeredTools checks the tools against the choice and returns those that the model is shown.
func (r *Request) offeredTools() ([]Tool, error) {
	declared := map[string]bool{}
	for _, tool := range r.Tools {
		if declared[tool.Name] {
			return nil, Invalid("tools", "has two tools named %q", tool.Name)
		}
		declared[tool.Name] = true
	}
	switch {
	case r.Choice.None:
		return nil, nil
	case r.Choice.Name != "" && !declared[r.Choice.Name]:
		return nil, Invalid("tool_choice", "names %.200q, which is not among the tools", r.Choice.Name)
	case r.Choice.Required && len(r.Tools) == 0:
		return nil, Invalid("tool_choice", "demands a call, but there is no tool that the model can call")
	}
	return r.Tools, nil
}
