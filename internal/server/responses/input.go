package responses

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"ninferkit/internal/chat"
	"ninferkit/internal/ordered"
	"ninferkit/internal/server"
	"ninferkit/internal/server/openai"
)

// The items of an assistant's turn come in this order.
const (
	stageReasoning = iota + 1
	stageText
	stageCalls
)

// A conversation turns items into messages.
type conversation struct {
	messages []chat.Message

	// The assistant's turn being gathered; its stage is 0 while there is none.
	stage           int
	reasoning, text []string
	calls           []chat.ToolCall
}

func (r *request) parseInput(f *server.Fields) {
	if text, isText := f.Value("input").(string); isText {
		r.history = append(r.history, chat.Message{Role: chat.User, Content: text})
		r.keep(ordered.Object{{Key: "role", Value: "user"}, {Key: "content", Value: text}}, "")
		return
	}
	items, _ := f.Value("input").([]any)
	c, seen := conversation{messages: r.history}, map[string]bool{}
	for item := range f.Objects("input") {
		c.add(item)
		id := item.Text("id")
		if seen[id] {
			item.Invalid("id", "is also that of an earlier item")
		}
		seen[id] = id != ""
		r.keep(items[0].(ordered.Object), id)
		items = items[1:]
	}
	if c.endTurn(); len(c.messages) == 0 {
		f.Invalid("input", "must be a string or hold at least one item")
	}
	r.history = c.messages
}

// keep notes an item for input_items, in the full form that its readers expect.
func (r *request) keep(item ordered.Object, id string) {
	if !r.store {
		return
	}
	item, id = slices.Clone(item), cmp.Or(id, server.NewID("item_", 32))
	item.Set("id", id)
	if role, isMessage := item.Get("role"); isMessage {
		item.Set("type", "message")
		content, _ := item.Get("content")
		if text, isText := content.(string); isText {
			part := ordered.Object{{Key: "type", Value: "input_text"}, {Key: "text", Value: text}}
			if role == "assistant" {
				part.Set("type", "output_text")
			}
			item.Set("content", []any{part})
		}
	}
	text, _ := ordered.Marshal(item) // it was parsed from JSON
	r.input = append(r.input, inputItem{id, json.RawMessage(text)})
}

func (c *conversation) add(f *server.Fields) {
	switch kind := f.Text("type"); kind {
	case "", "message":
		c.addMessage(f)
	case "reasoning":
		c.advance(f, stageReasoning)
		c.reasoning = append(c.reasoning, parseReasoning(f))
	case "function_call", "custom_tool_call":
		c.advance(f, stageCalls)
		c.calls = append(c.calls, parseCall(f, kind == "custom_tool_call"))
	case "function_call_output", "custom_tool_call_output":
		result := parseContent(f, "output", chat.ToolResult)
		result.ToolCallID = f.RequiredText("call_id")
		c.endTurn()
		c.messages = append(c.messages, result)
	default:
		f.Refuse("type", "item_type_not_supported", "%.64q is not supported: give messages, reasoning, calls and their outputs in full", kind)
	}
}

func (c *conversation) addMessage(f *server.Fields) {
	switch role := chat.Role(f.RequiredText("role")); role {
	case chat.Assistant:
		c.advance(f, stageText)
		c.text = append(c.text, parseContent(f, "content", role).Content)
	case chat.System, chat.Developer, chat.User:
		c.endTurn()
		c.messages = append(c.messages, parseContent(f, "content", role))
	default:
		f.Refuse("role", "unsupported_role", "must be system, developer, user or assistant, not %.64q", role)
	}
}

func (c *conversation) advance(f *server.Fields, stage int) {
	if stage < c.stage {
		f.Refuse("type", "invalid_assistant_history", "is out of place: an assistant's turn is reasoning, then a message, then calls")
	}
	c.stage = stage
}

func (c *conversation) endTurn() {
	if c.stage != 0 {
		*c = conversation{messages: append(c.messages, chat.Message{
			Role: chat.Assistant, Reasoning: strings.Join(c.reasoning, "\n\n"), Content: strings.Join(c.text, "\n\n"), ToolCalls: c.calls,
		})}
	}
}

// parseReasoning takes the fullest text that the item has. Some clients send back none.
func parseReasoning(f *server.Fields) string {
	joined := func(key string) string {
		var text strings.Builder
		for part := range f.Objects(key) {
			text.WriteString(part.Text("text"))
		}
		return text.String()
	}
	return cmp.Or(joined("content"), server.UnsealReasoning(f.Text("encrypted_content")), joined("summary"))
}

func parseContent(f *server.Fields, key string, role chat.Role) chat.Message {
	var content server.Content
	sees := role == chat.User || role == chat.ToolResult
	content.Read(f, key, func(part *server.Fields) {
		switch kind := part.RequiredText("type"); {
		case kind == "input_text", kind == "output_text":
			content.AddText(part.RequiredText("text"))
		case kind == "refusal":
			content.AddText(part.RequiredText(kind))
		case part.Value("file_id") != nil:
			part.Refuse("file_id", "modality_not_supported", "is not supported: this server keeps no files, so give a URL or a data: URI")
		case kind == "input_image" && sees:
			content.AddMedia(openai.ParseURL(part, "image_url"), false)
		case kind == "input_video" && sees:
			content.AddMedia(openai.ParseURL(part, "video_url"), true)
		default:
			part.RefusePart(role)
		}
	})
	return content.Message(role)
}
