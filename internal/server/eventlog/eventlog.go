// Package eventlog appends what a server does to a file, one JSON object a line,
// and reports its throughput. It never writes a prompt, an output or a key.
package eventlog

import (
	"encoding/json"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"ninferkit/internal/server"
	"ninferkit/runtime/engine"
)

// A Log is a [server.Observer]. A nil one records nothing.
type Log struct {
	instance string
	logger   *slog.Logger

	mu      sync.Mutex
	file    *os.File // nil once closed
	failing bool
}

// Open opens or creates the file. A write that fails later is reported to the
// logger and costs no request its answer.
func Open(path string, logger *slog.Logger) (*Log, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	return &Log{instance: server.NewID("srv_", 16), logger: logger, file: file}, nil
}

// Close ends the log. Later events are dropped.
func (l *Log) Close() error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	file := l.file
	if l.file = nil; file == nil {
		return nil
	}
	return file.Close()
}

type fields = map[string]any

// write appends an event whose body is a struct or map with some members.
func (l *Log) write(event string, body any) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file == nil {
		return
	}
	head, _ := json.Marshal(fields{"event": event, "timestamp_unix_ms": time.Now().UnixMilli(), "server_instance_id": l.instance})
	members, err := json.Marshal(body)
	if err == nil {
		_, err = l.file.Write(slices.Concat(head[:len(head)-1], []byte(","), members[1:], []byte("\n")))
	}
	if err != nil && !l.failing {
		l.logger.Error("the request log is losing events", "error", err)
	}
	l.failing = err != nil
}

// ServerStarted records what is being served.
func (l *Log) ServerStarted(model, artifact, url string, keyed bool, info engine.Info) {
	l.write("server_start", fields{
		"model": model, "artifact": artifact, "url": url, "api_key_required": keyed,
		"backend": info.Backend, "device": info.Device, "max_context": info.MaxContext, "max_concurrency": info.MaxConcurrency,
		"kv_dtype": info.KVType, "kv_capacity": info.KVCapacity, "spec": info.Drafter, "draft_tokens": info.DraftTokens, "vision": info.Vision,
	})
}

// Rejected leaves out the error's message, which may quote the request.
func (l *Log) Rejected(r server.Record) {
	l.write("request_rejected", fields{"request_id": r.ID, "route": r.Route, "status": r.Err.Status, "code": r.Err.Code})
}

// Started records the settings that a generation runs with.
func (l *Log) Started(r server.Record) {
	s := r.Sampling
	l.write("request_start", fields{
		"request_id": r.ID, "route": r.Route, "stream": r.Streamed, "thinking": r.Thinking,
		"prompt_tokens": r.Usage.PromptTokens, "max_tokens": r.MaxTokens,
		"sampling": fields{
			"temperature": s.Temperature, "top_k": s.TopK, "top_p": s.TopP, "min_p": s.MinP,
			"presence_penalty": s.PresencePenalty, "frequency_penalty": s.FrequencyPenalty, "seed": s.Seed,
		},
	})
}

// Done records how a generation ended.
func (l *Log) Done(r server.Record) {
	event := "request_done"
	if r.Err != nil {
		event = "request_error"
	}
	l.write(event, r.Summary())
}
