package smoke

import (
	"context"
	"errors"
	"fmt"

	"ninferkit/internal/server/client"
)

const (
	greeting     = "Hello!"
	openQuestion = "Tell me a story."
	answerTokens = 16
)

// question runs the checks that go through HTTP, and returns the model's id and whether it answered at all.
func (r *Report) question(ctx context.Context, c *client.Client) (model string, answered bool) {
	r.record("health", "ready", c.Health(ctx))
	model, err := c.Model(ctx)
	if !r.record("models", model, err) {
		return model, false
	}

	greedy := ask(model, greeting, 0)
	whole, err := c.Complete(ctx, greedy)
	if !r.record("answer", fmt.Sprintf("%q gets %q", greeting, said(whole)), err) {
		return model, false
	}
	streamed, err := c.Stream(ctx, greedy, func(client.Message) {})
	if err == nil {
		err = sameAnswer(whole, streamed)
	}
	r.record("stream", "equals the whole answer", err)

	u := whole.Usage
	r.record("usage", fmt.Sprintf("%d + %d = %d tokens", u.PromptTokens, u.CompletionTokens, u.TotalTokens), usageAddsUp(whole))
	r.record("seed", "repeats a sampled answer", seedRepeats(ctx, c, model))
	return model, true
}

func ask(model, prompt string, temperature float64) client.Request {
	return client.Request{
		Model: model, Messages: []client.Message{{Role: "user", Content: prompt}},
		MaxTokens: answerTokens, Temperature: &temperature, EnableThinking: new(false),
	}
}

func sameAnswer(a, b client.Answer) error {
	a.Timings, b.Timings = client.Timings{}, client.Timings{}
	if a != b {
		return fmt.Errorf("the answers differ: first %s, then %s", describe(a), describe(b))
	}
	return nil
}

func describe(a client.Answer) string {
	return fmt.Sprintf("%q (%d + %d tokens, %s)", said(a), a.Usage.PromptTokens, a.Usage.CompletionTokens, a.FinishReason)
}

func usageAddsUp(a client.Answer) error {
	u, t := a.Usage, a.Timings
	switch {
	case u.PromptTokens < 1 || u.CompletionTokens < 1:
		return errors.New("the prompt or the answer has no tokens")
	case u.CompletionTokens > answerTokens:
		return fmt.Errorf("the answer has %d tokens and its limit was %d", u.CompletionTokens, answerTokens)
	case u.PromptTokens+u.CompletionTokens != u.TotalTokens:
		return fmt.Errorf("%d + %d tokens are reported as %d", u.PromptTokens, u.CompletionTokens, u.TotalTokens)
	case t.CacheN+t.PromptN != u.PromptTokens || t.PredictedN != u.CompletionTokens:
		return fmt.Errorf("the timings count %d + %d tokens and the usage %d + %d", t.CacheN+t.PromptN, t.PredictedN, u.PromptTokens, u.CompletionTokens)
	}
	return nil
}

func seedRepeats(ctx context.Context, c *client.Client, model string) error {
	sampled := ask(model, openQuestion, 1.5)
	sampled.Seed = new(uint64(1))
	first, err := c.Complete(ctx, sampled)
	if err != nil {
		return err
	}
	second, err := c.Complete(ctx, sampled)
	if err != nil {
		return err
	}
	return sameAnswer(first, second)
}
