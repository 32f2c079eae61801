package engine

import (
	"sync"
	"time"
)

// Finish says why a generation ended.
type Finish string

// The ways in which a generation ends without an error.
const (
	FinishStop   Finish = "stop"   // a stop token
	FinishLength Finish = "length" // MaxTokens or the end of the context
)

// Token is one generated token.
type Token struct {
	ID int32
	// Time is when it was drawn.
	Time time.Time
	// Logprob and Top are filled in if the request asks. They are the model's own,
	// before penalties, temperature and constraints.
	Logprob float32
	Top     []Candidate
}

// Candidate is a token with the natural logarithm of its probability.
type Candidate struct {
	ID      int32
	Logprob float32
}

// Result sums up a generation.
type Result struct {
	Finish    Finish
	Generated int           // tokens delivered
	Queued    time.Duration // from submission to admission
	Prefill   time.Duration // from admission to the first token
	Decode    time.Duration // from the first token to the last

	Cached int // prompt tokens taken from a saved prefix
	// Speculation's rounds, the tokens drafted in them, and those accepted.
	Rounds, Drafted, Accepted int
}

// Generation is a request in progress.
type Generation struct {
	tokens         chan Token
	admitted, done chan struct{}
	result         Result
	err            error

	mu       sync.Mutex
	progress Progress
}

// Tokens delivers the output and is closed at its end. The channel has room for
// all of it, so a slow reader holds nobody up.
func (g *Generation) Tokens() <-chan Token { return g.tokens }

// Wait blocks until the generation has ended. The result is filled in as far as
// the generation came, also beside an error, such as that of a cancelled context.
func (g *Generation) Wait() (Result, error) {
	<-g.done
	return g.result, g.err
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
