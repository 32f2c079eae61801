package host

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ninferkit/internal/server"
	"ninferkit/internal/server/monitor"
	"ninferkit/internal/server/servertest"
	"ninferkit/runtime/engine"
)

const (
	operatorKey  = "open-sesame"
	privateChat  = `{"model":"org/tiny","messages":[{"role":"user","content":"private words"}],"enable_thinking":false}`
	privateFault = `{"model":"private words","messages":[{"role":"user","content":"a"}]}`
)

// fetch sends a request such as "GET /health", with headers as names and values in turn.
func fetch(t *testing.T, h *Host, route, body string, headers ...string) (*http.Response, string) {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, h.URL()+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response, string(text)
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in %.2000s", part, text)
		}
	}
}

func scripted(t *testing.T, operations Operations, e *servertest.Engine) *Host {
	h := listening(t, Config{Operations: operations})
	h.core.SetModel(e.Model(t, server.Defaults{}))
	return h
}

func TestAPIKey(t *testing.T) {
	h := scripted(t, Operations{APIKey: operatorKey}, new(servertest.Engine))
	tests := []struct {
		name, route string
		headers     []string
		status      int
		body        string
	}{
		{"a bearer in any case", "GET /v1/models", []string{"Authorization", "bEARER " + operatorKey}, 200, "org/tiny"},
		{"x-api-key beside another bearer", "GET /v1/models", []string{"X-Api-Key", operatorKey, "Authorization", "Bearer x"}, 200, "org/tiny"},
		{"none, in OpenAI's shape", "POST /v1/chat/completions", nil, 401, `"invalid_api_key"`},
		{"none, in Anthropic's shape", "POST /v1/messages", nil, 401, `"authentication_error"`},
		{"the start of the key", "GET /v1/models", []string{"X-Api-Key", "open"}, 401, ""},
		{"another scheme", "GET /v1/models", []string{"Authorization", "Basic " + operatorKey}, 401, ""},
		{"health is public", "GET /health", nil, 200, "ok"},
		{"the page is public", "GET /monitor", nil, 200, "<!doctype html>"},
		{"its figures are not", "GET /monitor/stats", nil, 401, ""},
		{"nor are the metrics", "GET /metrics", nil, 401, ""},
		{"nor is a path below a public one", "GET /health/../v1/models", nil, 401, ""},
		{"OPTIONS needs none and runs nothing", "OPTIONS /v1/chat/completions", nil, 405, ""},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			response, body := fetch(t, h, tt.route, "", tt.headers...)
			if response.StatusCode != tt.status || response.Header.Get("Access-Control-Allow-Origin") != "" {
				t.Errorf("got %s with %v, want %d and no CORS", response.Status, response.Header, tt.status)
			}
			wantParts(t, body, tt.body)
		})
	}
}

func TestCORS(t *testing.T) {
	h := scripted(t, Operations{APIKey: operatorKey, CORS: true}, new(servertest.Engine))
	preflight, _ := fetch(t, h, "OPTIONS /v1/messages", "", "Access-Control-Request-Headers", "x-stainless-os")
	refusal, _ := fetch(t, h, "GET /v1/models", "")
	if preflight.StatusCode != http.StatusNoContent || refusal.StatusCode != http.StatusUnauthorized {
		t.Errorf("got %s and %s", preflight.Status, refusal.Status)
	}
	wantParts(t, preflight.Header.Get("Access-Control-Allow-Headers"), "Authorization", "anthropic-version", "x-stainless-os")
	wantParts(t, preflight.Header.Get("Access-Control-Allow-Methods"), "GET, POST, DELETE, OPTIONS")
	wantParts(t, refusal.Header.Get("Access-Control-Allow-Origin"), "*")
	wantParts(t, refusal.Header.Get("Access-Control-Expose-Headers"), "x-request-id")
}

func TestMetricsAndStats(t *testing.T) {
	h := scripted(t, Operations{}, &servertest.Engine{Reply: "Hi", Drafted: 6, Accepted: 4})
	if response, body := fetch(t, h, "GET /monitor/stats", ""); response.StatusCode != 503 || !strings.Contains(body, `"loading"`) {
		t.Errorf("while loading: %s %s", response.Status, body)
	}
	h.watchers.monitor.Watch(monitor.Source{Stats: func() engine.Stats {
		return engine.Stats{
			Running: 1, Waiting: 2, PromptTokens: 30, CachedTokens: 40, GeneratedTokens: 50, Drafted: 7, Accepted: 5,
			PrefillTime: time.Second / 2, DecodeTime: 3 * time.Second, KVPages: 9, KVPagesUsed: 2, KVPagesSaved: 4,
		}
	}})
	fetch(t, h, "POST /v1/chat/completions", privateFault)
	for range 40 {
		fetch(t, h, "POST /v1/chat/completions", privateChat)
	}
	response, metrics := fetch(t, h, "GET /metrics", "")
	wantParts(t, response.Header.Get("Content-Type"), "text/plain; version=0.0.4")
	wantParts(t, metrics, "\nllamacpp:prompt_tokens_total 30\n", "\nllamacpp:prompt_seconds_total 0.5\n",
		"\nllamacpp:tokens_predicted_total 50\n", "\nllamacpp:tokens_predicted_seconds_total 3\n",
		"\nllamacpp:requests_processing 1\n", "\nllamacpp:requests_deferred 2\n", "\nninfer:requests_total 40\n",
		"\nninfer:prefix_cache_hit_tokens_total 40\n", "\nninfer:draft_tokens_total 7\n", "\nninfer:draft_accepted_tokens_total 5\n",
		`ninfer:request_errors_total{status="404"} 1`, "ninfer:time_to_first_token_seconds_count 40")
	_, stats := fetch(t, h, "GET /monitor/stats", "")
	wantParts(t, stats, `"recent":[{"sequence":40,`, `"drafted":6,"accepted":4`, `"prompt_tokens":70`, `"occupied_pages":6`, `"in_flight":3`, `"rejected":1`)
	if kept := strings.Count(stats, `"sequence"`); kept != 32 {
		t.Errorf("%d recent requests are kept, want 32", kept)
	}
}

func TestRequestLog(t *testing.T) {
	path := filepath.Join(t.TempDir(), "requests.jsonl")
	operations := Operations{APIKey: operatorKey, RequestLog: path}
	for _, e := range []*servertest.Engine{{Reply: "private reply"}, {Fail: engine.ErrQueueTimeout}} {
		h := scripted(t, operations, e)
		h.watchers.events.ServerStarted("m", "m.ninfer", h.URL(), true, engine.Info{})
		fetch(t, h, "POST /v1/chat/completions", privateChat, "X-Api-Key", operatorKey)
		fetch(t, h, "POST /v1/chat/completions", privateFault, "X-Api-Key", operatorKey)
		if err := h.Close(); err != nil {
			t.Fatal(err)
		}
	}
	text, err := os.ReadFile(path)
	if err != nil || strings.Contains(string(text), "private") || strings.Contains(string(text), operatorKey) {
		t.Fatalf("%v; the log holds:\n%s", err, text)
	}
	events, instances := "", map[string]bool{}
	for line := range strings.Lines(string(text)) {
		var record struct {
			Event    string
			Time     int64  `json:"timestamp_unix_ms"`
			Instance string `json:"server_instance_id"`
		}
		if err := json.Unmarshal([]byte(line), &record); err != nil || record.Time == 0 {
			t.Errorf("%s: %v", line, err)
		}
		events, instances[record.Instance] = events+" "+record.Event, true
	}
	const want = " server_start request_start request_done request_rejected server_start request_start request_error request_rejected"
	if events != want || len(instances) != 2 {
		t.Errorf("got%s from %d servers, want%s from 2", events, len(instances), want)
	}
}

func TestRequestLogSparesTheArtifact(t *testing.T) {
	artifact := filepath.Join(t.TempDir(), "m.ninfer")
	for _, file := range []string{artifact, artifact + ".part-0001"} {
		alias := filepath.Join(t.TempDir(), "log")
		if err := os.WriteFile(file, nil, 0o644); err != nil || os.Link(file, alias) != nil {
			t.Fatalf("cannot make %s with a link to it: %v", file, err)
		}
		_, err := listen(Config{Artifact: artifact, Operations: Operations{RequestLog: alias}})
		if err == nil || !strings.Contains(err.Error(), "a file of the artifact") {
			t.Errorf("%s: got %v", file, err)
		}
	}
}
