package anthropic

import (
	"cmp"
	"strings"

	"ninferkit/internal/chat"
	"ninferkit/internal/server"
)

const (
	// Claude Code opens its system prompt with a block that changes with each
	// request, and would spoil every saved prefix.
	attribution = "x-anthropic-billing-header:"
	errorPrefix = "[tool_error]\n"
)

// A turn gathers the neighbouring messages of one role.
type turn struct {
	role      chat.Role
	content   server.Content
	spoken    bool // whether it has any block but results
	reasoning strings.Builder
	calls     []chat.ToolCall
	results   []chat.Message
}

func (r *request) parseConversation(f *server.Fields) {
	messages, current := parseSystem(f), &turn{}
	for item := range f.Objects("messages") {
		role := chat.Role(item.RequiredText("role"))
		if role != chat.User && role != chat.Assistant && role != chat.System {
			item.Refuse("role", "unsupported_role", "must be user, assistant or system, not %.64q", role)
		}
		if role != current.role || role == chat.System {
			messages, current = current.appendTo(messages), &turn{role: role}
		}
		_, isText := item.Value("content").(string)
		current.spoken = current.spoken || isText
		current.content.Read(item, "content", current.addBlock)
	}
	r.Chat.Messages = current.appendTo(messages)
	switch current.role {
	case "":
		f.Invalid("messages", "must hold at least one message")
	case chat.Assistant:
		thinks := r.Chat.EnableThinking != nil && *r.Chat.EnableThinking
		if r.Chat.Continue = true; thinks || current.calls != nil || current.reasoning.Len() > 0 {
			f.Refuse("messages", "assistant_prefill_not_supported", "may end with the assistant only if that message is all text and thinking is not enabled")
		}
	}
}

func parseSystem(f *server.Fields) []chat.Message {
	if f.Value("system") == nil {
		return nil
	}
	system, first := turn{role: chat.System}, true
	system.content.Read(f, "system", func(block *server.Fields) {
		if !first || !strings.HasPrefix(block.Text("text"), attribution) {
			system.addBlock(block)
		}
		first = false
	})
	if message := system.content.Message(chat.System); message.Content != "" {
		return []chat.Message{message}
	}
	return nil
}

func (t *turn) appendTo(messages []chat.Message) []chat.Message {
	if messages = append(messages, t.results...); t.role == "" || t.results != nil && !t.spoken {
		return messages
	}
	m := t.content.Message(t.role)
	m.Reasoning, m.ToolCalls = t.reasoning.String(), t.calls
	return append(messages, m)
}

func (t *turn) addBlock(f *server.Fields) {
	switch kind := f.RequiredText("type"); {
	case kind == "tool_result" && t.role == chat.User:
		if t.spoken {
			f.Refuse("type", "invalid_tool_history", "is tool_result, which must come before the other blocks of its turn")
		}
		t.results = append(t.results, parseResult(f))
	case kind == "tool_use" && t.role == chat.Assistant:
		t.calls = append(t.calls, chat.ToolCall{ID: f.RequiredText("id"), Name: f.ToolName("name"), Arguments: string(f.Schema("input"))})
	case kind == "thinking" && t.role == chat.Assistant:
		t.reasoning.WriteString(cmp.Or(f.Text("thinking"), server.UnsealReasoning(f.Text("signature"))))
	case kind == "redacted_thinking" && t.role == chat.Assistant: // another model's, and unreadable
	default:
		t.spoken = true
		addContent(&t.content, f, t.role)
	}
}

func parseResult(f *server.Fields) chat.Message {
	var content server.Content
	if f.IsTrue("is_error") {
		content.AddText(errorPrefix)
	}
	if f.Value("content") != nil {
		content.Read(f, "content", func(block *server.Fields) { addContent(&content, block, chat.ToolResult) })
	}
	m := content.Message(chat.ToolResult)
	m.ToolCallID = f.RequiredText("tool_use_id")
	return m
}

func addContent(content *server.Content, f *server.Fields, role chat.Role) {
	switch kind := f.RequiredText("type"); {
	case kind == "text":
		content.AddText(f.RequiredText("text"))
	case kind == "image" && (role == chat.User || role == chat.ToolResult):
		content.AddMedia(parseSource(f.Object("source")), false)
	default:
		f.RefusePart(role)
	}
	f.Ignore("cache_control")
}

func parseSource(f *server.Fields) (url string) {
	switch kind := f.RequiredText("type"); kind {
	case "base64":
		return "data:;base64," + f.RequiredText("data") // the bytes tell the format
	case "url":
		return f.RequiredText("url")
	default:
		f.Refuse("type", "modality_not_supported", "must be base64 or url, not %.64q: this server keeps no files", kind)
		return ""
	}
}
