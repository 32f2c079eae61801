package server_test

import (
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"ninferkit/internal/server"
	st "ninferkit/internal/server/servertest"
)

func TestPollingDuringTheLoadLogsNoError(t *testing.T) {
	var log st.Log
	c := newCore(t, server.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	c.SetModel(nil)
	if w := c.send(http.MethodGet, "/v1/models", nil); w.Code != http.StatusServiceUnavailable {
		t.Fatalf("got %d %s, want 503", w.Code, w.Body)
	}
	if got := log.String(); !strings.Contains(got, "status=503") || strings.Contains(got, "level=ERROR") {
		t.Errorf("want the refusal logged, but not as an error:\n%s", got)
	}
}
