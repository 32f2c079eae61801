package server_test

import (
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"testing"

	"ninferkit/internal/server"
	st "ninferkit/internal/server/servertest"
)

// Most protocols pass over a field that they do not know, so a 200 proves nothing.
// A field is pinned by the refusal that names it when it has the wrong type.
func TestRequestFieldsKeepTheirNames(t *testing.T) {
	var log st.Log
	c := newCore(t, server.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	clientsOwn := []string{"parameters", "schema", "input_schema", "input_examples", "chat_template_kwargs", "metadata", "include", "prompt", "stop", "stop_sequences"}
	for _, s := range samples(t) {
		if w := c.post(s.Path, marshal(s.Request)); w.Code != http.StatusOK {
			t.Fatalf("%s: got %d %s", s.Path, w.Code, w.Body)
		}
		if s.Path == messagesPath && s.Request["stream"] == true && !strings.Contains(c.engine.LastPrompt(), `"input_examples"`) {
			t.Error("input_examples does not reach the prompt")
		}
		for p := range places(s.Request, clientsOwn...) {
			if p.key == "input_examples" || strings.HasSuffix(p.path, ".input.a") { // these take any value
				continue
			}
			if p.set(true); p.value == true || p.value == false {
				p.set(1)
			}
			if w := c.post(s.Path, marshal(s.Request)); w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), `"message":"`+p.path+" ") {
				t.Errorf("%s with %s of the wrong type: got %d %.200s", s.Path, p.path, w.Code, w.Body)
			}
			p.set(p.value)
		}
	}
	if strings.Contains(log.String(), "no effect") {
		t.Errorf("a field is no longer honoured:\n%.2000s", &log)
	}
}

func TestHintsStayAccepted(t *testing.T) {
	c := newCore(t, server.Config{})
	for _, s := range samples(t) {
		maps.Copy(s.Request, s.Hints)
		if w := c.post(s.Path, marshal(s.Request)); w.Code != http.StatusOK {
			t.Errorf("%s: got %d %s", s.Path, w.Code, w.Body)
		}
	}
}
