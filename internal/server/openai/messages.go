package openai

import (
	"cmp"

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
	switch role := chat.Role(f.RequiredText("role")); role {
	case chat.ToolResult:
		m := parseContent(f, role)
		m.ToolCallID = f.RequiredText("tool_call_id")
		return m
	case "function":
		return parseContent(f, chat.ToolResult)
	case chat.System, chat.Developer, chat.User, chat.Assistant:
		if f.Text("name") != "" {
			f.Refuse("name", "message_name_not_supported", "is not supported: the prompt has no place for it, so put it in the content")
		}
		if role == chat.Assistant {
			return parseAssistant(f)
		}
		return parseContent(f, role)
	default:
		f.Refuse("role", "unsupported_role", "must be system, developer, user, assistant or tool, not %.64q", role)
		return chat.Message{}
	}
}

func parseAssistant(f *server.Fields) chat.Message {
	m := chat.Message{Role: chat.Assistant, Content: f.Text("refusal")}
	if f.Value("content") != nil {
		m = parseContent(f, chat.Assistant)
	}
	long, short := f.Text("reasoning_content"), f.Text("reasoning")
	if long != "" && short != "" && long != short {
		f.Invalid("reasoning", "differs from reasoning_content; give only one")
	}
	m.Reasoning = cmp.Or(long, short)
	if f.Value("function_call") != nil {
		m.ToolCalls = append(m.ToolCalls, parseCall("", f.Object("function_call")))
	}
	for item := range f.Objects("tool_calls") {
		m.ToolCalls = append(m.ToolCalls, parseCall(item.Text("id"), function(item)))
	}
	if f.Value("audio") != nil {
		f.Refuse("audio", "modality_not_supported", "is not supported: %s", noAudio)
	}
	return m
}

func parseCall(id string, f *server.Fields) chat.ToolCall {
	return chat.ToolCall{ID: id, Name: f.ToolName("name"), Arguments: f.Text("arguments")}
}

func parseContent(f *server.Fields, role chat.Role) chat.Message {
	var content server.Content
	content.Read(f, "content", func(part *server.Fields) {
		switch kind := part.RequiredText("type"); {
		case kind == "text", kind == "refusal" && role == chat.Assistant:
			content.AddText(part.RequiredText(kind))
		case (kind == "image_url" || kind == "video_url") && (role == chat.User || role == chat.ToolResult):
			content.AddMedia(ParseURL(part, kind), kind == "video_url")
		default:
			part.RefusePart(role)
		}
	})
	return content.Message(role)
}

// ParseURL reads the address of an image or a video: a string, or an object with a url.
func ParseURL(f *server.Fields, key string) string {
	if _, isText := f.Value(key).(string); !isText {
		f.Require(key)
		f, key = f.Object(key), "url"
	}
	if f.Text("detail") != "auto" {
		f.Ignore("detail")
	}
	return f.RequiredText(key)
}
