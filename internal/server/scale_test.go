package server_test

import (
	"net/http"
	"strings"
	"testing"

	"ninferkit/internal/fixture/budget"
	"ninferkit/internal/server"
)

// shapes are requests that grow in one way each. They give members and the model's reply.
var shapes = []struct {
	name, path string
	build      func(scale int) (members, reply string)
}{
	{"messages", chatPath, func(n int) (string, string) {
		return `"messages":[` + list(30*n, `{"role":"user","content":"Question #"},{"role":"assistant","content":"Answer #"}`) + `]`, "Hi"
	}},
	{"parts", messagesPath, func(n int) (string, string) {
		return `"messages":[` + list(200*n, `{"role":"user","content":[{"type":"text","text":"a ","cache_control":{}}]}`) + `]`, "Hi"
	}},
	{"calls", responsesPath, func(n int) (string, string) {
		return `"input":[{"role":"user","content":"a"},` + list(30*n, `{"type":"function_call","call_id":"#","name":"f"}`) + `,` +
			list(30*n, `{"type":"function_call_output","call_id":"#","output":"b"}`) + `]`, "Hi"
	}},
	{"tools", responsesPath, func(n int) (string, string) {
		return `"input":"a","tools":[` + list(30*n, `{"type":"namespace","name":"n#","tools":[{"type":"custom","name":"f"}]}`) +
			`],"tool_choice":{"type":"allowed_tools","mode":"auto","tools":[` + list(30*n, `{"type":"namespace","name":"n#"}`) + `]}`, "Hi"
	}},
	{"unknown fields", chatPath, func(n int) (string, string) { return hello + "," + list(1000*n, `"key#":1`), "Hi" }},
	{"one long string", chatPath, func(n int) (string, string) { return hello + `,"user":"` + strings.Repeat("a", n<<18) + `"`, "Hi" }},
	{"a long stream", responsesPath, func(n int) (string, string) {
		return `"input":"a","enable_thinking":false,"stream":true,"top_logprobs":2,"stop":"` + strings.Repeat("1", 4000) + `"`, strings.Repeat("12", 100*n)
	}},
}

func answering(t testing.TB, path string, build func(int) (string, string)) func(int) func() {
	return func(scale int) func() {
		c := newCore(t, server.Config{})
		members, reply := build(scale)
		c.engine.Reply = reply
		body := request(members)
		return func() {
			if w := c.post(path, body); w.Code != http.StatusOK {
				t.Fatalf("got %d %.200s", w.Code, w.Body)
			}
		}
	}
}

func TestMemoryGrowsInProportion(t *testing.T) {
	for _, shape := range shapes {
		t.Run(shape.name, func(t *testing.T) { budget.Proportional(t, answering(t, shape.path, shape.build)) })
	}
}

func BenchmarkScaleRequest(b *testing.B) {
	for _, shape := range shapes {
		b.Run(shape.name, func(b *testing.B) { budget.Scale(b, answering(b, shape.path, shape.build)) })
	}
}
