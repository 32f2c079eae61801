package server

import (
	"encoding/json"

	"ninferkit/internal/chat"
	"ninferkit/internal/ordered"
)

// This file reads the members that the protocols spell alike.

// Sampling reads the settings of the sampler.
func (f *Fields) Sampling() Sampling {
	return Sampling{
		Temperature:      f.Float("temperature"),
		TopK:             f.Count("top_k"),
		TopP:             f.Float("top_p"),
		MinP:             f.Float("min_p"),
		PresencePenalty:  f.Float("presence_penalty"),
		FrequencyPenalty: f.Float("frequency_penalty"),
		Seed:             f.Seed("seed"),
	}
}

// TemplateOptions reads the variables that a request sets for the chat template.
func (f *Fields) TemplateOptions() chat.Request {
	return chat.Request{
		EnableThinking:   f.Bool("enable_thinking"),
		PreserveThinking: f.Bool("preserve_thinking"),
		Kwargs:           f.Schema("chat_template_kwargs"),
	}
}

// Stop reads a stop string, or a list of at most limit of them.
func (f *Fields) Stop(key string, limit int) []string {
	value := f.Value(key)
	items, isList := value.([]any)
	if !isList && value != nil {
		items = []any{value}
	}
	if len(items) > limit {
		f.Invalid(key, "may hold %d strings, not %d", limit, len(items))
		return nil
	}
	var stops []string
	for _, item := range items {
		stop, _ := item.(string)
		if stop == "" || len(stop) > maxStopBytes {
			f.Invalid(key, "must be a string or a list of strings, each of 1 to %d bytes", maxStopBytes)
		}
		stops = append(stops, stop)
	}
	return stops
}

// Alternatives reads how many of the likeliest tokens are wanted, or returns nil.
func (f *Fields) Alternatives(key string) *int {
	count := f.Count(key)
	if count != nil && *count > maxLogprobs {
		f.Invalid(key, "must be from 0 to %d", maxLogprobs)
	}
	return count
}

// JSON returns the text of a member, with its keys in their order, or nil.
func (f *Fields) JSON(key string) json.RawMessage {
	value := f.Value(key)
	if value == nil {
		return nil
	}
	text, err := ordered.Marshal(value)
	if err != nil {
		f.Invalid(key, "cannot be used: %v", err)
	}
	return text
}

// Schema is like [Fields.JSON] for a member that must be an object.
func (f *Fields) Schema(key string) json.RawMessage {
	f.RawObject(key)
	return f.JSON(key)
}

// Format reads the schema that an answer must satisfy.
func (f *Fields) Format(key string) *Format {
	f.Require(key)
	return &Format{Schema: f.Schema(key), Param: f.Path(key)}
}

// Tool reads a function whose parameters are described under schemaKey.
func (f *Fields) Tool(schemaKey string) Tool {
	if f.tools++; f.tools > MaxTools && f.err == nil {
		f.err = Invalid("tools", "may hold %d tools; declare only those that the task needs", MaxTools)
	}
	return Tool{
		Tool:   chat.Tool{Name: f.ToolName("name"), Description: f.Text("description"), Parameters: f.Schema(schemaKey)},
		Strict: f.IsTrue("strict"), Param: f.Path(schemaKey),
	}
}

// ToolName reads a name that the markup of a call can hold.
func (f *Fields) ToolName(key string) string {
	name := f.RequiredText(key)
	if len(name) > maxToolName || !chat.IsToolName(name) {
		f.Invalid(key, "must be 1 to %d letters, digits, underscores and dashes", maxToolName)
	}
	return name
}
