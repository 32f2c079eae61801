package chat

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ninferkit/internal/ordered"
)

// variables returns what the template is given, with all request text escaped.
func (c *Codec) variables(r *Request) (ordered.Object, error) {
	last := len(r.Messages) - 1
	if last < 0 {
		return nil, refuse(codeInvalidPrompt, "messages", "the conversation needs at least one message")
	}
	if r.Continue && (r.Messages[last].Role != Assistant || len(r.Messages[last].ToolCalls)+len(r.Messages[last].Media) > 0) {
		return nil, refuse(codeInvalidPrompt, "messages", "only an assistant message without tool calls or media can be continued")
	}
	variables, err := c.options(r)
	if err != nil {
		return nil, err
	}
	c.escapeJSON(variables)

	messages := make([]any, len(r.Messages))
	for i, m := range r.Messages {
		if messages[i], err = c.message(m, r.Continue && i == last); err != nil {
			return nil, refuse(codeInvalidPrompt, "messages", "messages[%d]: %v", i, err)
		}
	}
	tools := make([]any, len(r.Tools))
	for i, tool := range r.Tools {
		if tools[i], err = toolValue(tool); err != nil {
			return nil, refuse(codeInvalidPrompt, "tools", "tools[%d]: %v", i, err)
		}
	}
	variables.Set("messages", messages)
	if len(tools) > 0 {
		variables.Set("tools", c.escapeJSON(tools))
	}
	variables.Set("add_generation_prompt", !r.Continue)
	variables.Set("continue_final_message", r.Continue)
	return variables, nil
}

func turn(role Role, content any) ordered.Object {
	return ordered.Object{{Key: "role", Value: string(role)}, {Key: "content", Value: content}}
}

func (c *Codec) message(m Message, continued bool) (ordered.Object, error) {
	if !slices.Contains([]Role{System, Developer, User, Assistant, ToolResult}, m.Role) {
		return nil, fmt.Errorf("the role must be system, developer, user, assistant or tool, not %q", m.Role)
	}
	value := turn(m.Role, c.content(m, continued))
	if m.Reasoning != "" {
		value.Set("reasoning_content", c.escape(m.Reasoning))
	}
	if m.ToolCallID != "" {
		value.Set("tool_call_id", c.escape(m.ToolCallID))
	}
	var calls []any
	for i, call := range m.ToolCalls {
		arguments, err := parseObject([]byte(call.Arguments))
		if err != nil {
			return nil, fmt.Errorf("the arguments of tool call %d: %w", i, err)
		}
		calls = append(calls, ordered.Object{
			{Key: "id", Value: call.ID},
			{Key: "type", Value: "function"},
			{Key: "function", Value: ordered.Object{{Key: "name", Value: call.Name}, {Key: "arguments", Value: arguments}}},
		})
	}
	if calls != nil {
		value.Set("tool_calls", c.escapeJSON(calls))
	}
	return value, nil
}

// content escapes a message's text, sparing what the template needs to see.
func (c *Codec) content(m Message, continued bool) any {
	switch {
	case len(m.Media) > 0:
		return c.parts(m)
	case continued:
		return c.escapeAroundThinking(m.Content) + string(markCut) + " "
	case m.Role == User:
		return c.escapeUser(m.Content)
	case m.Role == Assistant && c.splitsThinking && m.Reasoning == "" && strings.Contains(m.Content, thinkClose):
		return c.escapeAroundThinking(m.Content) // the template removes both tags
	}
	return c.escape(m.Content)
}

// parts lists a message's text and media as templates expect them.
func (c *Codec) parts(m Message) []any {
	var parts []any
	done := 0
	textUpTo := func(end int) {
		if end > done {
			parts = append(parts, ordered.Object{{Key: "type", Value: "text"}, {Key: "text", Value: c.escape(m.Content[done:end])}})
		}
		done = end
	}
	for _, item := range m.Media {
		textUpTo(item.At)
		kind := "image"
		if item.Video {
			kind = "video"
		}
		parts = append(parts, ordered.Object{{Key: "type", Value: kind}})
	}
	textUpTo(len(m.Content))
	return parts
}

// toolValue gives a tool the same members in the same order whatever protocol
// it came by, which is also the order that NInfer's server uses.
func toolValue(tool Tool) (ordered.Object, error) {
	parameters, err := parseObject(tool.Parameters)
	if err != nil {
		return nil, fmt.Errorf("parameters: %w", err)
	}
	if isAbsent(tool.Parameters) {
		parameters = ordered.Object{{Key: "type", Value: "object"}, {Key: "properties", Value: ordered.Object{}}}
	}
	function := ordered.Object{{Key: "name", Value: tool.Name}, {Key: "parameters", Value: parameters}, {Key: "strict", Value: false}}
	if tool.Description != "" {
		function.Set("description", tool.Description)
	}
	if !isAbsent(tool.InputExamples) {
		examples, err := ordered.Parse(tool.InputExamples)
		if err != nil {
			return nil, fmt.Errorf("input_examples: %w", err)
		}
		function.Set("input_examples", examples)
	}
	return ordered.Object{{Key: "type", Value: "function"}, {Key: "function", Value: function}}, nil
}

func isAbsent(text []byte) bool {
	text = bytes.TrimSpace(text)
	return len(text) == 0 || string(text) == "null"
}

// parseObject reads a JSON object. An absent one is empty.
func parseObject(text []byte) (ordered.Object, error) {
	if isAbsent(text) {
		return ordered.Object{}, nil
	}
	value, err := ordered.Parse(text)
	if err != nil {
		return nil, err
	}
	object, ok := value.(ordered.Object)
	if !ok {
		return nil, errors.New("expected a JSON object")
	}
	return object, nil
}
