package eventlog

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ninferkit/internal/server"
	"ninferkit/runtime/engine"
)

func openLog(t *testing.T) (log *Log, stderr *strings.Builder) {
	stderr = new(strings.Builder)
	log, err := Open(filepath.Join(t.TempDir(), "log.jsonl"), slog.New(slog.NewTextHandler(stderr, nil)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { log.Close() })
	return log, stderr
}

func TestThroughputIsReportedOnlyWhenThereIsWork(t *testing.T) {
	log, stderr := openLog(t)
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 7*time.Second)
		defer cancel()
		ReportThroughput(ctx, 2*time.Second, func() engine.Stats { return engine.Stats{PromptTokens: 400, GeneratedTokens: 25} }, log.logger, log)
	})
	if got := stderr.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "prefill_tok/s=200 decode_tok/s=12.5") {
		t.Errorf("logged %s", got)
	}
	text, err := os.ReadFile(log.file.Name())
	if got := string(text); err != nil || strings.Count(got, `"event":"throughput"`) != 1 || !strings.Contains(got, `"decode_tokens_per_second":12.5`) {
		t.Errorf("wrote %s, %v", got, err)
	}
}

func TestLostEventsAreReportedOnce(t *testing.T) {
	log, stderr := openLog(t)
	log.file.Close()
	log.Started(server.Record{})
	log.Done(server.Record{})
	if strings.Count(stderr.String(), "losing events") != 1 {
		t.Errorf("logged %s", stderr)
	}
}
