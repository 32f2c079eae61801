package server

import (
	"strings"

	"ninferkit/internal/chat"
	"ninferkit/runtime/engine"
)

// prompt encodes a request, which it leaves with only the tools that the model is shown.
func (x *Exchange) prompt(m *Model, r *Request) (prompt chat.Prompt, pictures []engine.Media, err error) {
	if r.Tools, err = r.offeredTools(); err != nil {
		return prompt, nil, err
	}
	for _, tool := range r.Tools {
		r.Chat.Tools = append(r.Chat.Tools, tool.Tool)
	}
	if err := x.admitConversation(m, &r.Chat); err != nil {
		return prompt, nil, err
	}
	r.Chat.Defaults, r.Chat.Constrained = m.defaults.Chat, r.spec().Constrains()
	if prompt, err = m.codec.Encode(r.Chat); err != nil || prompt.Media == nil {
		return prompt, nil, err
	}
	expanded, err := x.expand(m, prompt)
	if err != nil {
		return prompt, nil, err
	}
	prompt.Tokens = expanded.Tokens
	return prompt, expanded.Media, nil
}

// admitConversation refuses what is hopeless before seconds are spent on rendering and
// tokenizing it. The body's limits do not cover it: a call's arguments are JSON inside a
// string, and a stored conversation comes in no body at all.
func (x *Exchange) admitConversation(m *Model, r *chat.Request) error {
	if len(r.Messages) > maxItems {
		return Refused("messages", CodeContextLength, "the conversation has %d messages and the limit is %d; start a new one", len(r.Messages), maxItems)
	}
	shown, others, values := 0, 0, 0 // a template may drop what an assistant said, and shows the rest
	for _, tool := range r.Tools {
		shown += len(tool.Description) + len(tool.Parameters)
	}
	for _, message := range r.Messages {
		if message.Role != chat.Assistant {
			shown += len(strings.TrimSpace(message.Content))
			continue
		}
		others += len(message.Content) + len(message.Reasoning)
		for _, call := range message.ToolCalls {
			others, values = others+len(call.Arguments), values+countValues(call.Arguments)
		}
	}
	if err := m.checkLength(shown); err != nil {
		return err
	}
	if err := x.admitValues(values); err != nil {
		return err
	}
	return x.claim.grow(shown + others)
}
