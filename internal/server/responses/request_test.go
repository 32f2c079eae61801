package responses

import (
	"fmt"
	"strings"
	"testing"

	st "ninferkit/internal/server/servertest"
)

const question = `{"role":"user","content":"?"}`

func call(id string) string {
	return `{"type":"function_call","call_id":"` + id + `","name":"add","arguments":"{\"a\":1}"}`
}

func output(id string) string {
	return `{"type":"function_call_output","call_id":"` + id + `","output":"` + id + `"}`
}

func input(items ...string) string { return `"input":[` + strings.Join(items, ",") + `]` }

func TestPrompt(t *testing.T) {
	image := `{"type":"input_image","detail":"high","image_url":"data:image/png;base64,` + st.Picture(t) + `"}`
	tests := []struct{ name, members, want string }{
		{"instructions lead", input(`{"role":"developer","content":"b"}`, question) + `,"instructions":"a"`, "system\na<|im_end|>\n<|im_start|>system\nb<|im_end|>"},
		{"a picture", input(`{"role":"user","content":[{"type":"input_text","text":"a"},` + image + `]}`), "user\na<|vision_start|><|image_pad|><|image_pad|>"},
		{
			"a run of items is one turn", input(question, reasoningItem, `{"role":"assistant","content":[`+messagePart+`]}`, call("x"), output("x")),
			"assistant\n<think>\n1\n</think>\n\n2\n\n" + st.Call("add", "a", "1") + "<|im_end|>",
		},
		{"results are sorted", input(question, call("x"), call("y"), output("y"), output("x")), "<tool_response>\nx\n</tool_response>\n<tool_response>\ny\n"},
		{
			"reasoning without text", input(question, `{"type":"reasoning","summary":[],"content":null,"encrypted_content":"gAAAA"}`, call("x"), output("x")),
			"<think>\n\n</think>\n\n<tool_call>",
		},
	}
	e := &st.Engine{Vision: true}
	h := start(t, e)
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if st.Text(t, h.Post(t, path, tt.members), 200); !strings.Contains(e.LastPrompt(), tt.want) {
				t.Errorf("the prompt lacks %q:\n%s", tt.want, e.LastPrompt())
			}
		})
	}
}

func TestPromisesBecomeConstraints(t *testing.T) {
	call := st.Call("add", "a", "7")
	tests := []struct{ name, members, allowed, barred string }{
		{"json_object", `"text":{"format":{"type":"json_object"}}`, `{}`, `1`},
		{"json_schema", `"text":{"format":{"type":"json_schema","name":"n","schema":` + schema + `}}`, `{"a":1}`, `{}`},
		{"a required call", tools + `,"tool_choice":"required"`, call, "Hi."},
		{"a named call", tools + `,"tool_choice":{"type":"function","name":"add"}`, call, st.Call("wait", "a", "7")},
		{"allowed tools", tools + `,"tool_choice":{"type":"allowed_tools","mode":"required","tools":[{"type":"function","name":"add"}]}`, call, st.Call("wait", "a", "7")},
		{"one call", tools + `,"parallel_tool_calls":false`, call, call + "\n" + call},
		{"a strict tool", `"tools":[{"type":"function","name":"add","strict":true,"parameters":` + schema + `}]`, call, st.Call("add", "a", "x")},
	}
	e := &st.Engine{}
	h := start(t, e)
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if st.Text(t, h.Post(t, path, direct+","+tt.members), 200); !e.Allows(tt.allowed) || e.Allows(tt.barred) {
				t.Errorf("want %q allowed and %q barred", tt.allowed, tt.barred)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	tests := []struct{ members, param, code string }{
		{`"stream":true`, "input", ""},
		{hello + `,"messages":[]`, "messages", "unknown_parameter"},
		{hello + `,"background":true`, "background", "background_not_supported"},
		{hello + `,"truncation":"auto"`, "truncation", "truncation_not_supported"},
		{hello + `,"conversation":"c"`, "conversation", "conversation_not_supported"},
		{hello + `,"metadata":{"a":1}`, "metadata", ""},
		{hello + `,"reasoning":{"effort":"huge"}`, "reasoning.effort", "invalid_template_option"},
		{hello + `,"thinking_budget":5,"max_output_tokens":6`, "max_output_tokens", "thinking_budget_capacity_insufficient"},
		{hello + `,"tools":[{"type":"web_search"}],"tool_choice":{"type":"web_search"}`, "tool_choice", "tool_choice_not_supported"},
		{hello + `,"tools":[{"type":"web_search"}],"tool_choice":"required"`, "tool_choice", ""},
		{hello + `,"text":{"format":{"type":"json_schema","schema":{"$dynamicRef":"#a"}}}`, "text.format.schema", "schema_not_supported"},
		{input(`{"type":"item_reference","id":"a"}`), "input[0].type", "item_type_not_supported"},
		{input(`{"role":"user","content":[{"type":"input_file"}]}`), "input[0].content[0].type", "modality_not_supported"},
		{input(question, reasoningItem, messageItem), "input[2].id", ""},
		{input(question, call("x"), reasoningItem), "input[2].type", "invalid_assistant_history"},
		{input(question, output("x")), "input", "invalid_tool_history"},
		{input(question, call("x"), call("y"), output("x")), "input", "invalid_tool_history"},
		{input(question, call("x"), output("x"), output("x")), "input", "invalid_tool_history"},
	}
	h := start(t, &st.Engine{})
	for _, tt := range tests {
		t.Run(tt.members, func(t *testing.T) {
			st.WantError(t, st.Body(t, h.Post(t, path, tt.members), 400), "invalid_request_error", tt.param, tt.code)
		})
	}
}

func TestCodex(t *testing.T) {
	const members = `,"instructions":"Code.","stream":true,"store":false,"parallel_tool_calls":false,"tool_choice":"auto",
		"include":["reasoning.encrypted_content"],"reasoning":{"effort":"high","summary":"auto"},"text":{"verbosity":"low"},
		"client_metadata":{"a":"b"},"prompt_cache_key":"k","tools":[{"type":"web_search"},{"type":"local_shell"},
		{"type":"custom","name":"apply_patch","description":"Edit.","format":{"type":"grammar","syntax":"lark","definition":"start: patch"}},
		{"type":"namespace","name":"mcp__math__","description":"Sums.","tools":[` + add + `]}]`
	tests := []struct{ name, call, item, outputType string }{
		{
			"a tool in a namespace", st.Call("mcp__math__add", "a", "3"),
			`"type":"function_call","namespace":"mcp__math__","name":"add","arguments":"{\"a\":3}"`, "function_call_output",
		},
		{
			"a custom tool", st.Call("apply_patch", "input", "*** Begin\n+\"a\""),
			`"type":"custom_tool_call","name":"apply_patch","input":"*** Begin\n+\"a\""`, "custom_tool_call_output",
		},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			reply := "Hm.\n</think>\n\n" + tt.call
			e := &st.Engine{Reply: reply}
			h, opening := start(t, e), `{"type":"message","role":"developer","content":[{"type":"input_text","text":"Rules."}]},`+question
			events, _ := st.Frames(t, h.Post(t, path, input(opening)+members))
			items, first := st.At(events[len(events)-1], "response", "output").([]any), e.LastPrompt()
			st.WantJSON(t, items[1], `{"id":"*","call_id":"*","status":"completed",`+tt.item+`}`)
			if !e.Allows(reply) || !strings.Contains(first, "start: patch") || strings.Contains(first, "web_search") {
				t.Errorf("the reply is allowed: %t; the prompt is %q", e.Allows(reply), first)
			}

			delete(items[0].(object), "content")
			result := fmt.Sprintf(`{"type":%q,"call_id":%q,"output":"ok"}`, tt.outputType, st.At(items[1], "call_id"))
			st.Frames(t, h.Post(t, path, input(opening, marshal(t, items[0]), marshal(t, items[1]), result)+members))
			if !strings.HasPrefix(e.LastPrompt(), first+reply) {
				t.Errorf("the replay does not go on from the reply:\n%s", e.LastPrompt())
			}
		})
	}
}
