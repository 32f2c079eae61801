package anthropic

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"ninferkit/internal/server"
	st "ninferkit/internal/server/servertest"
	"ninferkit/runtime/engine"
)

const (
	path   = "/v1/messages"
	hello  = `"messages":[{"role":"user","content":"Hello!"}]`
	direct = hello + `,"thinking":{"type":"disabled"}`
	schema = `{"type":"object","properties":{"a":{"type":"integer"}},"required":["a"]}`
	tools  = `"tools":[{"name":"add","input_schema":` + schema + `},{"name":"wait"}]`
)

func start(t *testing.T, e *st.Engine) *st.Site {
	return st.Serve(t, Register, e.Model(t, server.Defaults{}), server.Config{})
}

func TestWholeAnswer(t *testing.T) {
	h := start(t, &st.Engine{Reply: "1</think>2" + st.Call("add", "a", "3")})
	st.WantJSON(t, st.Body(t, h.Post(t, path, hello+","+tools), 200), `{"id":"*","type":"message","role":"assistant","model":"org/tiny",
		"stop_reason":"tool_use","stop_sequence":null,"usage":"*","timings":"*","content":[{"type":"thinking","thinking":"1","signature":"*"},
		{"type":"text","text":"2"},{"type":"tool_use","id":"*","name":"add","input":{"a":3}}]}`)
}

func TestUsageLeavesOutCachedTokens(t *testing.T) {
	h := start(t, &st.Engine{Reply: "123", Cached: 4})
	usage := func(output int) string {
		return fmt.Sprintf(`{"input_tokens":10,"cache_read_input_tokens":4,"output_tokens":%d,"output_tokens_details":{"thinking_tokens":0},
			"server_tool_use":{"web_search_requests":0,"web_fetch_requests":0},
			"cache_creation_input_tokens":null,"cache_creation":null,"service_tier":null,"inference_geo":null}`, output)
	}
	st.WantJSON(t, st.Body(t, h.Post(t, path, direct), 200)["usage"], usage(4))
	events, _ := st.Frames(t, h.Post(t, path, direct+`,"stream":true`))
	st.WantJSON(t, st.At(events[0], "message", "usage"), usage(0))
	st.WantJSON(t, events[len(events)-2]["usage"], usage(4))
	st.WantJSON(t, st.At(events[len(events)-1], "timings", "cache_n"), `4`)
	st.WantJSON(t, st.Body(t, h.Post(t, path+"/count_tokens", direct), 200), `{"input_tokens":14}`)
}

func TestStreamedAnswer(t *testing.T) {
	h := start(t, &st.Engine{Reply: "1</think>23" + st.Call("add", "a", "4")})
	events, _ := st.Frames(t, h.Post(t, path, hello+","+tools+`,"stream":true`))
	want := []string{
		`"message_start","message":{"id":"*","type":"message","role":"assistant","model":"org/tiny","content":[],"stop_reason":null,"stop_sequence":null,"usage":"*"}`,
		`"content_block_start","index":0,"content_block":{"type":"thinking","thinking":"","signature":""}`,
		`"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"1"}`,
		`"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"*"}`,
		`"content_block_stop","index":0`,
		`"content_block_start","index":1,"content_block":{"type":"text","text":""}`,
		`"content_block_delta","index":1,"delta":{"type":"text_delta","text":"2"}`,
		`"content_block_delta","index":1,"delta":{"type":"text_delta","text":"3"}`,
		`"content_block_stop","index":1`,
		`"content_block_start","index":2,"content_block":{"type":"tool_use","id":"*","name":"add","input":{}}`,
		`"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":"{\"a\":4}"}`,
		`"content_block_stop","index":2`,
		`"message_delta","delta":{"stop_reason":"tool_use","stop_sequence":null},"usage":"*","timings":"*"`,
		`"message_stop","timings":"*"`,
	}
	if len(events) != len(want) {
		t.Fatalf("got %v", events)
	}
	for i, event := range events {
		st.WantJSON(t, event, `{"type":`+want[i]+`}`)
	}
}

func TestStopReasons(t *testing.T) {
	h := start(t, &st.Engine{Reply: "123"})
	for members, want := range map[string]string{
		`"max_tokens":9`:         `["end_turn",null]`,
		`"max_tokens":2`:         `["max_tokens",null]`,
		`"stop_sequences":["2"]`: `["stop_sequence","2"]`,
	} {
		body := st.Body(t, h.Post(t, path, direct+","+members), 200)
		st.WantJSON(t, []any{body["stop_reason"], body["stop_sequence"]}, want)
	}
}

func TestOmittedThinkingReplays(t *testing.T) {
	e := &st.Engine{Reply: "123</think>4"}
	h := start(t, e)
	const omitted = hello + `,"thinking":{"type":"adaptive","display":"omitted"}`
	events, _ := st.Frames(t, h.Post(t, path, omitted+`,"stream":true`))
	signature := st.At(events[2], "delta", "signature")
	block := fmt.Sprintf(`{"type":"thinking","thinking":"","signature":%q}`, signature)
	st.WantJSON(t, st.Body(t, h.Post(t, path, omitted), 200)["content"], `[`+block+`,"*"]`)
	st.Text(t, h.Post(t, path, `"preserve_thinking":true,"messages":[{"role":"user","content":"?"},{"role":"assistant","content":[`+block+`]},{"role":"user","content":"?"}]`), 200)
	if !strings.Contains(e.LastPrompt(), "<think>\n123\n</think>") {
		t.Errorf("the prompt is %q", e.LastPrompt())
	}
}

func TestErrors(t *testing.T) {
	tests := []struct {
		err    error
		status int
		kind   string
	}{
		{engine.ErrContextLength, 400, "invalid_request_error"},
		{&server.Error{Status: 401}, 401, "authentication_error"},
		{&server.Error{Status: 413}, 413, "request_too_large"},
		{engine.ErrOverloaded, 529, "overloaded_error"},
		{engine.ErrQueueTimeout, 504, "timeout_error"},
		{engine.ErrUnavailable, 503, "api_error"},
		{engine.ErrNonFinite, 500, "api_error"},
	}
	for _, tt := range tests {
		t.Run(fmt.Sprint(tt.status), func(t *testing.T) {
			want := `{"type":"error","error":{"type":"` + tt.kind + `","message":"*"},"request_id":%q}`
			response := start(t, &st.Engine{Refuse: tt.err}).Post(t, path, hello+`,"stream":true`)
			id := response.Header.Get("request-id")
			st.WantJSON(t, st.Body(t, response, tt.status), fmt.Sprintf(want, id))
			if !regexp.MustCompile(`^req_[0-9a-f]{16}$`).MatchString(id) {
				t.Errorf("the request id is %q", id)
			}
			events, _ := st.Frames(t, start(t, &st.Engine{Queued: true, Fail: tt.err}).Post(t, path, hello+`,"stream":true`))
			st.WantJSON(t, events[0], fmt.Sprintf(want, "*"))
		})
	}
	st.WantJSON(t, st.At(st.Body(t, start(t, &st.Engine{}).Post(t, path+"/batches", hello), 404), "error", "type"), `"not_found_error"`)
}
