package responses

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"ninferkit/internal/server"
	st "ninferkit/internal/server/servertest"
	"ninferkit/runtime/engine"
)

const (
	path   = "/v1/responses"
	hello  = `"input":"Hello!"`
	direct = hello + `,"reasoning":{"effort":"none"}`
	schema = `{"type":"object","properties":{"a":{"type":"integer"}},"required":["a"]}`
	add    = `{"type":"function","name":"add","parameters":` + schema + `}`
	tools  = `"tools":[` + add + `,{"type":"function","name":"wait"}]`

	reasoningPart = `{"type":"reasoning_text","text":"1"}`
	reasoningItem = `{"id":"*","type":"reasoning","status":"completed","summary":[],"content":[` + reasoningPart + `]}`
	messagePart   = `{"type":"output_text","annotations":[],"text":"2"}`
	messageItem   = `{"id":"*","type":"message","status":"completed","role":"assistant","content":[` + messagePart + `]}`
	callItem      = `{"id":"*","type":"function_call","status":"completed","call_id":"*","name":"add","arguments":"{\"a\":3}"}`
)

var fullReply = "1</think>2" + st.Call("add", "a", "3")

func start(t *testing.T, e *st.Engine) *st.Site { return startWith(t, e, Limits{}) }

func startWith(t *testing.T, e *st.Engine, limits Limits) *st.Site {
	return st.Serve(t, func(s *server.Server) { Register(s, limits) }, e.Model(t, server.Defaults{}), server.Config{})
}

func marshal(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestWholeResponse(t *testing.T) {
	h := start(t, &st.Engine{Reply: "2", Cached: 4})
	st.WantJSON(t, st.Body(t, h.Post(t, path, direct+`,"metadata":{"a":"b"},"top_p":0.5`), 200), `{
		"id":"*","object":"response","created_at":"*","completed_at":"*","status":"completed","error":null,"incomplete_details":null,
		"output":[`+messageItem+`],"timings":"*",
		"usage":{"input_tokens":14,"input_tokens_details":{"cached_tokens":4},"output_tokens":2,"output_tokens_details":{"reasoning_tokens":0},"total_tokens":16},
		"model":"org/tiny","instructions":null,"max_output_tokens":null,"max_tool_calls":null,"metadata":{"a":"b"},"parallel_tool_calls":true,
		"previous_response_id":null,"store":true,"temperature":0.7,"top_p":0.5,"tool_choice":"auto","tools":[],"reasoning":{"effort":"none","summary":null},
		"background":false,"service_tier":"default","text":{"format":{"type":"text"}},"top_logprobs":0,"truncation":"disabled"}`)
	st.WantJSON(t, st.Body(t, h.Post(t, path+"/input_tokens", direct), 200), `{"object":"response.input_tokens","input_tokens":14}`)
}

func TestOutput(t *testing.T) {
	tests := []struct{ name, reply, members, want string }{
		{"every kind of item", fullReply, hello + "," + tools, `["completed",null,[` + reasoningItem + `,` + messageItem + `,` + callItem + `]]`},
		{"nothing at all", "", direct, `["completed",null,[` + strings.Replace(messageItem, `"2"`, `""`, 1) + `]]`},
		{"the limit", "12", hello + `,"max_output_tokens":1`, `["incomplete",{"reason":"max_output_tokens"},[` + strings.Replace(reasoningItem, "completed", "incomplete", 1) + `]]`},
		{
			"log probabilities", "2", direct + `,"include":["message.output_text.logprobs"]`,
			`["completed",null,[` + strings.Replace(messageItem, `"text":`, `"logprobs":[{"token":"2","logprob":-0.5,"bytes":[50],"top_logprobs":[]}],"text":`, 1) + `]]`,
		},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			h := start(t, &st.Engine{Reply: tt.reply})
			events, _ := st.Frames(t, h.Post(t, path, tt.members+`,"stream":true`))
			for _, body := range []any{st.Body(t, h.Post(t, path, tt.members), 200), events[len(events)-1]["response"]} {
				st.WantJSON(t, []any{st.At(body, "status"), st.At(body, "incomplete_details"), st.At(body, "output")}, tt.want)
			}
		})
	}
}

func TestEvents(t *testing.T) {
	events, done := st.Frames(t, start(t, &st.Engine{Reply: fullReply}).Post(t, path, hello+","+tools+`,"stream":true`))
	const first, second, third = `"item_id":"*","content_index":0,"output_index":0`, `"item_id":"*","content_index":0,"output_index":1`, `"item_id":"*","output_index":2`
	want := []string{
		`created","response":"*"`, `in_progress","response":"*"`,
		`output_item.added","output_index":0,"item":{"id":"*","type":"reasoning","status":"in_progress","summary":[],"content":[]}`,
		`content_part.added","part":{"type":"reasoning_text","text":""},` + first,
		`reasoning_text.delta","delta":"1",` + first,
		`reasoning_text.done","text":"1",` + first,
		`content_part.done","part":` + reasoningPart + `,` + first,
		`output_item.done","output_index":0,"item":` + reasoningItem,
		`output_item.added","output_index":1,"item":{"id":"*","type":"message","status":"in_progress","role":"assistant","content":[]}`,
		`content_part.added","part":{"type":"output_text","annotations":[],"text":""},` + second,
		`output_text.delta","delta":"2","logprobs":[],` + second,
		`output_text.done","text":"2","logprobs":[],` + second,
		`content_part.done","part":` + messagePart + `,` + second,
		`output_item.done","output_index":1,"item":` + messageItem,
		`output_item.added","output_index":2,"item":{"id":"*","type":"function_call","status":"in_progress","call_id":"*","name":"add","arguments":""}`,
		`function_call_arguments.delta","delta":"{\"a\":3}",` + third,
		`function_call_arguments.done","name":"add","arguments":"{\"a\":3}",` + third,
		`output_item.done","output_index":2,"item":` + callItem,
		`completed","response":"*","timings":"*"`,
	}
	if done || len(events) != len(want) {
		t.Fatalf("got %v", events)
	}
	for i, event := range events {
		st.WantJSON(t, event, fmt.Sprintf(`{"sequence_number":%d,"type":"response.%s}`, i, want[i]))
	}
	created := events[0]["response"]
	st.WantJSON(t, []any{st.At(created, "status"), st.At(created, "output"), st.At(created, "usage")}, `["in_progress",[],null]`)
}

func TestQueueTimeout(t *testing.T) {
	h := start(t, &st.Engine{Queued: true, Fail: engine.ErrQueueTimeout})
	st.WantError(t, st.Body(t, h.Post(t, path, hello), 503), "server_error", "", "request_queue_timeout")
	events, _ := st.Frames(t, h.Post(t, path, hello+`,"stream":true`))
	last := events[len(events)-1]
	st.WantJSON(t, []any{last["type"], st.At(last, "response", "error")}, `["response.failed",{"code":"request_queue_timeout","message":"*"}]`)
	if log := h.Log.String(); strings.Count(log, "status=503") != 2 {
		t.Errorf("the log is %s", log)
	}
}
