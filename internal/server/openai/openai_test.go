package openai

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"ninferkit/internal/server"
	st "ninferkit/internal/server/servertest"
	"ninferkit/runtime/engine"
)

func TestModels(t *testing.T) {
	h := start(t, &st.Engine{})
	one := st.Body(t, h.Send(t, http.MethodGet, "/v1/models/org/tiny", nil), http.StatusOK)
	model := fmt.Sprintf(`{"id":"org/tiny","object":"model","created":%.0f,"owned_by":"ninfer","max_model_len":4096,"context_window":4096}`, one["created"])
	st.WantJSON(t, one, model)
	st.WantJSON(t, st.Body(t, h.Send(t, http.MethodGet, "/v1/models", nil), http.StatusOK), `{"object":"list","data":[`+model+`]}`)
}

func TestBadRequests(t *testing.T) {
	const limit = 1 << 16
	tests := []struct {
		name, method, path, body string
		status                   int
		param, code              string
	}{
		{"unknown route", "POST", "/v1/embeddings", "{}", 404, "", ""},
		{"wrong method", "GET", chatPath, "", 405, "", ""},
		{"unknown model in the path", "GET", "/v1/models/other", "", 404, "model", "model_not_found"},
		{"unknown model in the body", "POST", chatPath, `{"model":"other",` + hello + `}`, 404, "model", "model_not_found"},
		{"no model", "POST", chatPath, `{` + hello + `}`, 400, "model", ""},
		{"empty body", "POST", chatPath, "", 400, "", ""},
		{"not an object", "POST", chatPath, "[]", 400, "", ""},
		{"not UTF-8", "POST", chatPath, "{\"model\":\"\xff\"}", 400, "", ""},
		{"nested too deeply", "POST", chatPath, strings.Repeat("[", limit), 400, "", ""},
		{"too large", "POST", chatPath, strings.Repeat(" ", limit+1), 413, "", "request_too_large"},
	}
	h := startWith(t, &st.Engine{}, server.Config{MaxRequestBytes: limit}, server.Defaults{})
	requestID, seen := regexp.MustCompile(`^req_[0-9a-f]{32}$`), map[string]bool{}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			// The second reader hides its length, so the body is sent in chunks.
			for _, body := range []io.Reader{strings.NewReader(tt.body), io.MultiReader(strings.NewReader(tt.body))} {
				response := h.Send(t, tt.method, tt.path, body)
				st.WantError(t, st.Body(t, response, tt.status), "invalid_request_error", tt.param, tt.code)
				id := response.Header.Get("x-request-id")
				if !requestID.MatchString(id) || seen[id] {
					t.Errorf("the request id %q is malformed or not new", id)
				}
				seen[id] = true
			}
		})
	}
}

func TestEngineErrors(t *testing.T) {
	tests := []struct {
		err               error
		status            int
		kind, param, code string
	}{
		{engine.ErrContextLength, 400, "invalid_request_error", "messages", "context_length_exceeded"},
		{engine.ErrOverloaded, 429, "rate_limit_error", "", "server_overloaded"},
		{engine.ErrQueueTimeout, 503, "server_error", "", "request_queue_timeout"},
		{engine.ErrUnavailable, 503, "server_error", "", "service_unavailable"},
		{engine.ErrNonFinite, 500, "internal_error", "", ""},
	}
	for _, tt := range tests {
		t.Run(tt.err.Error(), func(t *testing.T) {
			wrapped := fmt.Errorf("%w: with figures", tt.err)
			early, late := start(t, &st.Engine{Refuse: wrapped}), start(t, &st.Engine{Reply: digits, Fail: wrapped})
			st.WantError(t, st.Body(t, early.chat(t, hello+`,"stream":true`), tt.status), tt.kind, tt.param, tt.code)
			st.WantError(t, st.Body(t, late.chat(t, hello), tt.status), tt.kind, tt.param, tt.code)

			chunks, done := st.Frames(t, late.chat(t, hello+`,"stream":true`))
			st.WantError(t, chunks[len(chunks)-1], tt.kind, tt.param, tt.code)
			if done {
				t.Error("a failed stream ends with [DONE]")
			}
		})
	}
}

func TestFailedEngineIsUnavailable(t *testing.T) {
	h := start(t, &st.Engine{Broken: errors.New("the device is lost")})
	st.WantJSON(t, st.Body(t, h.Send(t, http.MethodGet, "/health", nil), 503), `{"status":"unavailable"}`)
	st.WantError(t, st.Body(t, h.chat(t, hello), 503), "server_error", "", "service_unavailable")
}

func TestLogHoldsNoPromptOrOutput(t *testing.T) {
	const secret = "zebra"
	h := start(t, &st.Engine{Reply: secret})
	prompt := `"messages":[{"role":"user","content":"zebra"}]`
	st.Text(t, h.chat(t, prompt+`,"user":"zebra"`), 200)
	st.Text(t, h.chat(t, prompt+`,"stream":true`), 200)
	st.Text(t, h.chat(t, prompt+`,"reasoning_effort":"zebra"`), 400)
	if log := h.Log.String(); strings.Contains(log, secret) || strings.Count(log, "id=req_") != 3 {
		t.Errorf("want a line for each of three requests and none of their text, got:\n%s", log)
	}
}
