package server

import (
	"bytes"
	"net/http"
	"sync"
	"time"
)

// SSE writes server-sent events, and a comment whenever it has been silent for
// so long that a proxy might hang up.
type SSE struct {
	w       http.ResponseWriter
	silence time.Duration

	mu        sync.Mutex
	keepAlive *time.Timer
	closed    bool
}

// StartSSE begins a 200 response. The handler must call [SSE.Close] before it returns.
func (s *Server) StartSSE(w http.ResponseWriter) *SSE {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("X-Accel-Buffering", "no")
	sse := &SSE{w: w, silence: s.config.KeepAlive}
	sse.mu.Lock()
	defer sse.mu.Unlock()
	sse.keepAlive = time.AfterFunc(sse.silence, func() { sse.write([]byte(": keep-alive\n\n")) })
	return sse
}

// JSON sends an event whose data is v.
func (e *SSE) JSON(v any) {
	frame := bytes.NewBufferString("data: ")
	if err := encodeJSON(frame, v); err != nil {
		panic(err) // the protocols send only their own plain types
	}
	e.write(append(frame.Bytes(), '\n'))
}

// Text sends an event whose data is one line of text.
func (e *SSE) Text(line string) { e.write([]byte("data: " + line + "\n\n")) }

// Close ends the keep-alives.
func (e *SSE) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	e.keepAlive.Stop()
}

// write reports no error: net/http cancels the request's context when a write
// fails, and that ends the generation.
func (e *SSE) write(frame []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return
	}
	control := http.NewResponseController(e.w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
	_, _ = e.w.Write(frame)
	_ = control.Flush()
	e.keepAlive.Reset(e.silence)
}
