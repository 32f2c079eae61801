package openai

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"ninferkit/internal/server"
	st "ninferkit/internal/server/servertest"
)

// Each digit is a token, and the reference's prompt for "Hello!" has 14 without thinking.
const (
	digits       = "123"
	digitUsage   = `{"prompt_tokens":14,"completion_tokens":4,"total_tokens":18,"prompt_tokens_details":{"cached_tokens":0},"completion_tokens_details":{"reasoning_tokens":0}}`
	digitTimings = `{"cache_n":0,"prompt_n":14,"prompt_ms":50,"prompt_per_token_ms":3.5714285714285716,"prompt_per_second":280,
		"predicted_n":4,"predicted_ms":30,"predicted_per_token_ms":10,"predicted_per_second":100,"ttft_ms":50}`
)

// head returns the members that vary between answers, as JSON, once it has checked their form.
func head(t *testing.T, body object) string {
	t.Helper()
	id, _ := body["id"].(string)
	created, _ := body["created"].(float64)
	if !regexp.MustCompile(`^chatcmpl-[0-9a-f]{16}$`).MatchString(id) || created <= 0 {
		t.Errorf("the id is %q and the time %v", id, created)
	}
	return fmt.Sprintf(`"id":%q,"created":%.0f,"model":"org/tiny"`, id, created)
}

func TestWholeAnswer(t *testing.T) {
	body := st.Body(t, start(t, &st.Engine{Reply: digits}).chat(t, direct), http.StatusOK)
	st.WantJSON(t, body, `{`+head(t, body)+`,"object":"chat.completion","usage":`+digitUsage+`,"timings":`+digitTimings+`,
		"choices":[{"index":0,"logprobs":null,"finish_reason":"stop","message":{"role":"assistant","content":"123","refusal":null}}]}`)
}

func TestStreamedAnswer(t *testing.T) {
	h := start(t, &st.Engine{Reply: digits})
	choices := func(delta, finish string) string {
		return `"choices":[{"index":0,"logprobs":null,"delta":` + delta + `,"finish_reason":` + finish + `}]`
	}
	for name, includeUsage := range map[string]bool{"plain": false, "with usage": true} {
		t.Run(name, func(t *testing.T) {
			want := []string{
				choices(`{"role":"assistant","content":""}`, "null"),
				choices(`{"content":"1"}`, "null"), choices(`{"content":"2"}`, "null"), choices(`{"content":"3"}`, "null"),
				choices(`{}`, `"stop"`) + `,"timings":` + digitTimings,
			}
			if includeUsage {
				for i := range want {
					want[i] += `,"usage":null`
				}
				want = append(want, `"choices":[],"usage":`+digitUsage+`,"timings":`+digitTimings)
			}
			response := h.chat(t, fmt.Sprintf(`%s,"stream":true,"stream_options":{"include_usage":%v}`, direct, includeUsage))
			chunks, done := st.Frames(t, response)
			if !done || len(chunks) != len(want) {
				t.Fatalf("got %d frames, want %d and [DONE]: %v", len(chunks), len(want), chunks)
			}
			for i, chunk := range chunks {
				st.WantJSON(t, chunk, `{`+head(t, chunks[0])+`,"object":"chat.completion.chunk",`+want[i]+`}`)
			}
			for header, value := range map[string]string{"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"} {
				if got := response.Header.Get(header); got != value {
					t.Errorf("%s is %q, want %q", header, got, value)
				}
			}
		})
	}
}

func TestWholeAndStreamedAgree(t *testing.T) {
	type outcome struct {
		reasoning, content, finish string
		tokens, reasoningTokens    float64
	}
	const thought = "12\n</think>\n\n345"
	tests := []struct {
		name, reply, members string
		want                 outcome
	}{
		{"reasoning is split out", "12</think>345", hello, outcome{"12", "345", "stop", 7, 3}},
		{"the limit falls inside the reasoning", thought, hello + `,"max_tokens":2`, outcome{"12", "", "length", 2, 2}},
		{"max_completion_tokens beats max_tokens", "12345", direct + `,"max_tokens":1,"max_completion_tokens":3`, outcome{"", "123", "length", 3, 0}},
		{"a limit of 0 only reads the prompt", digits, direct + `,"max_tokens":0`, outcome{"", "", "length", 0, 0}},
		{"a stop string across tokens", "12345", direct + `,"stop":"34"`, outcome{"", "12", "stop", 4, 0}},
		{"a stop string in the reasoning", thought, hello + `,"stop":["9","2"]`, outcome{"1", "", "stop", 2, 2}},
		{"a stop string on the last token allowed", "12345", direct + `,"stop":"3","max_tokens":3`, outcome{"", "12", "stop", 3, 0}},
		{"the start of a stop string is released", digits, direct + `,"stop":"34"`, outcome{"", "123", "stop", 4, 0}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			h := start(t, &st.Engine{Reply: tt.reply})
			read := func(reasoning, content any, finish, usage object) (o outcome) {
				o.reasoning, _ = reasoning.(string)
				o.content, o.finish = content.(string), st.At(finish, "choices", "finish_reason").(string)
				o.tokens = st.At(usage, "usage", "completion_tokens").(float64)
				o.reasoningTokens = st.At(usage, "usage", "completion_tokens_details", "reasoning_tokens").(float64)
				return o
			}
			body := st.Body(t, h.chat(t, tt.members), http.StatusOK)
			if got := read(st.At(body, "choices", "message", "reasoning_content"), st.At(body, "choices", "message", "content"), body, body); got != tt.want {
				t.Errorf("whole: got %+v, want %+v", got, tt.want)
			}
			chunks, _ := st.Frames(t, h.chat(t, tt.members+`,"stream":true,"stream_options":{"include_usage":true}`))
			last := len(chunks) - 1
			if got := read(joined(chunks, "reasoning_content"), joined(chunks, "content"), chunks[last-1], chunks[last]); got != tt.want {
				t.Errorf("streamed: got %+v, want %+v", got, tt.want)
			}
		})
	}
}

func TestCharactersAreStreamedWhole(t *testing.T) {
	const reply = "𝄞 ⟨龘⟩"
	chunks, _ := st.Frames(t, start(t, &st.Engine{Reply: reply}).chat(t, direct+`,"stream":true`))
	if got := joined(chunks, "content"); got != reply {
		t.Errorf("got %q, want %q", got, reply)
	}
}

func TestProgressAndRunningTimings(t *testing.T) {
	h := start(t, &st.Engine{Reply: digits})
	chunks, _ := st.Frames(t, h.chat(t, direct+`,"stream":true,"return_progress":true,"timings_per_token":true`))
	var got []string
	for _, chunk := range chunks[1:] {
		if p := chunk["prompt_progress"]; p != nil {
			got = append(got, fmt.Sprint(st.At(p, "processed"), "/", st.At(p, "total")))
		} else {
			got = append(got, fmt.Sprint(st.At(chunk, "timings", "predicted_n")))
		}
	}
	if want := "0/14 14/14 1 2 3 4"; strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestStopStringEndsTheGeneration(t *testing.T) {
	e := &st.Engine{Reply: digits, Hold: make(chan struct{})}
	st.Text(t, start(t, e).chat(t, direct+`,"stop":"2"`), http.StatusOK)
	st.Await(t, e.Cancelled, "the engine to be stopped")
}

func TestSilentStreamIsKeptAlive(t *testing.T) {
	e := &st.Engine{Hold: make(chan struct{})}
	defer close(e.Hold)
	h := startWith(t, e, server.Config{KeepAlive: time.Millisecond}, server.Defaults{})
	body := h.chat(t, direct+`,"stream":true`).Body
	defer time.AfterFunc(st.Patience, func() { body.Close() }).Stop()
	for lines, seen := bufio.NewScanner(body), 0; seen < 2; {
		if !lines.Scan() {
			t.Fatalf("the stream ended after %d keep-alives", seen)
		}
		if lines.Text() == ": keep-alive" {
			seen++
		}
	}
}

func TestDisconnectCancels(t *testing.T) {
	for _, stream := range []bool{false, true} {
		t.Run(fmt.Sprint("stream=", stream), func(t *testing.T) {
			e := &st.Engine{Reply: digits, Hold: make(chan struct{})}
			h := start(t, e)
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			body := fmt.Sprintf(`{"model":"org/tiny",%s,"stream":%v}`, direct, stream)
			request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.URL+chatPath, strings.NewReader(body))
			if err != nil {
				t.Fatal(err)
			}
			go func() { _, _ = http.DefaultClient.Do(request) }() // the context closes the body
			st.Await(t, e.Started, "the request to start")
			leave()
			st.Await(t, e.Cancelled, "the request to be cancelled")
		})
	}
}
