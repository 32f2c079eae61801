// Package engine runs .ninfer artifacts on a CPU or an NVIDIA GPU.
//
// [Open] loads an artifact. [Engine.Generate] continues a prompt and
// [Engine.Score] gives the logits of a known text. [Trace] shows a model's activations.
// The package deals in token ids only: tokenizing and chat formats are the caller's,
// from [Engine.Resource].
//
// An [Engine] is safe for concurrent use. It admits requests in order of arrival
// and decodes those that run in one batch. A drafter ([Options.Drafter]) and the
// reuse of earlier prompts make it faster; neither changes how tokens are chosen.
//
// An artifact whose config, bindings or tokenizer disagree gives an error, never a
// panic. Structs may gain fields in later releases, so set their fields by name.
package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/runtime/internal/backend"
	"ninferkit/runtime/internal/model"
)

// Engine is a loaded model and the scheduler of its requests.
type Engine struct {
	info      Info
	resources map[string][]byte
	file      *format.File
	backends  []backend.Backend // the text model's, then the vision tower's if loaded
	vision    *arch.Vision      // nil unless loaded
	model     *model.Model
	scheduler *scheduler

	closeOnce sync.Once
	closeErr  error
}

// Info describes an open engine.
type Info struct {
	Name         string // the artifact's public name; may be empty
	Architecture string // such as Qwen3_5ForCausalLM
	Backend      string // "cpu" or "cuda"
	Device       string // the processor's name
	MemoryBytes  int64  // what the backend allocated
	MaxContext   int
	Tokens       int // valid token ids are those below this number

	MoE            bool   // the model is a mixture of experts
	Drafter        string // empty without speculation
	DraftTokens    int
	KVType         string // as stored
	KVCapacity     int    // tokens in the pool
	MaxConcurrency int
	A8             bool // prefill rounds the inputs of some products to 8 bits
	Vision         bool // requests may hold [Media]
	VisionTokens   int  // the most tokens of one Media
}

// Info describes the model and its device.
func (e *Engine) Info() Info { return e.info }

// Resource returns a file of a loaded component, such as "tokenizer.json", or
// with [Options.Vision] "preprocessor_config.json". The caller must not change the bytes.
func (e *Engine) Resource(role string) ([]byte, error) {
	data, ok := e.resources[role]
	if !ok {
		return nil, fmt.Errorf("the artifact has no %s; convert it again with --resource %[1]s=FILE", role)
	}
	return data, nil
}

// Generate queues a request and returns at once. Cancelling ctx ends the
// generation and frees what it held.
func (e *Engine) Generate(ctx context.Context, request Request) (*Generation, error) {
	if err := errors.Join(e.checkTokens(request.Prompt), request.check()); err != nil {
		return nil, err
	}
	room := e.info.MaxContext - len(request.Prompt)
	if room == 0 && request.MaxTokens > 0 {
		return nil, fmt.Errorf("%w: its %d tokens leave no room for an answer", ErrContextLength, len(request.Prompt))
	}
	request.MaxTokens = min(request.MaxTokens, room)
	seq := newSequence(ctx, request)
	if err := e.attachMedia(seq); err != nil {
		return nil, err
	}
	if err := e.scheduler.submit(seq); err != nil {
		return nil, err
	}
	return seq.Generation, nil
}

// Score reads tokens from an empty state and calls visit, in order, for each
// index from first on, with the logits that predict the token after it. They
// cover the valid token ids and are good only during the call. Other requests
// wait while visit runs, so it must not wait for them. An error from visit ends
// the scoring and is returned.
func (e *Engine) Score(ctx context.Context, tokens []int32, first int, visit func(index int, logits []float32) error) error {
	if err := e.checkTokens(tokens); err != nil {
		return err
	}
	if first < 0 || first >= len(tokens) {
		return fmt.Errorf("%w: index %d is not among the %d tokens", ErrInvalidRequest, first, len(tokens))
	}
	seq := newSequence(ctx, Request{Prompt: tokens})
	seq.scoring = &scoring{first: first, visit: visit}
	if err := e.scheduler.submit(seq); err != nil {
		return err
	}
	_, err := seq.Wait()
	return err
}

func (e *Engine) checkTokens(tokens []int32) error {
	return checkTokens(tokens, e.info.MaxContext, e.info.Tokens)
}

// Err returns nil while the engine takes requests. After a device failure or
// Close it returns an error that wraps [ErrUnavailable].
func (e *Engine) Err() error { return e.scheduler.failure() }

// Close ends all requests with [ErrUnavailable] and frees the device.
func (e *Engine) Close() error {
	e.closeOnce.Do(func() {
		e.scheduler.stop()
		e.scheduler.device.Lock()
		defer e.scheduler.device.Unlock()
		e.closeErr = e.release()
	})
	return e.closeErr
}

func (e *Engine) release() (err error) {
	for _, b := range slices.Backward(e.backends) {
		err = errors.Join(err, b.Close())
	}
	return errors.Join(err, e.file.Close())
}
