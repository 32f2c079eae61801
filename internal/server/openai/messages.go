package openai

import (
	"cmp"
	"strings"

	"ninferkit/internal/chat"
	"ninferkit/internal/server"
)

func parseMessages(f *server.Fields) []chat.Message {
	var messages []chat.Message
	for item := range f.Objects("messages") {
		messages = append(messages, parseMessage(item))
	}
	if len(messages) == 0 {
		f.Invalid("messages", "must hold at least one message")
	}
	return messages
}

func parseMessage(f *server.Fields) chat.Message {
	m := chat.Message{Role: chat.Role(f.RequiredText("role"))}
	switch m.Role {
	case chat.System, chat.Developer, chat.User:
	case chat.Assistant:
		m.Reasoning = parseReasoning(f)
	case chat.ToolResult, "function":
		f.Refuse("role", "tools_not_supported", "%q is not supported: %s", m.Role, noTools)
	default:
		f.Refuse("role", "unsupported_role", "must be system, developer, user or assistant, not %.64q", m.Role)
	}
	for _, key := range []string{"tool_calls", "function_call"} {
		if calls := f.Value(key); calls != nil && !isEmpty(calls) {
			f.Refuse(key, "tools_not_supported", "is not supported: %s", noTools)
		}
	}
	if f.Value("audio") != nil {
		f.Refuse("audio", "modality_not_supported", "is not supported: %s", textOnly)
	}
	if f.Text("name") != "" {
		f.Refuse("name", "message_name_not_supported", "is not supported: the prompt has no place for it, so put it in the content")
	}
	m.Content = parseContent(f, m.Role)
	return m
}

func parseReasoning(f *server.Fields) string {
	long, short := f.Text("reasoning_content"), f.Text("reasoning")
	if long != "" && short != "" && long != short {
		f.Invalid("reasoning", "differs from reasoning_content; give only one")
	}
	return cmp.Or(long, short)
}

func parseContent(f *server.Fields, role chat.Role) string {
	switch content := f.Value("content").(type) {
	case string:
		return content
	case []any:
		var text strings.Builder
		for part := range f.Objects("content") {
			text.WriteString(parsePart(part, role))
		}
		return text.String()
	case nil:
		if role == chat.Assistant {
			return f.Text("refusal")
		}
	}
	f.Invalid("content", "must be a string or a list of parts")
	return ""
}

func parsePart(f *server.Fields, role chat.Role) string {
	switch kind := f.RequiredText("type"); {
	case kind == "text", kind == "refusal" && role == chat.Assistant:
		return f.RequiredText(kind)
	case kind == "image_url", kind == "video_url":
		f.Refuse("type", "vision_disabled", "%q is not supported: %s", kind, textOnly)
	default:
		f.Refuse("type", "modality_not_supported", "%.64q is not supported in a %s message: %s", kind, role, textOnly)
	}
	return ""
}
