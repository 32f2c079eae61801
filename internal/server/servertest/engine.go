// Package servertest gives tests of the server a scripted engine and real artifacts.
package servertest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"math"
	"net"
	"net/netip"
	"os"
	"sync"
	"testing"
	"time"

	chattemplates "ninferkit/chat_templates"
	"ninferkit/internal/chat"
	"ninferkit/internal/fixture"
	"ninferkit/internal/media"
	"ninferkit/internal/server"
	"ninferkit/runtime/engine"
)

// What a scripted model claims, whatever the clock says.
const (
	ModelID    = "org/tiny"
	MaxContext = 4096
	Prefill    = 50 * time.Millisecond
	Logprob    = -0.5 // of each token of a reply
	tokenTime  = 10 * time.Millisecond
)

// Engine answers every request with Reply and a stop token. Set its fields
// before calling [Engine.Model].
type Engine struct {
	Reply    string
	Vision   bool   // the model takes images and videos
	Template string // a built-in one; qwen3_6 if empty
	// Cached, Drafted and Accepted are what each generation reports.
	Cached, Drafted, Accepted int
	Queued                    bool // keeps each generation from being admitted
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

var errOffline = fmt.Errorf("%w: a scripted model downloads nothing", media.ErrInvalid)

// Model returns a model of e with the tiny checkpoint's tokenizer. No URL makes it use the network.
func (e *Engine) Model(t testing.TB, defaults server.Defaults) *server.Model {
	t.Helper()
	resource := func(name string) ([]byte, error) { return os.ReadFile(fixture.Path(t, "models", "tiny-dense", name)) }
	template, err := chattemplates.Builtin(cmp.Or(e.Template, "qwen3_6"))
	if err != nil {
		t.Fatal(err)
	}
	codec, err := chat.Load(resource, template)
	if err != nil {
		t.Fatal(err)
	}
	const room = 1024
	e.Codec, e.Started, e.Cancelled = codec, make(chan struct{}, room), make(chan struct{}, room)
	model := server.NewModel(ModelID, MaxContext, e, codec, defaults)
	model.Fetcher.Resolve = func(context.Context, string, string) ([]netip.Addr, error) { return nil, errOffline }
	model.Fetcher.Dial = func(context.Context, string, string) (net.Conn, error) { return nil, errOffline }
	if e.Vision {
		if model.Media, err = media.Load(resource, codec.Tokenizer(), media.Limits{}); err != nil {
			t.Fatal(err)
		}
	}
	return model
}

// Picture returns a PNG file of 64 by 64 pixels, in base64.
func Picture(t testing.TB) string {
	t.Helper()
	var file bytes.Buffer
	if err := png.Encode(&file, image.NewGray(image.Rect(0, 0, 64, 64))); err != nil {
		t.Fatal(err)
	}
	return base64.StdEncoding.EncodeToString(file.Bytes())
}

// LastRequest returns what Generate was last given.
func (e *Engine) LastRequest() engine.Request {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.last
}

// LastPrompt returns the text of the last request's prompt.
func (e *Engine) LastPrompt() string { return e.Codec.Tokenizer().Decode(e.LastRequest().Prompt) }

// Allows reports whether the last request's constraint lets a text be the whole reply.
func (e *Engine) Allows(reply string) bool {
	request, vocabulary := e.LastRequest(), e.Codec.Tokenizer()
	tokens, allowed := append(vocabulary.Encode(reply), request.StopTokens[0]), make([]uint32, (vocabulary.Count()+31)/32)
	for i, id := range tokens {
		if request.Constraint != nil && request.Constraint.Mask(tokens[:i], allowed) && allowed[id/32]>>(id%32)&1 == 0 {
			return false
		}
	}
	return true
}

// Call returns the markup of a call with one parameter.
func Call(name, key, value string) string {
	return "<tool_call>\n<function=" + name + ">\n<parameter=" + key + ">\n" + value + "\n</parameter>\n</function>\n</tool_call>"
}

// Err returns e.Broken.
func (e *Engine) Err() error { return e.Broken }

// Score predicts that each token repeats with a probability of one half, and that
// all the others are equally likely.
func (e *Engine) Score(_ context.Context, tokens []int32, first int, visit func(int, []float32) error) error {
	for i := first; i < len(tokens); i++ {
		logits := make([]float32, e.Codec.Tokenizer().Count())
		logits[tokens[i]] = float32(math.Log(float64(len(logits) - 1)))
		if err := visit(i, logits); err != nil {
			return err
		}
	}
	return nil
}

// Generate plays the script.
func (e *Engine) Generate(ctx context.Context, request engine.Request) (server.Generation, error) {
	if e.Refuse != nil {
		return nil, e.Refuse
	}
	e.mu.Lock()
	e.last = request
	e.mu.Unlock()
	select {
	case e.Started <- struct{}{}:
	default: // nobody is counting
	}
	reply := e.Codec.Tokenizer().Encode(e.Reply)
	g := &generation{tokens: make(chan engine.Token, len(reply)+1), done: make(chan struct{})}
	g.result = engine.Result{Prefill: Prefill, Cached: e.Cached, Drafted: e.Drafted, Accepted: e.Accepted}
	if !e.Queued {
		g.progress = engine.Progress{Admitted: time.Now(), Cached: e.Cached, Processed: len(request.Prompt)}
	}
	go func() {
		defer close(g.done)
		defer close(g.tokens)
		g.result.Finish, g.err = e.play(ctx, g.tokens, reply, request)
	}()
	return g, nil
}

func (e *Engine) play(ctx context.Context, tokens chan<- engine.Token, reply []int32, request engine.Request) (engine.Finish, error) {
	now := time.Now()
	for _, id := range reply[:min(len(reply), request.MaxTokens)] {
		top := []engine.Candidate{{ID: id, Logprob: Logprob}, {ID: request.StopTokens[0], Logprob: 2 * Logprob}}
		tokens <- engine.Token{ID: id, Time: now, Logprob: Logprob, Top: top[:min(len(top), request.TopLogprobs)]}
		now = now.Add(tokenTime)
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
	tokens   chan engine.Token
	done     chan struct{}
	progress engine.Progress
	result   engine.Result
	err      error
}

func (g *generation) Admitted() <-chan struct{} {
	admitted := make(chan struct{})
	if !g.progress.Admitted.IsZero() {
		close(admitted)
	}
	return admitted
}

func (g *generation) Progress() engine.Progress { return g.progress }

func (g *generation) Tokens() <-chan engine.Token { return g.tokens }

func (g *generation) Wait() (engine.Result, error) {
	<-g.done
	return g.result, g.err
}
