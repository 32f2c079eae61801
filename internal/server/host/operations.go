package host

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"ninferkit/internal/server"
	"ninferkit/internal/server/access"
	"ninferkit/internal/server/eventlog"
	"ninferkit/internal/server/monitor"
)

// Operations says who may call the server and what it reports. The zero value
// asks for no key and writes no file.
type Operations struct {
	APIKey        string
	CORS          bool
	RequestLog    string        // a file to append to
	StatsInterval time.Duration // between throughput lines; 0 for none
}

// watchers are what observes a host.
type watchers struct {
	monitor *monitor.Monitor
	events  *eventlog.Log // nil without a file

	stopReports context.CancelFunc
	reports     sync.WaitGroup
}

// newWatchers also adds them to the config's observers.
func newWatchers(config *Config, log *slog.Logger) (w *watchers, err error) {
	w = &watchers{monitor: monitor.New(), stopReports: func() {}}
	if path := config.Operations.RequestLog; path != "" {
		if isFileOf(config.Artifact, path) {
			return nil, fmt.Errorf("--request-log-jsonl %s is a file of the artifact; choose another", path)
		}
		if w.events, err = eventlog.Open(path, log); err != nil {
			return nil, fmt.Errorf("--request-log-jsonl: %w", err)
		}
	}
	config.Server.Observers = append(slices.Clip(config.Server.Observers), w.monitor, w.events)
	return w, nil
}

// isFileOf reports whether path leads to the artifact's entry file or to one of its parts.
func isFileOf(artifact, path string) bool {
	target, err := os.Stat(path)
	if err != nil {
		return false
	}
	files := []string{artifact}
	neighbours, _ := os.ReadDir(filepath.Dir(artifact)) // loading reports a folder that cannot be read
	for _, entry := range neighbours {
		if strings.HasPrefix(entry.Name(), filepath.Base(artifact)+".part-") {
			files = append(files, filepath.Join(filepath.Dir(artifact), entry.Name()))
		}
	}
	return slices.ContainsFunc(files, func(file string) bool {
		info, err := os.Stat(file)
		return err == nil && os.SameFile(info, target)
	})
}

func (w *watchers) close() error {
	w.stopReports()
	w.reports.Wait()
	return w.events.Close()
}

// guard puts the key and CORS in front of the routes.
func (o Operations) guard(core *server.Server) http.Handler {
	var handler http.Handler = core
	if o.APIKey != "" {
		handler = access.RequireKey(core, o.APIKey, "/health", monitor.PagePath)
	}
	if o.CORS {
		handler = access.AllowAnyOrigin(handler)
	}
	return handler
}

// watch begins to report on the loaded engine.
func (h *Host) watch(modelID string) error {
	artifact, err := monitor.ReadArtifact(h.config.Artifact)
	if err != nil {
		return err
	}
	w, settings, info := h.watchers, h.config.Operations, h.engine.Info()
	w.monitor.Watch(monitor.Source{Model: modelID, Info: info, Artifact: artifact, Stats: h.engine.Stats})
	w.events.ServerStarted(modelID, h.config.Artifact, h.URL(), settings.APIKey != "", info)
	if settings.StatsInterval > 0 {
		var ctx context.Context
		ctx, w.stopReports = context.WithCancel(context.Background())
		w.reports.Go(func() { eventlog.ReportThroughput(ctx, settings.StatsInterval, h.engine.Stats, h.log, w.events) })
	}
	return nil
}
