package server

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"time"
)

// allowWriting gives the client that long to take what is written next.
func allowWriting(w http.ResponseWriter, timeout time.Duration) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(timeout))
}

// WriteJSON sends a whole response. A failure means that the client has gone,
// and then there is nobody to tell.
func WriteJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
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
