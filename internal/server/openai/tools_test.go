package openai

import (
	"strings"
	"testing"

	"ninferkit/internal/server"
	st "ninferkit/internal/server/servertest"
)

func TestToolCalls(t *testing.T) {
	h := start(t, &st.Engine{Reply: st.Call("add", "b", "7") + "\n" + st.Call("add", "a", "7")})
	calls := func(first, second string) string {
		return `[{` + first + `"id":"*","type":"function","function":{"name":"add","arguments":"{\"b\":7}"}},
			{` + second + `"id":"*","type":"function","function":{"name":"add","arguments":"{\"a\":\"7\"}"}}]`
	}
	st.WantJSON(t, st.Body(t, h.chat(t, direct+","+tools), 200)["choices"], `[{"index":0,"logprobs":null,"finish_reason":"tool_calls",
		"message":{"role":"assistant","content":null,"refusal":null,"tool_calls":`+calls("", "")+`}}]`)

	chunks, _ := st.Frames(t, h.chat(t, direct+","+tools+`,"stream":true`))
	st.WantJSON(t, st.At(chunks[1], "choices", "delta"), `{"tool_calls":`+calls(`"index":0,`, `"index":1,`)+`}`)
	st.WantJSON(t, st.At(chunks[2], "choices", "finish_reason"), `"tool_calls"`)
}

func TestFaultyCallIsTextAndLogged(t *testing.T) {
	reply := st.Call("other", "b", "7")
	h := start(t, &st.Engine{Reply: reply})
	if got := st.At(st.Body(t, h.chat(t, direct+","+tools), 200), "choices", "message", "content"); got != reply {
		t.Errorf("got %q, want %q", got, reply)
	}
	if log := h.Log.String(); !strings.Contains(log, "reason=undeclared_tool") {
		t.Errorf("the log has no reason: %s", log)
	}
}

func TestToolsInThePrompt(t *testing.T) {
	const (
		add = `{"type": "function", "function": {"name": "add", "parameters": {"type": "object", "properties": ` +
			`{"b": {"type": "integer"}, "a": {"type": "string"}}, "required": ["b"]}, "strict": false, "description": "Add."}}`
		wait = `{"type": "function", "function": {"name": "wait", "parameters": {"type": "object", "properties": {}}, "strict": false}}`
	)
	tests := []struct{ name, members, want string }{
		{"keys keep their order", hello, "<tools>\n" + add + "\n" + wait + "\n</tools>"},
		{
			"allowed tools", hello + `,"tool_choice":{"type":"allowed_tools","allowed_tools":{"mode":"auto","tools":[{"type":"function","function":{"name":"wait"}}]}}`,
			"<tools>\n" + wait + "\n</tools>",
		},
		{
			"a call and its result", `"messages":[{"role":"user","content":"?"},{"role":"assistant","content":null,"tool_calls":[
				{"id":"c","type":"function","function":{"name":"add","arguments":"{\"b\":7}"}}]},{"role":"tool","tool_call_id":"c","content":"8"}]`,
			st.Call("add", "b", "7") + "<|im_end|>\n<|im_start|>user\n<tool_response>\n8\n</tool_response>",
		},
	}
	e := &st.Engine{}
	h := start(t, e)
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if st.Text(t, h.chat(t, tt.members+","+tools), 200); !strings.Contains(e.LastPrompt(), tt.want) {
				t.Errorf("the prompt lacks %q:\n%s", tt.want, e.LastPrompt())
			}
		})
	}
}

func TestPromisesBecomeConstraints(t *testing.T) {
	call, schema := st.Call("add", "b", "7"), `"response_format":{"type":"json_schema","json_schema":{"name":"n","strict":true,"schema":`+addSchema+`}}`
	tests := []struct{ name, members, allowed, barred string }{
		{"json_object", direct + `,"response_format":{"type":"json_object"}`, `{"a":1}`, `[1]`},
		{"json_schema", direct + "," + schema, `{"b":1}`, `{"b":"1"}`},
		{"a schema after thinking", hello + "," + schema, "Hm.\n</think>\n\n" + `{"b":1}`, "Hm."},
		{"a schema beside tools", direct + "," + schema + "," + tools, call, "Hi."},
		{"a required call", direct + "," + tools + `,"tool_choice":"required"`, call + "\n" + call, "Hi."},
		{"a named call", direct + "," + tools + `,"tool_choice":{"type":"function","function":{"name":"add"}}`, call, st.Call("wait", "b", "7")},
		{"no parallel calls", direct + "," + tools + `,"parallel_tool_calls":false`, call, call + "\n" + call},
		{"a strict tool", direct + `,"tools":[{"type":"function","function":{"name":"add","strict":true,"parameters":` + addSchema + `}}]`, call, st.Call("add", "b", "x")},
		{"a budget", hello + `,"thinking_budget":3`, "12</think>345", "123</think>"},
		{"a budget and a schema", hello + `,"thinking_budget":2,` + schema, "12" + wrapUp + `{"b":1}`, "12" + wrapUp + "{}"},
	}
	e := &st.Engine{}
	h := start(t, e)
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if st.Text(t, h.chat(t, tt.members), 200); !e.Allows(tt.allowed) || e.Allows(tt.barred) {
				t.Errorf("%q is allowed: %t, and %q: %t", tt.allowed, e.Allows(tt.allowed), tt.barred, e.Allows(tt.barred))
			}
		})
	}
	if st.Text(t, h.chat(t, hello+","+tools), 200); e.LastRequest().Constraint != nil {
		t.Error("a request without promises is constrained")
	}
}

const wrapUp = "\n\n Considering the limited time by the user, I have to give the solution based on the thinking directly now.\n</think>\n\n"

func TestDefaultThinkingBudget(t *testing.T) {
	e := &st.Engine{}
	h := startWith(t, e, server.Config{}, server.Defaults{ThinkingBudget: new(0)})
	for members, want := range map[string]bool{hello: false, direct: true, hello + `,"thinking_budget":5`: true} {
		if st.Text(t, h.chat(t, members), 200); e.Allows("1") != want {
			t.Errorf("%s: want the reply to be allowed: %t", members, want)
		}
	}
}

func TestUnenforceableKeywordIsNamed(t *testing.T) {
	response := start(t, &st.Engine{}).chat(t, hello+`,"response_format":{"type":"json_schema","json_schema":{"schema":`+unenforceable+`}}`)
	if body := st.Text(t, response, 400); !strings.Contains(body, "$dynamicRef") {
		t.Errorf("got %s", body)
	}
}
