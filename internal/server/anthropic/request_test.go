package anthropic

import (
	"fmt"
	"strings"
	"testing"

	st "ninferkit/internal/server/servertest"
)

const twoCalls = `{"role":"user","content":"?"},{"role":"assistant","content":[
	{"type":"tool_use","id":"x","name":"add","input":{"a":1}},{"type":"tool_use","id":"y","name":"add","input":{"a":2}}]}`

func result(id string) string {
	return `{"type":"tool_result","tool_use_id":"` + id + `","content":"` + id + `"}`
}

func afterCalls(blocks ...string) string {
	return `"messages":[` + twoCalls + `,{"role":"user","content":[` + strings.Join(blocks, ",") + `]}]`
}

func TestPrompt(t *testing.T) {
	image := `{"type":"image","source":{"type":"base64","media_type":"image/png","data":"` + st.Picture(t) + `"}}`
	tests := []struct{ name, members, want string }{
		{"a system string", hello + `,"system":"Be brief."`, "system\nBe brief.<|im_end|>\n<|im_start|>user"},
		{
			"attribution counts only in the first block", hello + `,"system":[{"type":"text","text":"a"},{"type":"text","text":"x-anthropic-billing-header: b"}]`,
			"system\nax-anthropic-billing-header: b<|im_end|>",
		},
		{"neighbours are joined", `"messages":[{"role":"user","content":"a"},{"role":"user","content":[{"type":"text","text":"b"}]}]`, "user\nab<|im_end|>"},
		{
			"results are sorted, and text follows them", afterCalls(result("y"), result("x"), `{"type":"text","text":"Go on."}`),
			"<tool_response>\nx\n</tool_response>\n<tool_response>\ny\n</tool_response><|im_end|>\n<|im_start|>user\nGo on.",
		},
		{
			"a failed call, and a picture as a result", afterCalls(`{"type":"tool_result","tool_use_id":"x","is_error":true,"content":"no"}`, `{"type":"tool_result","tool_use_id":"y","content":[`+image+`]}`),
			"<tool_response>\n[tool_error]\nno\n</tool_response>\n<tool_response>\n<|vision_start|><|image_pad|><|image_pad|>",
		},
		{"a history may begin with results", `"messages":[{"role":"user","content":[` + result("x") + `]}]`, "<tool_response>\nx\n"},
		{"a last assistant message is continued", `"messages":[{"role":"user","content":"?"},{"role":"assistant","content":"It is"}]`, "assistant\nIt is$"},
		{"an effort does not undo disabled thinking", direct + `,"output_config":{"effort":"high"}`, "</think>\n\n$"},
		{"examples", hello + `,"tools":[{"name":"f","input_examples":[{"b":1,"a":2}]}]`, `"input_examples": [{"b": 1, "a": 2}]`},
	}
	e := &st.Engine{Vision: true}
	h := start(t, e)
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if st.Text(t, h.Post(t, path, tt.members), 200); !strings.Contains(e.LastPrompt()+"$", tt.want) {
				t.Errorf("the prompt lacks %q:\n%s", tt.want, e.LastPrompt())
			}
		})
	}
}

func TestPromisesBecomeConstraints(t *testing.T) {
	call := st.Call("add", "a", "7")
	tests := []struct{ name, members, allowed, barred string }{
		{"a format", direct + `,"output_config":{"format":{"type":"json_schema","schema":` + schema + `}}`, `{"a":1}`, `{}`},
		{"any tool", direct + "," + tools + `,"tool_choice":{"type":"any"}`, call, "Hi."},
		{"one tool", direct + "," + tools + `,"tool_choice":{"type":"tool","name":"add"}`, call, st.Call("wait", "a", "7")},
		{"one call", direct + "," + tools + `,"tool_choice":{"type":"auto","disable_parallel_tool_use":true}`, call, call + "\n" + call},
		{"a strict tool", direct + `,"tools":[{"name":"add","strict":true,"input_schema":` + schema + `}]`, call, st.Call("add", "a", "x")},
		{"a budget", hello + `,"thinking":{"type":"enabled","budget_tokens":1024}`, strings.Repeat("1", 1023) + "</think>", strings.Repeat("1", 1025)},
	}
	e := &st.Engine{}
	h := start(t, e)
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if st.Text(t, h.Post(t, path, tt.members), 200); !e.Allows(tt.allowed) || e.Allows(tt.barred) {
				t.Errorf("want %q allowed and %q barred", tt.allowed, tt.barred)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	tests := []struct{ members, want string }{
		{`"messages":[]`, "at least one message"},
		{`"messages":[{"role":"tool","content":"a"}]`, "messages[0].role"},
		{`"messages":[{"role":"user","content":[{"type":"document"}]}]`, `"document" is not supported`},
		{`"messages":[{"role":"user","content":[{"type":"image","source":{"type":"file"}}]}]`, "keeps no files"},
		{`"messages":[{"role":"user","content":"?"},{"role":"assistant","content":"a"}],"thinking":{"type":"adaptive"}`, "thinking is not enabled"},
		{`"messages":[{"role":"user","content":"?"},{"role":"assistant","content":"a"}],"output_format":{"type":"json_schema","schema":{}}`, "message to continue"},
		{`"messages":[{"role":"user","content":"?"},{"role":"assistant","content":"a"},{"role":"user","content":[` + result("x") + `]}]`, "follows no call"},
		{afterCalls(result("x")), `"y" is not followed by its result`},
		{afterCalls(result("x"), result("y"), result("x")), "followed by 3 results"},
		{afterCalls(`{"type":"text","text":"a"}`, result("x"), result("y")), "must come before"},
		{hello + `,"max_tokens":0`, "max_tokens"},
		{hello + `,"thinking":{"type":"enabled","budget_tokens":1023}`, "thinking.budget_tokens"},
		{hello + `,"thinking":{"type":"enabled","budget_tokens":2000},"max_tokens":2000`, "thinking.budget_tokens"},
		{hello + `,"tools":[{"type":"web_search_20250305","name":"web_search"}]`, "tools[0].type"},
		{hello + `,"tools":[{"name":"f","defer_loading":true}]`, "defer_loading"},
		{hello + `,"mcp_servers":[{}]`, "mcp_servers"},
		{hello + `,"container":"c"`, "container"},
		{hello + `,"output_config":{"format":{"type":"json_schema","schema":{"$dynamicRef":"#a"}}}`, "$dynamicRef"},
	}
	h := start(t, &st.Engine{})
	for _, tt := range tests {
		t.Run(tt.want, func(t *testing.T) {
			if message := st.At(st.Body(t, h.Post(t, path, tt.members), 400), "error", "message").(string); !strings.Contains(message, tt.want) {
				t.Errorf("got %q", message)
			}
		})
	}
}

func TestClaudeCode(t *testing.T) {
	tool := "mcp__" + strings.Repeat("x", 100)
	request := func(nonce string) *strings.Reader {
		return strings.NewReader(fmt.Sprintf(`{"model":"claude-sonnet-4-5","max_tokens":64000,"metadata":{"user_id":"u"},
			"system":[{"type":"text","text":"x-anthropic-billing-header: cch=%s"},{"type":"text","text":"Help.","cache_control":{"type":"ephemeral","ttl":"1h"}}],
			"messages":[{"role":"user","content":[{"type":"text","text":"Hi.","cache_control":{"type":"ephemeral"}}]},{"role":"system","content":"Plan."}],
			"tools":[{"name":%q,"input_schema":%s,"cache_control":{"type":"ephemeral"}}],"context_management":{"edits":[]},
			"thinking":{"type":"adaptive"},"output_config":{"effort":"high","format":{"type":"json_schema","schema":%[3]s}}}`, nonce, tool, schema))
	}
	e := &st.Engine{Reply: "</think>\n\n" + st.Call(tool, "a", "1"), Template: "qwen3_8"}
	h := start(t, e)
	body := st.Body(t, h.Send(t, "POST", path+"?beta=true", request("1")), 200)
	st.WantJSON(t, []any{body["model"], st.At(body, "content", "name")}, `["claude-sonnet-4-5","`+tool+`"]`)
	if prompt := e.LastPrompt(); strings.Contains(prompt, "cch=") || !strings.Contains(prompt, "Help.<|im_end|>\n<|im_start|>user\nHi.<|im_end|>\n<|im_start|>system\nPlan.") {
		t.Errorf("the prompt is %q", prompt)
	}
	count := st.Body(t, h.Send(t, "POST", path+"/count_tokens?beta=true", request("12345")), 200)
	st.WantJSON(t, count, fmt.Sprintf(`{"input_tokens":%d}`, len(e.LastRequest().Prompt)))
}
