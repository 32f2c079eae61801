// Package server is the core of the HTTP server, free of any one protocol.
//
// A protocol's package, such as openai, reads its own JSON through [Fields],
// builds a [Request], starts it with [Exchange.Start] and writes each [Event] in its
// own shape. Package host joins these to a port and an engine.
//
// Nothing here logs a prompt or an output.
package server

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	defaultKeepAlive     = 5 * time.Second
	defaultClientTimeout = time.Minute
	// Clients choose the names of unknown fields, so only so many are remembered.
	maxNoticedFields = 256
)

// Config holds the settings of a [Server]. The zero value is usable.
type Config struct {
	MaxRequestBytes int64
	MaxHeldBytes    int64         // a request is refused while the others hold more
	KeepAlive       time.Duration // the silence after which a stream sends a comment
	ClientTimeout   time.Duration // how long a client may send nothing of its body, or take nothing of an answer
	Logger          *slog.Logger
	Observers       []Observer
}

// Server routes requests and knows whether a model is ready for them.
// It answers /health itself; protocols add their routes to its mux.
type Server struct {
	*http.ServeMux
	config   Config
	model    atomic.Pointer[Model]
	stopping atomic.Bool
	held     atomic.Int64 // the sum of all claims

	mu      sync.Mutex
	noticed map[string]bool
}

// New returns a server that is unavailable until [Server.SetModel] is called.
func New(config Config) *Server {
	config.MaxRequestBytes = cmp.Or(config.MaxRequestBytes, DefaultMaxRequestBytes)
	config.MaxHeldBytes = cmp.Or(config.MaxHeldBytes, defaultMaxHeldBytes)
	config.KeepAlive = cmp.Or(config.KeepAlive, defaultKeepAlive)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	config.ClientTimeout = cmp.Or(config.ClientTimeout, defaultClientTimeout)
	config.Observers = append([]Observer{logObserver{config.Logger}}, config.Observers...)
	s := &Server{ServeMux: http.NewServeMux(), config: config, noticed: map[string]bool{}}
	s.Get("/health", s.health)
	return s
}

// SetModel makes the server ready.
func (s *Server) SetModel(m *Model) { s.model.Store(m) }

// Drain makes the server refuse new requests.
// It returns the error with which to cancel requests that outstay the shutdown.
func (s *Server) Drain() error {
	s.stopping.Store(true)
	return errStopping
}

// Model returns the model, or an [Error] that says why there is none to serve.
func (s *Server) Model() (*Model, error) {
	m := s.model.Load()
	switch {
	case s.stopping.Load():
		return nil, errStopping
	case m == nil:
		return nil, errLoading
	}
	if err := m.engine.Err(); err != nil {
		return nil, unavailable(fmt.Sprintf("%v; restart the server", err))
	}
	return m, nil
}

func (s *Server) health(w http.ResponseWriter, _ *http.Request) {
	status, word := http.StatusOK, "ok"
	if _, err := s.Model(); err != nil {
		status, word = http.StatusServiceUnavailable, "unavailable"
	}
	WriteJSON(w, status, map[string]string{"status": word})
}

// noEffect logs, once for each name, that a request field was accepted but changes nothing.
func (s *Server) noEffect(field string) {
	field = fmt.Sprintf("%.64s", field)
	s.mu.Lock()
	first := !s.noticed[field] && len(s.noticed) < maxNoticedFields
	if first {
		s.noticed[field] = true
	}
	s.mu.Unlock()
	if first {
		s.config.Logger.Warn("a request field has no effect", "field", field)
	}
}
