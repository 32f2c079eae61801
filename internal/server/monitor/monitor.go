// Package monitor shows what a server is doing: to people at /monitor, as JSON
// at /monitor/stats, and to Prometheus at /metrics.
//
// A [Monitor] hears of requests as a [server.Observer], and reads the engine's
// totals when it is asked. It holds no text of any request.
package monitor

import (
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ninferkit/internal/server"
	"ninferkit/runtime/engine"
)

// PagePath is that of the page, which holds no data and so needs no key.
const PagePath = "/monitor"

const keptRequests = 32

// Source is a loaded model.
type Source struct {
	Model    string
	Info     engine.Info
	Artifact Artifact
	Stats    func() engine.Stats
}

// Monitor is safe for concurrent use.
type Monitor struct {
	source  atomic.Pointer[Source] // nil while the model loads
	began   time.Time
	metrics *metrics

	mu                 sync.Mutex
	finished, rejected int64
	recent             []request // newest first
}

type request struct {
	Sequence int64 `json:"sequence"`
	server.Summary
}

// New returns a monitor that says "loading" until [Monitor.Watch] is called.
func New() *Monitor {
	m := &Monitor{began: time.Now()}
	m.metrics = newMetrics(m.engineStats)
	return m
}

// Watch tells the monitor that the model is loaded.
func (m *Monitor) Watch(source Source) { m.source.Store(&source) }

// Register adds the monitor's routes.
func (m *Monitor) Register(core *server.Server) {
	core.Get(PagePath, newPage())
	core.Get("/metrics", m.metrics.handler.ServeHTTP)
	core.Get("/monitor/stats", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		source := m.source.Load()
		if source == nil {
			server.WriteJSON(w, http.StatusServiceUnavailable, object{"status": "loading"})
			return
		}
		_, err := core.Model()
		server.WriteJSON(w, http.StatusOK, m.report(source, err == nil))
	})
}

// Started does nothing, since the engine counts what is running.
func (*Monitor) Started(server.Record) {}

// Rejected counts a refusal.
func (m *Monitor) Rejected(r server.Record) {
	m.metrics.countError(r.Err.Status)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rejected++
}

// Done counts a generation and puts it among the recent ones.
func (m *Monitor) Done(r server.Record) {
	summary := r.Summary()
	m.metrics.countGeneration(summary)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.finished++
	m.recent = slices.Insert(m.recent[:min(len(m.recent), keptRequests-1)], 0, request{m.finished, summary})
}

func (m *Monitor) engineStats() engine.Stats {
	if source := m.source.Load(); source != nil {
		return source.Stats()
	}
	return engine.Stats{}
}

type object = map[string]any

func (m *Monitor) report(source *Source, healthy bool) object {
	s, info, status := source.Stats(), source.Info, "ok"
	if !healthy {
		status = "unavailable"
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return object{
		"status": status, "uptime_seconds": time.Since(m.began).Seconds(),
		"model": source.Model, "max_context": info.MaxContext, "lanes": info.MaxConcurrency,
		"drafter": info.Drafter, "draft_window": info.DraftTokens,
		"backend": info.Backend, "device": info.Device, "memory_bytes": info.MemoryBytes, "artifact": source.Artifact,
		"kv": object{
			"dtype": info.KVType, "capacity_tokens": info.KVCapacity, "pages": s.KVPages,
			"occupied_pages": s.KVPagesUsed + s.KVPagesSaved, "saved_pages": s.KVPagesSaved, "saved_prefixes": s.SavedPrefixes,
		},
		"scheduler": object{"in_flight": s.Running + s.Waiting, "running": s.Running, "waiting": s.Waiting},
		"totals": object{
			"requests": m.finished, "rejected": m.rejected,
			"prefill_tokens": s.PromptTokens, "prefill_seconds": s.PrefillTime.Seconds(),
			"decode_tokens": s.GeneratedTokens, "decode_seconds": s.DecodeTime.Seconds(),
			"prompt_tokens": s.PromptTokens + s.CachedTokens, "cached_prompt_tokens": s.CachedTokens,
			"drafted": s.Drafted, "accepted": s.Accepted,
		},
		"recent": append([]request{}, m.recent...),
	}
}
