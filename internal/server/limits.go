package server

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"ninferkit/internal/media"
)

// The limits that every protocol shares. docs/limits.md gives their reasons.
const (
	// DefaultMaxRequestBytes limits a request's body, unless [Config] sets another limit.
	DefaultMaxRequestBytes = 384 << 20
	// BodyTimeout is how long a client may take over a whole body, however steadily it sends.
	BodyTimeout = 5 * time.Minute
	// MaxTools limits the tools of a request.
	MaxTools = 2048

	// A parsed value takes about valueBytes where its text may take two, so the
	// limit on a body's size does not bound memory by itself.
	maxValues, valueBytes = 1 << 22, 64

	maxItems     = 100_000  // of one list of objects, and the messages of a conversation
	maxRawBytes  = 16 << 20 // of a request's raw prompts together
	maxToolName  = 128
	maxStopBytes = 4096
	maxLogprobs  = 20

	maxMediaFiles = 1024
	maxMediaBytes = 2 * media.MaxFetchBytes // of one prompt's files together
	mediaTimeout  = 5 * time.Minute         // likewise
	maxDownloads  = 4                       // at once, in all requests

	defaultMaxHeldBytes = 1 << 30
)

func tooLarge(format string, limit int64) error {
	return &Error{Status: http.StatusRequestEntityTooLarge, Code: "request_too_large", Message: fmt.Sprintf(format, limit)}
}

// A claim is one request's share of the bytes that all requests hold: their bodies,
// parsed values, texts and files. It grows as these arrive, so a client cannot take
// room by announcing a body, and it never waits, so claims cannot deadlock.
type claim struct {
	all         *atomic.Int64
	limit, held int64
}

// grow fails while the other requests hold more than the limit. Any one request
// therefore fits, and the total stays below the limit plus the largest request.
func (c *claim) grow(bytes int) error {
	c.held += int64(bytes)
	if others := c.all.Add(int64(bytes)) - c.held; others > c.limit {
		c.release() // at once, or requests that grow together would all be refused
		return &Error{
			Status: http.StatusTooManyRequests, Code: CodeOverloaded,
			Message: fmt.Sprintf("other requests hold more than %d MiB of the server's memory; try again later", c.limit>>20),
		}
	}
	return nil
}

func (c *claim) release() {
	c.all.Add(-c.held)
	c.held = 0
}
