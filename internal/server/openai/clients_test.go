package openai

import (
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/server"
	st "ninferkit/internal/server/servertest"
)

func TestHomeAssistant(t *testing.T) {
	const always = `,"stream":true,"parallel_tool_calls":false,"chat_template_kwargs":{"enable_thinking":false}`
	tests := []struct{ name, members, reply, finish string }{
		{"a call", hello + "," + tools, st.Call("add", "b", "7"), "tool_calls"},
		{"a tool of any schema", hello + `,"tools":[{"type":"function","function":{"name":"f","parameters":` + unenforceable + `}}]`, st.Call("f", "a", "7"), "tool_calls"},
		{"a structured task", hello + `,"response_format":{"type":"json_schema","json_schema":{"name":"task","strict":true,"schema":` + addSchema + `}}`, `{"b":7}`, "stop"},
		{"null content, and a result that answers no call", tools + `,"messages":[{"role":"user","content":"?"},
			{"role":"assistant","content":null},{"role":"tool","tool_call_id":"none","content":"{}"}]`, "Done.", "stop"},
		{"a picture", `"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"detail":"auto","url":"data:image/png;base64,` + st.Picture(t) + `"}}]}]`, "Red.", "stop"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			e := &st.Engine{Reply: tt.reply, Vision: true}
			chunks, _ := st.Frames(t, start(t, e).chat(t, tt.members+always))
			last := chunks[len(chunks)-1]
			if st.At(last, "choices", "finish_reason") != tt.finish || last["timings"] == nil || !e.Allows(tt.reply) {
				t.Errorf("the last frame is %v; want %s with timings", last, tt.finish)
			}
		})
	}
}

func TestOpenWebUI(t *testing.T) {
	e := &st.Engine{Reply: digits}
	h := start(t, e)
	id := st.At(st.Body(t, h.Send(t, "GET", "/v1/models", nil), 200), "data", "id")
	st.Text(t, h.chat(t, hello+`,"top_k":40,"repeat_last_n":64,"mirostat":0,"tfs_z":1`), 200)
	if topK := e.LastRequest().Sampling.TopK; id != st.ModelID || topK != 40 {
		t.Errorf("the model is %v and top_k %d", id, topK)
	}
}

func TestEvaluationScript(t *testing.T) {
	body := st.Body(t, start(t, &st.Engine{Reply: digits}).chat(t, hello+`,"temperature":0,"seed":1,"chat_template_kwargs":{"enable_thinking":false}`), 200)
	st.WantJSON(t, []any{body["usage"], st.At(body, "timings", "predicted_per_second")}, `[`+digitUsage+`,100]`)
}

func TestCacheAndDraftCounts(t *testing.T) {
	e := &st.Engine{Reply: digits, Cached: 4, Drafted: 3, Accepted: 2}
	body := st.Body(t, start(t, e).chat(t, direct), 200)
	timing := func(key string) any { return st.At(body, "timings", key) }
	got := []any{st.At(body, "usage", "prompt_tokens_details", "cached_tokens"), timing("cache_n"), timing("prompt_n"), timing("draft_n"), timing("draft_n_accepted")}
	st.WantJSON(t, got, `[4,4,10,3,2]`)
}

func TestMediaReachTheEngine(t *testing.T) {
	e := &st.Engine{Vision: true}
	h := startWith(t, e, server.Config{}, server.Defaults{})
	picture := func(url string) string {
		return `"messages":[{"role":"user","content":[{"type":"text","text":"a"},{"type":"image_url","image_url":"` + url + `"},{"type":"text","text":"b"}]}]`
	}
	st.Text(t, h.chat(t, picture("data:image/png;base64,"+st.Picture(t))), 200)
	// A picture of 64 by 64 pixels has 4 by 4 patches, of which each token takes 2 by 2.
	want := "<|im_start|>user\na<|vision_start|>" + strings.Repeat("<|image_pad|>", 4) + "<|vision_end|>b<|im_end|>\n<|im_start|>assistant\n"
	request := e.LastRequest()
	if shared := len(e.Codec.Tokenizer().Encode(want)); !strings.HasPrefix(e.LastPrompt(), want) || len(request.Media) != 1 || !slices.Equal(request.SavePoints, []int{shared}) {
		t.Errorf("got %d media and the save points %v in %q", len(request.Media), request.SavePoints, e.LastPrompt())
	}
	for _, url := range []string{"data:image/png;base64,AAAA", "picture.png", h.URL + "/health"} {
		st.WantError(t, st.Body(t, h.chat(t, picture(url)), 400), "invalid_request_error", "messages", "invalid_media")
	}
}
