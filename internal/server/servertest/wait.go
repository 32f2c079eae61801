package servertest

import (
	"bytes"
	"sync"
	"testing"
	"time"
)

// Patience is how long a test waits for something that must happen. It only
// turns a hang into a failure.
const Patience = time.Minute

// Await receives from a channel, and fails the test if nothing comes.
func Await[T any](t testing.TB, from <-chan T, what string) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

// Log is a buffer that a server may write while a test reads it.
type Log struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buffer.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buffer.String()
}
