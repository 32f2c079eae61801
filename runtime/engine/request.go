package engine

import (
	"errors"
	"fmt"
	"math"
)

// Errors of a request. They come wrapped, with the figures that matter.
var (
	ErrInvalidRequest = errors.New("invalid request")
	ErrContextLength  = errors.New("the prompt does not fit the context")
	ErrOverloaded     = errors.New("too many requests are waiting")
	ErrQueueTimeout   = errors.New("the request waited too long for its turn")
	ErrNonFinite      = errors.New("the model produced a logit that is not finite")
	ErrUnavailable    = errors.New("the engine has stopped")
)

// Request asks for a continuation of a prompt.
type Request struct {
	Prompt []int32
	// MaxTokens limits the output and is cut to what the context leaves. With 0
	// the prompt is read and nothing is generated.
	MaxTokens int
	// StopTokens end the output. The one that does is delivered and counted.
	StopTokens []int32
	Sampling   Sampling

	// Media are the pictures in the prompt, in order. Their patches must stay
	// unchanged until the generation has ended.
	Media []Media
	// Constraint, if not nil, limits the tokens that may be generated.
	Constraint Constraint
	// Logprobs asks for each token's Logprob, and TopLogprobs for that and up to 256
	// of the likeliest tokens in its place.
	Logprobs    bool
	TopLogprobs int
	// SavePoints are lengths of the prompt that later prompts are likely to share,
	// such as the end of a system turn. They are hints for prefix reuse.
	SavePoints []int
}

// Media is an image, or a pair of video frames, cut into the vision tower's patches.
type Media struct {
	// At is the index in the prompt of its first placeholder token. There is one
	// for each square of patches that the tower merges.
	At int
	// Rows and Columns count its patches.
	Rows, Columns int
	// Patches holds them square by square, each as [channel][frame][y][x].
	Patches []float32
}

// A Constraint limits a generation token by token. The engine calls it from one
// goroutine, between steps, so other requests wait for it. If it panics or allows
// no token, its request fails.
type Constraint interface {
	// Mask says which tokens may come after those accepted so far and then the
	// drafts. It sets bit id%32 of allowed[id/32] for each, clears the other bits
	// and returns true, or returns false if any token may. Each draft was allowed in
	// its place. Mask does not advance the constraint.
	Mask(drafts []int32, allowed []uint32) bool
	// Accept advances the constraint by a generated token.
	Accept(token int32)
}

// Sampling describes how tokens are chosen. The zero value is greedy.
type Sampling struct {
	Temperature float32 // 0 takes the likeliest token
	TopK        int     // keep this many of the likeliest tokens; 0 keeps all
	TopP        float32 // of those, keep the fewest that hold this share; 0 keeps all
	MinP        float32 // drop tokens less likely than this share of the likeliest

	// The penalties are subtracted from the logit of a token that the request has
	// generated: the first once, the second for each time.
	PresencePenalty, FrequencyPenalty float32

	// Seed fixes the random draws, whatever other requests are running.
	Seed uint64
}

const maxTopLogprobs = 256

func (r Request) check() error {
	s := r.Sampling
	for _, field := range []struct {
		name            string
		value, low, top float64
	}{
		{"MaxTokens", float64(r.MaxTokens), 0, math.MaxFloat64},
		{"TopLogprobs", float64(r.TopLogprobs), 0, maxTopLogprobs},
		{"Temperature", float64(s.Temperature), 0, math.MaxFloat32},
		{"TopK", float64(s.TopK), 0, math.MaxFloat64},
		{"TopP", float64(s.TopP), 0, 1},
		{"MinP", float64(s.MinP), 0, 1},
		{"PresencePenalty", float64(s.PresencePenalty), -math.MaxFloat32, math.MaxFloat32},
		{"FrequencyPenalty", float64(s.FrequencyPenalty), -math.MaxFloat32, math.MaxFloat32},
	} {
		if inRange := field.value >= field.low && field.value <= field.top; !inRange {
			return fmt.Errorf("%w: %s may not be %v", ErrInvalidRequest, field.name, field.value)
		}
	}
	return nil
}

func checkTokens(tokens []int32, maxContext, ids int) error {
	if len(tokens) == 0 {
		return fmt.Errorf("%w: the prompt is empty", ErrInvalidRequest)
	}
	if len(tokens) > maxContext {
		return fmt.Errorf("%w: it has %d tokens and the limit is %d", ErrContextLength, len(tokens), maxContext)
	}
	for i, id := range tokens {
		if id < 0 || int(id) >= ids {
			return fmt.Errorf("%w: token %d is %d, outside 0..%d", ErrInvalidRequest, i, id, ids-1)
		}
	}
	return nil
}
