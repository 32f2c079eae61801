package server

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"ninferkit/runtime/engine"
)

// score gives the echo its tokens. Evaluation harnesses want no more after them
// than one greedy token, and that needs no second reading of the prompt.
func (s *Stream) score() error {
	m, prompt := s.model, s.job.Prompt
	s.echo.Tokens = []Token{{Candidate: m.token(engine.Token{ID: prompt[0]}).Candidate, Unscored: true}}
	var likeliest engine.Token
	err := m.engine.Score(s.ctx, prompt, 0, func(index int, logits []float32) error {
		top, logSum := rank(logits, max(1, s.job.TopLogprobs))
		if math.IsNaN(logSum) || math.IsInf(logSum, 0) {
			return fmt.Errorf("%w, after token %d", engine.ErrNonFinite, index)
		}
		likeliest = engine.Token{ID: top[0].ID, Logprob: top[0].Logprob, Top: top[:s.job.TopLogprobs], Time: time.Now()}
		if index+1 < len(prompt) {
			next := prompt[index+1]
			s.echo.Tokens = append(s.echo.Tokens, m.token(engine.Token{ID: next, Logprob: float32(float64(logits[next]) - logSum), Top: likeliest.Top}))
		}
		return nil
	})
	if err == nil && (s.job.MaxTokens == 0 || s.job.MaxTokens == 1 && s.job.Sampling.Temperature == 0) {
		s.generation = newScored(s.job, s.submitted, likeliest)
	}
	return err
}

// rank returns the n likeliest tokens, and what turns a logit into a log
// probability when it is subtracted.
func rank(logits []float32, n int) (top []engine.Candidate, logSum float64) {
	top = make([]engine.Candidate, 0, n+1)
	for id, logit := range logits {
		if len(top) == n && logit <= top[n-1].Logprob {
			continue
		}
		top = append(top, engine.Candidate{ID: int32(id), Logprob: logit})
		slices.SortStableFunc(top, func(a, b engine.Candidate) int { return cmp.Compare(b.Logprob, a.Logprob) })
		top = top[:min(n, len(top))]
	}
	best, sum := top[0].Logprob, 0.0
	for _, logit := range logits {
		sum += math.Exp(float64(logit - best))
	}
	logSum = float64(best) + math.Log(sum)
	for i := range top {
		top[i].Logprob = float32(float64(top[i].Logprob) - logSum)
	}
	return top, logSum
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
