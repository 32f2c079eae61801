package engine

import "time"

// Stats is a snapshot of an engine's load, and its totals since Open.
type Stats struct {
	Waiting, Running int // requests

	// The KV pool is made of KVPages pages of 64 tokens. Running requests hold
	// KVPagesUsed of them, and saved prefixes alone hold KVPagesSaved, which are
	// given up on demand.
	KVPages, KVPagesUsed, KVPagesSaved int
	SavedPrefixes                      int

	PromptTokens    int64 // read by the model
	CachedTokens    int64 // taken from saved prefixes instead
	GeneratedTokens int64
	// The time spent in prefill steps and in decoding steps.
	PrefillTime, DecodeTime time.Duration
	// Speculation's rounds, the tokens drafted in them, and those accepted.
	Rounds, Drafted, Accepted int64
	// NonFiniteDrafts came from a NaN or an infinity in the drafter, which costs only speed.
	NonFiniteDrafts int64
}

// Stats returns at once, also while the device works.
func (e *Engine) Stats() Stats {
	stats := e.scheduler.snapshot()
	stats.NonFiniteDrafts = e.model.NonFiniteDrafts()
	return stats
}

// Progress says how far a request has come with its prompt.
type Progress struct {
	Admitted time.Time // zero while the request waits for its turn
	// Cached counts the tokens taken from a saved prefix. It is set at admission,
	// or if other prompts are still being read, when they are done.
	Cached int
	// Processed counts the tokens behind it, the cached ones included.
	Processed int
}

// Admitted is closed when the request leaves the queue to run. It stays open if
// the request ends before that.
func (g *Generation) Admitted() <-chan struct{} { return g.admitted }

// Progress may be polled from any goroutine.
func (g *Generation) Progress() Progress {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.progress
}

func (g *Generation) setProgress(p Progress) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.progress = p
}
