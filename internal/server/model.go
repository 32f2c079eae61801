package server

import (
	"cmp"
	"context"
	"time"

	"ninferkit/internal/chat"
	"ninferkit/runtime/engine"
)

// DefaultMaxTokens limits an output when neither the request nor [Defaults] does.
const DefaultMaxTokens = 8192

// Engine is what the server needs of [engine.Engine].
type Engine interface {
	Generate(ctx context.Context, request engine.Request) (Generation, error)
	Err() error
}

// Generation is what the server needs of [engine.Generation].
type Generation interface {
	Tokens() <-chan engine.Token
	Wait() (engine.Result, error)
}

// Request asks for the next turn of a conversation, in no protocol's words.
type Request struct {
	Chat      chat.Request
	MaxTokens *int     // nil leaves it to the server
	Stop      []string // the output ends before the first of these
	Sampling  Sampling
}

// Defaults apply where a request is silent.
type Defaults struct {
	MaxTokens int
	Chat      chat.Defaults
	Sampling  Sampling
	Greedy    bool // temperature 0, even where a request is not silent
}

// Model answers requests. It is safe for concurrent use.
type Model struct {
	ID         string // the public name
	MaxContext int
	Created    time.Time

	engine   Engine
	codec    *chat.Codec
	defaults Defaults
}

// NewModel joins an engine and the codec of its artifact.
func NewModel(id string, maxContext int, e Engine, codec *chat.Codec, defaults Defaults) *Model {
	defaults.MaxTokens = cmp.Or(defaults.MaxTokens, DefaultMaxTokens)
	return &Model{ID: id, MaxContext: maxContext, Created: time.Now(), engine: e, codec: codec, defaults: defaults}
}

// Start checks a request and queues it. Whatever is wrong with the request
// itself is reported here, while a protocol can still answer with an HTTP error.
// The caller must close the stream.
func (m *Model) Start(ctx context.Context, request Request) (*Stream, error) {
	if err := request.Sampling.Check(); err != nil {
		return nil, err
	}
	request.Chat.Defaults = m.defaults.Chat
	prompt, err := m.codec.Encode(request.Chat)
	if err != nil {
		return nil, err
	}
	s := &Stream{
		decoder:   m.codec.NewDecoder(prompt, request.Stop),
		usage:     Usage{PromptTokens: len(prompt.Tokens)},
		submitted: time.Now(),
	}
	s.ctx, s.cancel = context.WithCancel(ctx)
	s.generation, err = m.engine.Generate(s.ctx, engine.Request{
		Prompt:     prompt.Tokens,
		MaxTokens:  firstOr(m.defaults.MaxTokens, request.MaxTokens),
		StopTokens: m.codec.StopTokens(),
		Sampling:   m.defaults.sampling(request.Sampling, prompt.Thinking),
	})
	if err != nil {
		s.cancel()
		return nil, err
	}
	return s, nil
}
