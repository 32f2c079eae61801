package chat

import (
	"slices"
	"strings"
)

// maxPromptBytes bounds a request's text and its rendering, and so the memory
// that templates and tokenizing take. It is some four million tokens of prose.
const maxPromptBytes = 16 << 20

func refuseSize(size int) error {
	return refuse(codeContextLength, "messages", "the prompt has %d bytes of text, and the limit is %d; shorten the conversation", size, maxPromptBytes)
}

// Encode renders a request and tokenizes the result. An error is a [*RequestError].
func (c *Codec) Encode(r Request) (Prompt, error) {
	if size := r.size(); size > maxPromptBytes {
		return Prompt{}, refuseSize(size)
	}
	r.Messages = c.adaptRoles(r.Messages)
	variables, err := c.variables(&r)
	if err != nil {
		return Prompt{}, err
	}
	marked, err := c.render(variables)
	if err != nil {
		return Prompt{}, refuse(codeInvalidPrompt, "messages", "the chat template refused the conversation: %v", err)
	}
	if len(marked) > maxPromptBytes {
		return Prompt{}, refuseSize(len(marked))
	}
	out := unescape(marked)
	if r.Continue && !out.cut {
		return Prompt{}, refuse(codeInvalidPrompt, "messages", "the chat template leaves out the last message, so it cannot be continued")
	}
	tokens := c.tokenizer.EncodeExcept(out.text, out.plain)
	if len(tokens) == 0 {
		return Prompt{}, refuse(codeInvalidPrompt, "messages", "the chat template made an empty prompt of the conversation")
	}
	prompt := Prompt{
		Tokens: tokens, Thinking: c.endsThinking(tokens, out.text),
		usesTools: usesTools(&r), constrained: r.Constrained, tools: newToolset(r.Tools),
	}
	for _, m := range r.Messages {
		prompt.Media = append(prompt.Media, m.Media...)
	}
	return prompt, nil
}

func usesTools(r *Request) bool {
	return len(r.Tools) > 0 || slices.ContainsFunc(r.Messages, func(m Message) bool {
		return m.Role == ToolResult || len(m.ToolCalls) > 0
	})
}

// endsThinking reports whether the last turn has an open think block.
func (c *Codec) endsThinking(tokens []int32, text string) bool {
	if _, isToken := c.tokenizer.AddedID(thinkOpen); !isToken {
		return strings.HasSuffix(strings.TrimRightFunc(text, isBlank), thinkOpen)
	}
	for _, id := range slices.Backward(tokens) {
		switch token := c.tokenizer.Bytes(id); {
		case token == thinkOpen:
			return true
		case token == thinkClose, c.tokenizer.IsSpecial(id):
			return false
		}
	}
	return false
}
