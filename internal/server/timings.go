package server

import "time"

// Usage counts the tokens and the time of a request.
type Usage struct {
	PromptTokens      int
	CachedTokens      int // the part of PromptTokens taken from a saved prefix
	OutputTokens      int // the stop token included
	ReasoningTokens   int // the part of OutputTokens spent on thinking
	Drafted, Accepted int // speculation's drafts, and those of them that were kept

	Queued  time.Duration // from submission to admission
	Prefill time.Duration // from admission to the first token
	Decode  time.Duration // from the first token to the last
}

// Add counts another generation of the same request.
func (u *Usage) Add(other Usage) {
	u.PromptTokens += other.PromptTokens
	u.CachedTokens += other.CachedTokens
	u.OutputTokens += other.OutputTokens
	u.ReasoningTokens += other.ReasoningTokens
	u.Drafted += other.Drafted
	u.Accepted += other.Accepted
	u.Queued += other.Queued
	u.Prefill += other.Prefill
	u.Decode += other.Decode
}

// Timings is the object that llama.cpp's server made common. Proxies such as
// llama-swap prefer it to a protocol's own counts, so none that it reads is ever left out.
type Timings struct {
	CacheN              int     `json:"cache_n"`
	PromptN             int     `json:"prompt_n"`
	PromptMS            float64 `json:"prompt_ms"`
	PromptPerTokenMS    float64 `json:"prompt_per_token_ms"`
	PromptPerSecond     float64 `json:"prompt_per_second"`
	PredictedN          int     `json:"predicted_n"`
	PredictedMS         float64 `json:"predicted_ms"`
	PredictedPerTokenMS float64 `json:"predicted_per_token_ms"`
	PredictedPerSecond  float64 `json:"predicted_per_second"`
	TTFTMS              float64 `json:"ttft_ms"`
	// The draft counts come together, and only if anything was drafted.
	DraftN         *int `json:"draft_n,omitempty"`
	DraftNAccepted *int `json:"draft_n_accepted,omitempty"`
}

// Timings returns the rates of u. One that cannot be computed is 0.
func (u Usage) Timings() Timings {
	t := Timings{
		CacheN: u.CachedTokens, PromptN: u.PromptTokens - u.CachedTokens, PromptMS: Milliseconds(u.Prefill),
		PredictedN: u.OutputTokens, PredictedMS: Milliseconds(u.Decode), TTFTMS: Milliseconds(u.Queued + u.Prefill),
	}
	if u.Drafted > 0 {
		t.DraftN, t.DraftNAccepted = &u.Drafted, &u.Accepted
	}
	t.PromptPerTokenMS, t.PromptPerSecond = rates(t.PromptN, u.Prefill)
	// The first token belongs to the prefill.
	t.PredictedPerTokenMS, t.PredictedPerSecond = rates(u.OutputTokens-1, u.Decode)
	return t
}

// Milliseconds returns d in milliseconds, with the fraction.
func Milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func rates(tokens int, elapsed time.Duration) (msPerToken, perSecond float64) {
	if tokens <= 0 || elapsed <= 0 {
		return 0, 0
	}
	return Milliseconds(elapsed) / float64(tokens), float64(tokens) / elapsed.Seconds()
}
