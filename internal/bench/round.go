package bench

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"ninferkit/runtime/engine"
)

// round is a number of equal requests submitted together.
type round struct {
	prompt, decode, requests int
}

// timeline records a round: when it began and when each request got each token.
type timeline struct {
	began  time.Time
	tokens [][]time.Time
}

// samples holds a figure of each repeat.
type samples struct {
	prefill, decode, roundMilliseconds []float64
}

// measure warms the engine up, then runs the repeats.
func measure(ctx context.Context, e *engine.Engine, r round, repeats int) (s samples, err error) {
	random := rand.New(rand.NewPCG(1, uint64(r.prompt)))
	warmUp := round{min(r.prompt, warmUpPrompt), min(r.decode, warmUpTokens*r.requests*(1+e.Info().DraftTokens)), r.requests}
	if _, err := warmUp.run(ctx, e, random); err != nil {
		return s, err
	}
	for range repeats {
		times, err := r.run(ctx, e, random)
		if err != nil {
			return s, err
		}
		prefill, steps, err := times.rates(r.prompt)
		if err != nil {
			return s, err
		}
		s.prefill, s.decode = append(s.prefill, prefill), append(s.decode, steps)
		s.roundMilliseconds = append(s.roundMilliseconds, 1000*float64(r.requests)/steps)
	}
	return s, nil
}

func (r round) run(ctx context.Context, e *engine.Engine, random *rand.Rand) (timeline, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	known := int32(e.Info().Tokens)
	prompts := make([][]int32, r.requests)
	for i := range prompts {
		for range r.prompt {
			prompts[i] = append(prompts[i], random.Int32N(known))
		}
	}

	times := timeline{began: time.Now(), tokens: make([][]time.Time, r.requests)}
	generations := make([]*engine.Generation, r.requests)
	for i, prompt := range prompts {
		var err error
		// The first token ends the prefill, so one more is needed.
		if generations[i], err = e.Generate(ctx, engine.Request{Prompt: prompt, MaxTokens: r.decode + 1}); err != nil {
			return times, err
		}
	}
	for i, generation := range generations {
		// Reading only afterwards keeps this goroutine off the cores while they are timed.
		if _, err := generation.Wait(); err != nil {
			return times, err
		}
		for token := range generation.Tokens() {
			times.tokens[i] = append(times.tokens[i], token.Time)
		}
		if e.Info().Drafter != "" {
			// The tokens of a round have one time, so this leaves one entry for each round.
			times.tokens[i] = slices.CompactFunc(times.tokens[i], time.Time.Equal)
		}
	}
	return times, nil
}

var errTooShort = errors.New("the requests never decoded together for long enough to be timed; raise --decode-tokens")

// rates returns prompt tokens and decoding steps per second, summed over all requests.
// Prefill lasts until every request has its first token; decode is timed from then until one of them ends.
func (t timeline) rates(prompt int) (prefill, decode float64, err error) {
	var firsts, lasts []time.Time
	for _, tokens := range t.tokens {
		firsts, lasts = append(firsts, tokens[0]), append(lasts, tokens[len(tokens)-1])
	}
	from, to := slices.MaxFunc(firsts, time.Time.Compare), slices.MinFunc(lasts, time.Time.Compare)
	for _, tokens := range t.tokens {
		within := slices.DeleteFunc(slices.Clone(tokens), func(at time.Time) bool { return at.Before(from) || at.After(to) })
		steps := len(within) - 1
		if steps < 1 || !within[steps].After(within[0]) {
			return 0, 0, errTooShort
		}
		decode += float64(steps) / within[steps].Sub(within[0]).Seconds()
	}
	elapsed := max(from.Sub(t.began), time.Nanosecond) // a coarse clock may not have moved
	return float64(prompt*len(t.tokens)) / elapsed.Seconds(), decode, nil
}
