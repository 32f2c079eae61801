package servertest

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
)

// Object is a parsed JSON object.
type Object = map[string]any

// A Site is a protocol on a loopback port, in front of a scripted engine.
type Site struct {
	URL string
	Log Log
}

// Serve starts a site with the routes that register adds.
func Serve(t *testing.T, register func(*server.Server), model *server.Model, config server.Config) *Site {
	t.Helper()
	h := &Site{}
	config.Logger = slog.New(slog.NewTextHandler(&h.Log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	core := server.New(config)
	register(core)
	core.SetModel(model)
	listening := httptest.NewServer(core)
	t.Cleanup(listening.Close)
	h.URL = listening.URL
	return h
}

// Send makes a request.
func (h *Site) Send(t *testing.T, method, path string, body io.Reader) *http.Response {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, h.URL+path, body)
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

// Post sends the given members after the model's id.
func (h *Site) Post(t *testing.T, path, members string) *http.Response {
	t.Helper()
	return h.Send(t, http.MethodPost, path, strings.NewReader(`{"model":"`+ModelID+`",`+members+`}`))
}

// Body returns the JSON body of a response that must have this status.
func Body(t *testing.T, response *http.Response, status int) Object {
	t.Helper()
	return Parse(t, Text(t, response, status))
}

// Text returns the body of a response that must have this status.
func Text(t *testing.T, response *http.Response, status int) string {
	t.Helper()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status {
		t.Fatalf("got %s (%v), want %d: %s", response.Status, err, status, body)
	}
	return string(body)
}

// Parse reads a JSON object.
func Parse(t *testing.T, data string) (value Object) {
	t.Helper()
	if err := json.Unmarshal([]byte(data), &value); err != nil {
		t.Fatalf("%v in %s", err, data)
	}
	return value
}

// Frames returns the JSON frames of a stream, and whether [DONE] ended it.
func Frames(t *testing.T, response *http.Response) (chunks []Object, done bool) {
	t.Helper()
	body, done := strings.CutSuffix(Text(t, response, http.StatusOK), "data: [DONE]\n\n")
	for frame := range strings.SplitSeq(strings.TrimSuffix(body, "\n\n"), "\n\n") {
		head, data, _ := strings.Cut(frame, "data: ")
		chunk := Parse(t, data)
		if kind, named := chunk["type"].(string); named && head != "event: "+kind+"\n" || !named && head != "" {
			t.Fatalf("the frame %q is not named after its type", frame)
		}
		chunks = append(chunks, chunk)
	}
	return chunks, done
}

// At follows keys through objects, taking the first item of any list on the way.
func At(value any, keys ...string) any {
	for _, key := range keys {
		if list, ok := value.([]any); ok && len(list) > 0 {
			value = list[0]
		}
		members, _ := value.(Object)
		value = members[key]
	}
	return value
}

// WantJSON compares a parsed value with a text, in which "*" stands for any value.
func WantJSON(t *testing.T, got any, want string) {
	t.Helper()
	wildcard := cmp.FilterValues(func(a, b any) bool { return a == "*" || b == "*" }, cmp.Ignore())
	if diff := cmp.Diff(Parse(t, `{"value":`+want+`}`)["value"], got, wildcard); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// WantError checks the shape of an error body of OpenAI's. An empty param or code stands for null.
func WantError(t *testing.T, body Object, kind, param, code string) {
	t.Helper()
	message, _ := At(body, "error", "message").(string)
	if message == "" {
		t.Errorf("no message in %v", body)
	}
	orNull := func(s string) any {
		if s == "" {
			return nil
		}
		return s
	}
	want := Object{"error": Object{"message": message, "type": kind, "param": orNull(param), "code": orNull(code)}}
	if diff := cmp.Diff(want, body); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
