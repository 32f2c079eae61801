package server

import (
	"cmp"
	"context"
	"fmt"
	"strings"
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
	maxText  int64 // no prompt with more bytes of text fits the context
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
		maxText: int64(maxContext) * int64(longestToken) * normalization,
	}
}

// checkLength refuses a hopelessly long conversation before seconds are spent
// on tokenizing it. A template may drop the assistant's text, so that is not counted.
func (m *Model) checkLength(messages []chat.Message) error {
	var size int64
	for _, message := range messages {
		if message.Role != chat.Assistant {
			size += int64(len(strings.TrimSpace(message.Content)))
		}
	}
	if size > m.maxText {
		return fmt.Errorf("%w: it has %d bytes of text and the limit is %d tokens", engine.ErrContextLength, size, m.MaxContext)
	}
	return nil
}

// Start checks a request and queues it. Whatever is wrong with the request
// itself is reported here, while a protocol can still answer with an HTTP error.
func (x *Exchange) Start(m *Model, request Request) (*Stream, error) {
	if err := cmp.Or(request.Sampling.Check(), m.checkLength(request.Chat.Messages)); err != nil {
		return nil, err
	}
	request.Chat.Defaults = m.defaults.Chat
	prompt, err := m.codec.Encode(request.Chat)
	if err != nil {
		return nil, err
	}
	s := &Stream{
		exchange:  x,
		decoder:   m.codec.NewDecoder(prompt, request.Stop),
		usage:     Usage{PromptTokens: len(prompt.Tokens)},
		submitted: time.Now(),
	}
	s.ctx, s.cancel = context.WithCancel(x.Request.Context())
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
	x.started(s)
	return s, nil
}
