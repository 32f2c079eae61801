package server

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"ninferkit/internal/chat"
	"ninferkit/internal/grammar"
	"ninferkit/internal/media"
	"ninferkit/runtime/engine"
)

// DefaultMaxTokens limits an output when neither the request nor [Defaults] does.
const DefaultMaxTokens = 8192

// Engine is what the server needs of [engine.Engine].
type Engine interface {
	Generate(ctx context.Context, request engine.Request) (Generation, error)
	Score(ctx context.Context, tokens []int32, first int, visit func(index int, logits []float32) error) error
	Err() error
}

// Generation is what the server needs of [engine.Generation].
type Generation interface {
	Admitted() <-chan struct{}
	Progress() engine.Progress
	Tokens() <-chan engine.Token
	Wait() (engine.Result, error)
}

// Defaults apply where a request is silent.
type Defaults struct {
	MaxTokens      int
	ThinkingBudget *int // nil lets the model think up to the output limit
	Chat           chat.Defaults
	Sampling       Sampling
	Greedy         bool // temperature 0, even where a request is not silent
	MoE            bool // take the presets of a mixture of experts
}

// Model answers requests. It is safe for concurrent use.
type Model struct {
	ID         string // the public name
	MaxContext int
	Created    time.Time
	// Media is nil if the model reads text only. It is set before the model serves.
	Media   *media.Processor
	Fetcher media.Fetcher

	engine    Engine
	codec     *chat.Codec
	grammars  *grammar.Compiler
	downloads *semaphore.Weighted
	defaults  Defaults
	maxText   int64 // no prompt with more bytes of text fits the context
}

// NewModel joins an engine and the codec of its artifact.
func NewModel(id string, maxContext int, e Engine, codec *chat.Codec, defaults Defaults) *Model {
	defaults.MaxTokens = cmp.Or(defaults.MaxTokens, DefaultMaxTokens)
	longestToken, tokens := 0, codec.Tokenizer()
	for id := range int32(tokens.Count()) {
		longestToken = max(longestToken, len(tokens.Bytes(id)))
	}
	const normalization = 4 // NFC shrinks text by less than this factor
	return &Model{
		ID: id, MaxContext: maxContext, Created: time.Now(), engine: e, codec: codec, defaults: defaults,
		grammars: grammar.NewCompiler(tokens, codec.StopTokens()), downloads: semaphore.NewWeighted(maxDownloads),
		maxText: int64(maxContext) * int64(longestToken) * normalization,
	}
}

// checkLength refuses a hopelessly long text before seconds are spent on tokenizing it.
func (m *Model) checkLength(size int) error {
	if int64(size) > m.maxText {
		return fmt.Errorf("%w: it has %d bytes of text and the limit is %d tokens", engine.ErrContextLength, size, m.MaxContext)
	}
	return nil
}

// engineRequest settles what a request leaves to the server.
func (m *Model) engineRequest(prompt []int32, settings Settings, base preset) engine.Request {
	return engine.Request{
		Prompt:      prompt,
		MaxTokens:   firstOr(m.defaults.MaxTokens, settings.MaxTokens),
		StopTokens:  m.codec.StopTokens(),
		Sampling:    m.defaults.sampling(settings.Sampling, base),
		Logprobs:    settings.Logprobs != nil,
		TopLogprobs: firstOr(0, settings.Logprobs),
	}
}
