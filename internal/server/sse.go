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
	timeout time.Duration

	mu        sync.Mutex
	keepAlive *time.Timer
	closed    bool
}

// StartSSE begins a 200 response.
func (x *Exchange) StartSSE() *SSE {
	w, config := x.w, x.server.config
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("X-Accel-Buffering", "no")
	sse := &SSE{w: w, silence: config.KeepAlive, timeout: config.ClientTimeout}
	x.sse = sse
	allowWriting(w, sse.timeout)
	_ = http.NewResponseController(w).Flush()
	sse.mu.Lock()
	defer sse.mu.Unlock()
	sse.keepAlive = time.AfterFunc(sse.silence, func() { sse.write([]byte(": keep-alive\n\n")) })
	return sse
}

// JSON sends an event whose data is v.
func (e *SSE) JSON(v any) { e.send("data: ", v) }

// Event sends a named event whose data is v.
func (e *SSE) Event(name string, v any) { e.send("event: "+name+"\ndata: ", v) }

func (e *SSE) send(head string, v any) {
	frame := bytes.NewBufferString(head)
	if err := encodeJSON(frame, v); err != nil {
		panic(err) // the protocols send only their own plain types
	}
	e.write(append(frame.Bytes(), '\n'))
}

// Text sends an event whose data is one line of text.
func (e *SSE) Text(line string) { e.write([]byte("data: " + line + "\n\n")) }

func (e *SSE) close() {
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
	allowWriting(e.w, e.timeout)
	_, _ = e.w.Write(frame)
	_ = http.NewResponseController(e.w).Flush()
	e.keepAlive.Reset(e.silence)
}
