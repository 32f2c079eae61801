package openai

import (
	"ninferkit/internal/chat"
	"ninferkit/internal/server"
)

// ParseConversation reads the messages, tools and template options of a Chat
// Completions request, and nothing of how to answer it.
func ParseConversation(f *server.Fields) chat.Request {
	r := f.TemplateOptions()
	r.Messages = parseMessages(f)
	for _, tool := range parseTools(f) {
		r.Tools = append(r.Tools, tool.Tool)
	}
	return r
}
