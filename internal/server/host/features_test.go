package host

import (
	"math"
	"net/http"
	"strings"
	"testing"

	st "ninferkit/internal/server/servertest"
)

// These need the real engine behind the protocols.
func TestFeatures(t *testing.T) {
	h := startSpeculating(t, Config{})
	ask := func(t *testing.T, path, members string) st.Object {
		t.Helper()
		status, body, err := post(t.Context(), http.DefaultClient, h.URL()+path, members+`,"temperature":0`)
		if err != nil || status != http.StatusOK {
			t.Fatalf("got %d %s (%v)", status, body, err)
		}
		return st.Parse(t, body)
	}

	t.Run("the next turn resumes from a saved prefix", func(t *testing.T) {
		history := `{"role":"user","content":"My word is tiger."},{"role":"assistant","content":"Noted."}` +
			strings.Repeat(`,{"role":"user","content":"What is 1 + 2?"},{"role":"assistant","content":"3"}`, 8) + `,{"role":"user","content":"Hello!"}`
		first := ask(t, "/v1/chat/completions", `"messages":[`+history+`]`)
		second := ask(t, "/v1/chat/completions", `"messages":[`+history+`,{"role":"assistant","content":"Hello!"},{"role":"user","content":"What is my word?"}]`)
		const thinkBlock = 2 // "<think>" and a newline
		want := st.At(first, "usage", "prompt_tokens").(float64) - thinkBlock
		if cached := st.At(second, "timings", "cache_n"); cached != want || !strings.Contains(st.At(second, "choices", "message", "content").(string), "tiger") {
			t.Errorf("want %v cached tokens and the word; got %v", want, second)
		}
	})

	t.Run("a budget closes the reasoning", func(t *testing.T) {
		answer := ask(t, "/v1/chat/completions", `"messages":[{"role":"user","content":"What is 28 + 32?"}],"thinking_budget":2,"max_tokens":100`)
		if reasoning := st.At(answer, "choices", "message", "reasoning_content").(string); !strings.HasSuffix(reasoning, "based on the thinking directly now.\n") {
			t.Errorf("the reasoning is %q", reasoning)
		}
	})

	t.Run("the context ends an answer", func(t *testing.T) {
		filler := strings.Repeat("7", h.Info().MaxContext-12)
		answer := ask(t, "/v1/messages", `"max_tokens":64000,"messages":[{"role":"user","content":"`+filler+`"}],"output_config":{"format":{"type":"json_schema","schema":{}}}`)
		st.WantJSON(t, answer["stop_reason"], `"model_context_window_exceeded"`)
	})

	t.Run("scoring agrees with generating", func(t *testing.T) {
		lastLogprob := func(echo string) float64 {
			logprobs := st.At(ask(t, "/v1/completions", `"prompt":"def add(a, b):","max_tokens":1,"logprobs":0,"echo":`+echo), "choices", "logprobs", "token_logprobs").([]any)
			return logprobs[len(logprobs)-1].(float64)
		}
		if scored, generated := lastLogprob("true"), lastLogprob("false"); scored >= 0 || math.Abs(scored-generated) > 1e-4 {
			t.Errorf("scored %v, generated %v", scored, generated)
		}
	})
}
