package openai

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ninferkit/internal/server"
	"ninferkit/internal/server/servertest"
)

const (
	chatPath = "/v1/chat/completions"
	hello    = `"messages":[{"role":"user","content":"Hello!"}]`
	direct   = hello + `,"enable_thinking":false`
)

type object = map[string]any

// harness is the protocol on a loopback port, in front of a scripted engine.
type harness struct {
	url string
	log servertest.Log
}

func start(t *testing.T, e *servertest.Engine) *harness {
	return startWith(t, e, server.Config{}, server.Defaults{})
}

func startWith(t *testing.T, e *servertest.Engine, config server.Config, defaults server.Defaults) *harness {
	t.Helper()
	h := &harness{}
	config.Logger = slog.New(slog.NewTextHandler(&h.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	core := server.New(config)
	Register(core)
	core.SetModel(e.Model(t, defaults))
	listening := httptest.NewServer(core)
	t.Cleanup(listening.Close)
	h.url = listening.URL
	return h
}

func (h *harness) send(t *testing.T, method, path string, body io.Reader) *http.Response {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, h.url+path, body)
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { response.Body.Close() })
	return response
}

// chat posts the given members after the model's id.
func (h *harness) chat(t *testing.T, members string) *http.Response {
	t.Helper()
	return h.send(t, http.MethodPost, chatPath, strings.NewReader(`{"model":"org/tiny",`+members+`}`))
}

func text(t *testing.T, response *http.Response, status int) string {
	t.Helper()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status {
		t.Fatalf("got %s (%v), want %d: %s", response.Status, err, status, body)
	}
	return string(body)
}

func parse(t *testing.T, data string) (value object) {
	t.Helper()
	if err := json.Unmarshal([]byte(data), &value); err != nil {
		t.Fatalf("%v in %s", err, data)
	}
	return value
}

// frames returns the JSON frames of a stream, and whether [DONE] ended it.
func frames(t *testing.T, response *http.Response) (chunks []object, done bool) {
	t.Helper()
	body, done := strings.CutSuffix(text(t, response, http.StatusOK), "data: [DONE]\n\n")
	for frame := range strings.SplitSeq(strings.TrimSuffix(body, "\n\n"), "\n\n") {
		data, ok := strings.CutPrefix(frame, "data: ")
		if !ok {
			t.Fatalf("the frame %q has no data", frame)
		}
		chunks = append(chunks, parse(t, data))
	}
	return chunks, done
}

// at follows keys through objects, taking the first item of any list on the way.
func at(value any, keys ...string) any {
	for _, key := range keys {
		if list, ok := value.([]any); ok && len(list) > 0 {
			value = list[0]
		}
		members, _ := value.(object)
		value = members[key]
	}
	return value
}

func joined(chunks []object, field string) string {
	var all strings.Builder
	for _, chunk := range chunks {
		piece, _ := at(chunk, "choices", "delta", field).(string)
		all.WriteString(piece)
	}
	return all.String()
}

func wantJSON(t *testing.T, got any, want string) {
	t.Helper()
	if diff := cmp.Diff(any(parse(t, want)), got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// wantError checks the shape of an error body. An empty param or code stands for null.
func wantError(t *testing.T, body object, kind, param, code string) {
	t.Helper()
	message, _ := at(body, "error", "message").(string)
	if message == "" {
		t.Errorf("no message in %v", body)
	}
	orNull := func(s string) any {
		if s == "" {
			return nil
		}
		return s
	}
	want := object{"error": object{"message": message, "type": kind, "param": orNull(param), "code": orNull(code)}}
	if diff := cmp.Diff(want, body); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
