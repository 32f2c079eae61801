package server

import (
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"ninferkit/runtime/engine"
)

// An Observer hears of requests. Its methods are called from many goroutines,
// and the client waits for them.
type Observer interface {
	// Rejected reports a request that was refused before it reached the queue.
	Rejected(Record)
	// Started reports that a generation has joined the queue. One Done follows.
	// A request with several prompts makes a generation of each.
	Started(Record)
	// Done reports the end of a generation, which failed if Err is set.
	Done(Record)
}

// A Record describes a request as far as it has come. Only the message of Err
// can hold any of its text.
type Record struct {
	ID      string // as in the response's header
	Route   string // the pattern, such as "/v1/responses/{id}"; "/" for an unknown path
	Arrived time.Time

	// These are known from Started on, as is Usage.PromptTokens.
	Streamed  bool
	Thinking  bool
	MaxTokens int
	Sampling  engine.Sampling

	Usage     Usage
	Finish    Finish
	ToolCalls int
	Err       *Error
}

// logObserver writes one line for each request.
type logObserver struct{ log *slog.Logger }

func (logObserver) Started(Record) {}

// Rejected logs a client's mistake without its message, which may quote the prompt.
// Clients poll during the load, which is no failure either.
func (o logObserver) Rejected(r Record) {
	if r.Err.Status >= http.StatusInternalServerError && r.Err.Param == "" && r.Err != errLoading {
		o.log.Error("request failed", "id", r.ID, "status", r.Err.Status, "error", r.Err.Message)
		return
	}
	o.log.Info("request not served", "id", r.ID, "status", r.Err.Status, "code", r.Err.Code, "param", r.Err.Param)
}

func (o logObserver) Done(r Record) {
	if r.Err != nil {
		o.Rejected(r)
		return
	}
	timings := r.Usage.Timings()
	o.log.Info("request done", "id", r.ID, "finish", r.Finish,
		"prompt_tokens", r.Usage.PromptTokens, "cached_tokens", r.Usage.CachedTokens, "output_tokens", r.Usage.OutputTokens,
		"prefill_tok/s", int(timings.PromptPerSecond), "decode_tok/s", fmt.Sprintf("%.1f", timings.PredictedPerSecond))
}
