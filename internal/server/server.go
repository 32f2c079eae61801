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
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// DefaultMaxRequestBytes is the limit on a request's body, unless [Config] sets one.
const DefaultMaxRequestBytes = 384 << 20

const (
	defaultKeepAlive     = 5 * time.Second
	defaultClientTimeout = time.Minute
	// Clients choose the names of unknown fields, so only so many are remembered.
	maxNoticedFields = 256
)

// Config holds the settings of a [Server]. The zero value is usable.
type Config struct {
	MaxRequestBytes int64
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

	mu      sync.Mutex
	noticed map[string]bool
}

// New returns a server that is unavailable until [Server.SetModel] is called.
func New(config Config) *Server {
	config.MaxRequestBytes = cmp.Or(config.MaxRequestBytes, DefaultMaxRequestBytes)
	config.KeepAlive = cmp.Or(config.KeepAlive, defaultKeepAlive)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	config.ClientTimeout = cmp.Or(config.ClientTimeout, defaultClientTimeout)
	config.Observers = append([]Observer{logObserver{config.Logger}}, config.Observers...)
	s := &Server{ServeMux: http.NewServeMux(), config: config, noticed: map[string]bool{}}
	s.HandleFunc("GET /health", s.health)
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

// NoEffect logs, once for each name, that a request field was accepted but changes nothing.
func (s *Server) NoEffect(field string) {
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

// WriteJSON sends a whole response. A failure means that the client has gone,
// and then there is nobody to tell.
func WriteJSON(w http.ResponseWriter, status int, body any) {
	writeJSON(w, status, body, defaultClientTimeout)
}

func writeJSON(w http.ResponseWriter, status int, body any, timeout time.Duration) {
	w.Header().Set("Content-Type", "application/json")
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(timeout))
	w.WriteHeader(status)
	_ = encodeJSON(w, body)
}

// encodeJSON writes v on one line, with a final newline.
func encodeJSON(w io.Writer, v any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// Nullable is a string that is written as null when it is empty.
type Nullable string

// MarshalJSON implements [json.Marshaler].
func (n Nullable) MarshalJSON() ([]byte, error) {
	if n == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(n))
}

// NewID returns prefix followed by an even number of random hexadecimal digits.
func NewID(prefix string, digits int) string {
	random := make([]byte, digits/2)
	_, _ = rand.Read(random) // documented never to fail
	return prefix + hex.EncodeToString(random)
}
