package server

import (
	"fmt"
	"math"
	"slices"
	"time"

	"ninferkit/internal/logits"
	"ninferkit/runtime/engine"
)

// score gives the echo its tokens. Evaluation harnesses want no more after them
// than one greedy token, and that needs no second reading of the prompt.
func (s *Stream) score() error {
	m, prompt := s.model, s.job.Prompt
	s.echo.Tokens = []Token{{Candidate: m.token(engine.Token{ID: prompt[0]}).Candidate, Unscored: true}}
	var likeliest engine.Token
	err := m.engine.Score(s.ctx, prompt, 0, func(index int, row []float32) error {
		logSum := logits.LogSumExp(row)
		if math.IsNaN(logSum) {
			return fmt.Errorf("%w, after token %d", engine.ErrNonFinite, index)
		}
		logprob := func(id int32) float32 { return float32(float64(row[id]) - logSum) }
		var top []engine.Candidate
		for _, id := range logits.Largest(nil, row, max(1, s.job.TopLogprobs)) {
			top = append(top, engine.Candidate{ID: int32(id), Logprob: logprob(int32(id))})
		}
		likeliest = engine.Token{ID: top[0].ID, Logprob: top[0].Logprob, Top: top[:min(len(top), s.job.TopLogprobs)], Time: time.Now()}
		if index+1 < len(prompt) {
			next := prompt[index+1]
			s.echo.Tokens = append(s.echo.Tokens, m.token(engine.Token{ID: next, Logprob: logprob(next), Top: likeliest.Top}))
		}
		return nil
	})
	if err == nil && (s.job.MaxTokens == 0 || s.job.MaxTokens == 1 && s.job.Sampling.Temperature == 0) {
		s.generation = newScored(s.job, s.submitted, likeliest)
	}
	return err
}

// scored is a generation that scoring has already finished.
type scored struct {
	tokens   chan engine.Token
	progress engine.Progress
	result   engine.Result
}

func newScored(job engine.Request, began time.Time, next engine.Token) scored {
	g := scored{
		tokens:   make(chan engine.Token, 1),
		progress: engine.Progress{Admitted: began, Processed: len(job.Prompt)},
		result:   engine.Result{Finish: engine.FinishLength, Prefill: time.Since(began)},
	}
	if job.MaxTokens > 0 {
		if g.tokens <- next; slices.Contains(job.StopTokens, next.ID) {
			g.result.Finish = engine.FinishStop
		}
	}
	close(g.tokens)
	return g
}

func (g scored) Admitted() <-chan struct{}    { return nil }
func (g scored) Progress() engine.Progress    { return g.progress }
func (g scored) Tokens() <-chan engine.Token  { return g.tokens }
func (g scored) Wait() (engine.Result, error) { return g.result, nil }
