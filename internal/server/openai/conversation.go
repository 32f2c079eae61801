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
	for item := range f.Objects("tools") {
		r.Tools = append(r.Tools, function(item).Tool("parameters").Tool)
	}
	return r
}
