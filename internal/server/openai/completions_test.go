package openai

import (
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	st "ninferkit/internal/server/servertest"
)

const textPath = "/v1/completions"

func TestChatLogprobsCoverTheAnswer(t *testing.T) {
	const (
		members = hello + `,"logprobs":true,"top_logprobs":1`
		two     = `{"token":"2","logprob":-0.5,"bytes":[50],"top_logprobs":[{"token":"2","logprob":-0.5,"bytes":[50]}]}`
	)
	h := start(t, &st.Engine{Reply: "1</think>\n\n2"})
	chunks, _ := st.Frames(t, h.chat(t, members+`,"stream":true`))
	for _, body := range []object{st.Body(t, h.chat(t, members), 200), chunks[2]} {
		st.WantJSON(t, st.At(body, "choices", "logprobs"), `{"content":[`+two+`],"refusal":null}`)
	}
}

func TestPartsOfCharactersAreSpelledAsBytes(t *testing.T) {
	if got := spell("\xe4\xbd"); got != `bytes:\xe4\xbd` {
		t.Errorf("got %s", got)
	}
}

func TestCompletions(t *testing.T) {
	e := &st.Engine{Reply: digits}
	h := start(t, e)
	st.WantJSON(t, st.Body(t, h.Post(t, textPath, `"prompt":["45","<|im_end|>"],"stop":"3","echo":true`), 200), `{
		"id":"*","object":"text_completion","created":"*","model":"org/tiny","timings":"*",
		"usage":{"prompt_tokens":3,"completion_tokens":6,"total_tokens":9,"prompt_tokens_details":"*","completion_tokens_details":"*"},
		"choices":[{"index":0,"text":"4512","logprobs":null,"finish_reason":"stop"},{"index":1,"text":"<|im_end|>12","logprobs":null,"finish_reason":"stop"}]}`)
	if got := e.LastRequest(); got.MaxTokens != 16 || got.Sampling.Temperature != 1 || got.Sampling.PresencePenalty != 0 {
		t.Errorf("the defaults are %d tokens and %+v", got.MaxTokens, got.Sampling)
	}

	chunks, done := st.Frames(t, h.Post(t, textPath, `"prompt":[[5],[6]],"max_tokens":1,"logprobs":2,"stream":true,"stream_options":{"include_usage":true}`))
	if !done || len(chunks) != 5 {
		t.Fatalf("got %v", chunks)
	}
	st.WantJSON(t, chunks[2]["choices"], `[{"index":1,"text":"1","finish_reason":null,
		"logprobs":{"tokens":["1"],"token_logprobs":[-0.5],"text_offset":[0],"top_logprobs":[{"1":-0.5,"<|im_end|>":-1}]}}]`)
	st.WantJSON(t, []any{st.At(chunks[3], "choices", "finish_reason"), st.At(chunks[4], "usage", "total_tokens")}, `["length",4]`)
}

func TestEchoScoresThePrompt(t *testing.T) {
	repeat, other := math.Log(0.5), math.Log(0.5/2032) // the tiny vocabulary has 2033 tokens
	tests := []struct {
		name, members, tokens string
		logprobs              []any
		generations           int
	}{
		{"the prompt alone", `"max_tokens":0`, `["7","7","8"]`, []any{nil, repeat, other}, 0},
		{"one greedy token", `"max_tokens":1,"temperature":0`, `["7","7","8","8"]`, []any{nil, repeat, other, repeat}, 0},
		{"an output, with its stop token", `"max_tokens":5`, `["7","7","8","1","<|im_end|>"]`, []any{nil, repeat, other, st.Logprob, 0.0}, 1},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			e := &st.Engine{Reply: "1"}
			got := st.At(st.Body(t, start(t, e).Post(t, textPath, `"prompt":"778","echo":true,"logprobs":1,`+tt.members), 200), "choices", "logprobs").(object)
			st.WantJSON(t, got["tokens"], tt.tokens)
			st.WantJSON(t, got["text_offset"].([]any)[:3], `[0,1,2]`)
			st.WantJSON(t, got["top_logprobs"].([]any)[:3], `[null,{"7":"*"},{"7":"*","8":"*"}]`)
			if diff := cmp.Diff(tt.logprobs, got["token_logprobs"], cmpopts.EquateApprox(0, 1e-5)); diff != "" || len(e.Started) != tt.generations {
				t.Errorf("%d generations; (-want +got):\n%s", len(e.Started), diff)
			}
		})
	}
}

func TestRefusedCompletions(t *testing.T) {
	h := start(t, &st.Engine{})
	for _, tt := range []struct{ members, param, code string }{
		{`"echo":true`, "prompt", ""},
		{`"prompt":""`, "prompt", ""},
		{`"prompt":[]`, "prompt", ""},
		{`"prompt":["a",1]`, "prompt", ""},
		{`"prompt":[[1],[2033]],"stream":true`, "prompt", ""},
		{`"prompt":"a","logprobs":21`, "logprobs", ""},
		{`"prompt":"a","suffix":"b"`, "suffix", "suffix_not_supported"},
		{`"prompt":"a","response_format":{"type":"json_object"}`, "response_format", "response_format_not_supported"},
	} {
		t.Run(tt.members, func(t *testing.T) {
			st.WantError(t, st.Body(t, h.Post(t, textPath, tt.members), 400), "invalid_request_error", tt.param, tt.code)
		})
	}
}
