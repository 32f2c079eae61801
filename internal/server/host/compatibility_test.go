package host

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"ninferkit/internal/media"
	"ninferkit/internal/server"
	"ninferkit/internal/server/monitor"
	st "ninferkit/internal/server/servertest"
	"ninferkit/runtime/engine"
)

// The tests of this file pin what clients and dashboards rely on. Additions pass them.

func TestRoutesStay(t *testing.T) {
	h := scripted(t, Operations{}, &st.Engine{Reply: "Hi"})
	h.watchers.monitor.Watch(monitor.Source{Stats: func() engine.Stats { return engine.Stats{} }})
	const input = `{"model":"org/tiny","input":"Hi"}`
	_, created := fetch(t, h, "POST /v1/responses", input)
	stored := "/v1/responses/" + st.Parse(t, created)["id"].(string)
	for _, tt := range []struct {
		route, body string
		status      int
		part        string
	}{
		{"GET /health", "", 200, `"status":"ok"`},
		{"HEAD /health", "", 200, ""},
		{"GET /metrics", "", 200, "# TYPE"},
		{"GET /monitor", "", 200, "<!doctype html>"},
		{"GET /monitor/stats", "", 200, `"totals"`},
		{"GET /v1/models", "", 200, `"object":"list"`},
		{"GET /v1/models/org/tiny", "", 200, `"object":"model"`},
		{"POST /v1/chat/completions", privateChat, 200, `"object":"chat.completion"`},
		{"POST /v1/completions", `{"model":"org/tiny","prompt":"Hi"}`, 200, `"object":"text_completion"`},
		{"POST /v1/messages", privateChat, 200, `"type":"message"`},
		{"POST /v1/messages/count_tokens", privateChat, 200, `"input_tokens"`},
		{"POST /v1/responses", input, 200, `"object":"response"`},
		{"POST /v1/responses/input_tokens", input, 200, `"object":"response.input_tokens"`},
		{"POST /v1/responses/compact", input, 400, `"compaction_not_supported"`},
		{"GET " + stored, "", 200, `"object":"response"`},
		{"GET " + stored + "/input_items", "", 200, `"object":"list"`},
		{"POST " + stored + "/cancel", "", 400, `"background_not_supported"`},
		{"DELETE " + stored, "", 200, `"object":"response.deleted"`},
	} {
		if response, body := fetch(t, h, tt.route, tt.body); response.StatusCode != tt.status || !strings.Contains(body, tt.part) {
			t.Errorf("%s: got %s %.200s, want %d with %s", tt.route, response.Status, body, tt.status, tt.part)
		}
	}
}

func TestErrorShapesStay(t *testing.T) {
	core := listening(t, Config{}).core
	const invalid = "invalid_request_error"
	for _, tt := range []struct {
		err             error
		status          int
		kind            string
		code            any
		anthropicStatus int
		anthropicKind   string
	}{
		{server.Invalid("seed", "is wrong"), 400, invalid, nil, 400, invalid},
		{engine.ErrContextLength, 400, invalid, "context_length_exceeded", 400, invalid},
		{media.ErrInvalid, 400, invalid, "invalid_media", 400, invalid},
		{media.ErrBudget, 400, invalid, "media_budget_exceeded", 400, invalid},
		{&server.Error{Status: 401, Message: "m"}, 401, invalid, nil, 401, "authentication_error"},
		{&server.Error{Status: 404, Message: "m"}, 404, invalid, nil, 404, "not_found_error"},
		{&server.Error{Status: 413, Message: "m"}, 413, invalid, nil, 413, "request_too_large"},
		{engine.ErrOverloaded, 429, "rate_limit_error", "server_overloaded", 529, "overloaded_error"},
		{errors.New("m"), 500, "internal_error", nil, 500, "api_error"},
		{media.ErrFetch, 502, "server_error", "media_fetch_failed", 502, "api_error"},
		{engine.ErrUnavailable, 503, "server_error", "service_unavailable", 503, "api_error"},
		{engine.ErrQueueTimeout, 503, "server_error", "request_queue_timeout", 504, "timeout_error"},
		{media.ErrFetchTimeout, 504, "server_error", "media_fetch_timeout", 504, "timeout_error"},
	} {
		refuse := func(path string, status int) (st.Object, http.Header) {
			w := httptest.NewRecorder()
			core.WriteError(w, httptest.NewRequest(http.MethodPost, path, nil), tt.err)
			return st.Body(t, w.Result(), status), w.Header()
		}
		for _, path := range []string{"/v1/chat/completions", "/v1/completions", "/v1/responses"} {
			body, header := refuse(path, tt.status)
			detail, _ := body["error"].(st.Object)
			wantMembers(t, detail, "message type param code")
			if detail["type"] != tt.kind || detail["code"] != tt.code || header.Get("X-Request-Id") == "" {
				t.Errorf("%s reports %q as %v with %v", path, tt.err, body, header)
			}
		}
		body, header := refuse("/v1/messages", tt.anthropicStatus)
		wantMembers(t, body, "error.message")
		if body["type"] != "error" || st.At(body, "error", "type") != tt.anthropicKind || body["request_id"] != header.Get("Request-Id") {
			t.Errorf("Messages reports %q as %v with %v", tt.err, body, header)
		}
	}
}

// wantMembers takes paths such as "kv.pages", with spaces between them.
func wantMembers(t *testing.T, root st.Object, paths string) {
	t.Helper()
	for path := range strings.FieldsSeq(paths) {
		keys := strings.Split(path, ".")
		parent, _ := st.At(root, keys[:len(keys)-1]...).(st.Object)
		if _, ok := parent[keys[len(keys)-1]]; !ok {
			t.Errorf("no %s in %v", path, root)
		}
	}
}

func TestMetricsAndStatisticsKeepTheirNames(t *testing.T) {
	h := scripted(t, Operations{}, &st.Engine{Reply: "Hi"})
	h.watchers.monitor.Watch(monitor.Source{Stats: func() engine.Stats { return engine.Stats{} }})
	fetch(t, h, "POST /v1/chat/completions", privateChat)
	fetch(t, h, "POST /v1/chat/completions", privateFault)

	_, metrics := fetch(t, h, "GET /metrics", "")
	for kind, names := range map[string]string{
		"counter": `llamacpp:prompt_tokens_total llamacpp:prompt_seconds_total llamacpp:tokens_predicted_total llamacpp:tokens_predicted_seconds_total
			ninfer:requests_total ninfer:request_errors_total ninfer:prefix_cache_hit_tokens_total ninfer:draft_tokens_total ninfer:draft_accepted_tokens_total`,
		"gauge":     "llamacpp:requests_processing llamacpp:requests_deferred ninfer:kv_pages ninfer:kv_pages_used ninfer:kv_pages_saved",
		"histogram": "ninfer:queue_seconds ninfer:time_to_first_token_seconds",
	} {
		for name := range strings.FieldsSeq(names) {
			wantParts(t, metrics, "# TYPE "+name+" "+kind+"\n")
		}
	}
	wantParts(t, metrics, `ninfer:request_errors_total{status="404"}`)

	_, text := fetch(t, h, "GET /monitor/stats", "")
	stats := st.Parse(t, text)
	wantMembers(t, stats, `status uptime_seconds model max_context lanes drafter draft_window backend device memory_bytes
		artifact.id artifact.provenance artifact.components artifact.formats
		kv.dtype kv.capacity_tokens kv.pages kv.occupied_pages kv.saved_pages kv.saved_prefixes
		scheduler.in_flight scheduler.running scheduler.waiting
		totals.requests totals.rejected totals.prefill_tokens totals.prefill_seconds totals.decode_tokens totals.decode_seconds
		totals.prompt_tokens totals.cached_prompt_tokens totals.drafted totals.accepted`)
	wantMembers(t, stats["recent"].([]any)[0].(st.Object), `sequence request_id route prompt_tokens cached_tokens completion_tokens
		reasoning_tokens drafted accepted tool_calls queue_seconds ttft_seconds decode_seconds total_seconds finish_reason`)
}
