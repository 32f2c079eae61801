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
	// The tokens that speculation drafted, and those accepted.
	Drafted, Accepted int64
	// NonFiniteDrafts came from a NaN or an infinity in the drafter, which costs only speed.
	NonFiniteDrafts int64
}

// Stats returns at once, also while the device works.
func (e *Engine) Stats() Stats {
	stats := e.scheduler.snapshot()
	stats.NonFiniteDrafts = e.model.NonFiniteDrafts()
	return stats
}
