// Package servertest gives tests of the server a scripted engine and real artifacts.
package servertest

import (
	"context"
	"os"
	"sync"
	"testing"
	"time"

	"ninferkit/internal/chat"
	"ninferkit/internal/fixture"
	"ninferkit/internal/server"
	"ninferkit/runtime/engine"
)

// What a scripted model claims, whatever the clock says.
const (
	ModelID    = "org/tiny"
	MaxContext = 4096
	Prefill    = 50 * time.Millisecond
	TokenTime  = 10 * time.Millisecond
)

// Engine answers every request with Reply and a stop token. Set its fields
// before calling [Engine.Model].
type Engine struct {
	Reply string
	// Hold, if not nil, keeps the stop token back until it is closed.
	Hold   chan struct{}
	Refuse error // returned by Generate
	Fail   error // ends a generation in place of the stop token
	Broken error // returned by Err

	// Started and Cancelled get a value for each generation of which that is true.
	Started, Cancelled chan struct{}
	Codec              *chat.Codec

	mu   sync.Mutex
	last engine.Request
}

// Model returns a model of e with the tiny checkpoint's tokenizer and template.
func (e *Engine) Model(t testing.TB, defaults server.Defaults) *server.Model {
	t.Helper()
	codec, err := chat.Load(func(name string) ([]byte, error) {
		return os.ReadFile(fixture.Path(t, "models", "tiny-dense", name))
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	const room = 1024
	e.Codec, e.Started, e.Cancelled = codec, make(chan struct{}, room), make(chan struct{}, room)
	return server.NewModel(ModelID, MaxContext, e, codec, defaults)
}

// LastRequest returns what Generate was last given.
func (e *Engine) LastRequest() engine.Request {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.last
}

// Err returns e.Broken.
func (e *Engine) Err() error { return e.Broken }

// Generate plays the script.
func (e *Engine) Generate(ctx context.Context, request engine.Request) (server.Generation, error) {
	if e.Refuse != nil {
		return nil, e.Refuse
	}
	e.mu.Lock()
	e.last = request
	e.mu.Unlock()
	e.Started <- struct{}{}
	reply := e.Codec.Tokenizer().Encode(e.Reply)
	g := &generation{tokens: make(chan engine.Token, len(reply)+1), done: make(chan struct{})}
	go func() {
		defer close(g.done)
		defer close(g.tokens)
		g.finish, g.err = e.play(ctx, g.tokens, reply, request)
	}()
	return g, nil
}

func (e *Engine) play(ctx context.Context, tokens chan<- engine.Token, reply []int32, request engine.Request) (engine.Finish, error) {
	now := time.Now()
	for _, id := range reply[:min(len(reply), request.MaxTokens)] {
		tokens <- engine.Token{ID: id, Time: now}
		now = now.Add(TokenTime)
	}
	if request.MaxTokens <= len(reply) {
		return engine.FinishLength, nil
	}
	if e.Hold != nil {
		select {
		case <-e.Hold:
		case <-ctx.Done():
			e.Cancelled <- struct{}{}
			return "", ctx.Err()
		}
	}
	if e.Fail != nil {
		return "", e.Fail
	}
	tokens <- engine.Token{ID: request.StopTokens[0], Time: now}
	return engine.FinishStop, nil
}

type generation struct {
	tokens chan engine.Token
	done   chan struct{}
	finish engine.Finish
	err    error
}

func (g *generation) Tokens() <-chan engine.Token { return g.tokens }

func (g *generation) Wait() (engine.Result, error) {
	<-g.done
	return engine.Result{Finish: g.finish, Prefill: Prefill}, g.err
}
