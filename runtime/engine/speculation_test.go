package engine_test

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"ninferkit/runtime/engine"
)

// speculations lists the ways to draft for a tiny checkpoint.
func speculations(model string, opts engine.Options) map[string]engine.Options {
	mtp, chain, block := opts, opts, opts
	mtp.Drafter, mtp.DraftTokens = "mtp", 5
	chain.Drafter, chain.ProposalHead, chain.NGramChain = "mtp", true, true
	block.Drafter, block.DraftTokens, block.ProposalHead = blockDrafters[model], 15, model == dense
	return map[string]engine.Options{"mtp": mtp, "n-gram chain": chain, block.Drafter: block}
}

// The open cases have near ties and many refused drafts, so any state left behind
// by a refusal would show.
func TestSpeculationDoesNotChangeTheOutput(t *testing.T) {
	for model, recipe := range quantizing {
		artifact := convertWhole(t, model, recipe)
		cases, _ := textCases(t, model, "open")
		var requests []engine.Request
		for i, c := range cases[:2] {
			sampled := engine.Sampling{Temperature: 1.2, TopK: 20, TopP: 0.95, PresencePenalty: 0.5, FrequencyPenalty: 0.2, Seed: uint64(i)}
			greedy := engine.Request{Prompt: c.PromptIDs, MaxTokens: 70}
			// Run again, a request meets its own n-grams.
			requests = append(requests, greedy, greedy, engine.Request{Prompt: c.PromptIDs, MaxTokens: 70, Sampling: sampled})
		}
		t.Run(model, func(t *testing.T) {
			onDevices(t, "cpu cuda", func(t *testing.T, opts engine.Options) {
				opts.KVType = "int8"
				plain := open(t, artifact, opts)
				var want [][]int32
				for _, request := range requests {
					ids, _ := generate(t, plain, request)
					want = append(want, ids)
				}
				for name, opts := range speculations(model, opts) {
					e := open(t, artifact, opts)
					for i, request := range requests {
						if got, result := generate(t, e, request); !slices.Equal(got, want[i]) || result.Drafted == 0 {
							t.Errorf("%s, request %d: %v with %+v, want %v", name, i, got, result, want[i])
						}
					}
				}
			})
		})
	}
}

func TestRoundsAllocateNothing(t *testing.T) {
	artifact := convertWhole(t, dense, quantizing[dense])
	cases, _ := textCases(t, dense, "open")
	for name, opts := range speculations(dense, engine.Options{Device: "cpu", Threads: 1, NoPrefixReuse: true}) {
		e := open(t, artifact, opts)
		allocations := func(tokens int) float64 {
			return testing.AllocsPerRun(1, func() {
				if _, err := start(t, e, engine.Request{Prompt: cases[0].PromptIDs, MaxTokens: tokens}).Wait(); err != nil {
					t.Error(err)
				}
			})
		}
		// A few slices still grow to their final size.
		if short, long := allocations(20), allocations(100); long > short+8 {
			t.Errorf("%s: %v allocations for 20 tokens and %v for 100", name, short, long)
		}
	}
}

func TestNGramChainLengthensRoundsOverKnownText(t *testing.T) {
	e := open(t, convertWhole(t, dense, quantizing[dense]), engine.Options{Device: "cpu", Drafter: "mtp", DraftTokens: 1, NGramChain: true})
	cases, _ := textCases(t, dense, "open")
	request := engine.Request{Prompt: cases[0].PromptIDs, MaxTokens: 64}
	_, first := generate(t, e, request)
	if _, again := generate(t, e, request); 2*again.Rounds > first.Rounds {
		t.Errorf("the same text took %d rounds and then %d", first.Rounds, again.Rounds)
	}
}

// The second token of an output is the first to be drafted. The distribution of the
// first two is known from scoring, which neither drafts nor draws.
func TestSampledSpeculationKeepsTheDistribution(t *testing.T) {
	const trials, topK, temperature = 600, 3, 4
	artifact := convertWhole(t, dense, quantizing[dense])
	cases, _ := textCases(t, dense, "open")
	prompt := slices.Concat(cases[0].PromptIDs, cases[0].OutputIDs[:3])
	onDevices(t, "cpu cuda", func(t *testing.T, opts engine.Options) {
		opts.Drafter = "mtp"
		e := open(t, artifact, opts)
		next := func(tokens []int32) map[int32]float64 {
			return topShares(lastLogits(t, e, tokens, 1)[0], topK, temperature)
		}
		counts := map[[2]int32]float64{}
		for seed := range uint64(trials) {
			ids, _ := generate(t, e, engine.Request{Prompt: prompt, MaxTokens: 3, Sampling: engine.Sampling{
				Temperature: temperature, TopK: topK, TopP: 1, Seed: seed,
			}})
			counts[[2]int32(ids)]++
		}
		chiSquared := 0.0
		for first, p := range next(prompt) {
			for second, q := range next(append(slices.Clone(prompt), first)) {
				excess := counts[[2]int32{first, second}] - trials*p*q
				chiSquared += excess * excess / (trials * p * q)
			}
		}
		stats := e.Stats()
		t.Logf("chi-squared %.1f; %d of %d drafts accepted", chiSquared, stats.Accepted, stats.Drafted)
		// With 8 degrees of freedom it exceeds 32 once in 10,000 trials.
		if ok := chiSquared < 32 && stats.Accepted > trials/10 && stats.Accepted < trials*9/10; !ok {
			t.Errorf("want chi-squared under 32, with drafts both accepted and refused; counts: %v", counts)
		}
	})
}

// ranked returns the ids of logits, the best first.
func ranked(logits []float32) []int32 {
	ids := make([]int32, len(logits))
	for i := range ids {
		ids[i] = int32(i)
	}
	slices.SortStableFunc(ids, func(a, b int32) int { return cmp.Compare(logits[b], logits[a]) })
	return ids
}

func topShares(logits []float32, k int, temperature float32) map[int32]float64 {
	ids, scaled := ranked(logits)[:k], make([]float32, k)
	for i, id := range ids {
		scaled[i] = logits[id] / temperature
	}
	shares := map[int32]float64{}
	for i, logprob := range logSoftmax(scaled) {
		shares[ids[i]] = math.Exp(logprob)
	}
	return shares
}

func TestLogprobsAreTheModelsOwn(t *testing.T) {
	artifact := convertWhole(t, dense, "bf16")
	cases, _ := textCases(t, dense, "open")
	e := open(t, artifact, engine.Options{Device: "cpu", Drafter: "mtp", MaxConcurrency: 2})
	start(t, e, engine.Request{Prompt: cases[1].PromptIDs, MaxTokens: 100}) // its outputs come first in a step
	g := start(t, e, engine.Request{Prompt: cases[0].PromptIDs, MaxTokens: 20, TopLogprobs: 3, Sampling: engine.Sampling{Temperature: 2, TopP: 1}})
	var tokens []engine.Token
	text := slices.Clone(cases[0].PromptIDs)
	for token := range g.Tokens() {
		tokens, text = append(tokens, token), append(text, token.ID)
	}
	for i, logits := range lastLogits(t, e, text[:len(text)-1], 20) {
		want, token := logSoftmax(logits), tokens[i]
		var ids []int32
		for _, c := range append(token.Top, engine.Candidate{ID: token.ID, Logprob: token.Logprob}) {
			if ids = append(ids, c.ID); math.Abs(float64(c.Logprob)-want[c.ID]) > 1e-4 {
				t.Errorf("token %d: %+v, want %v", i, c, want[c.ID])
			}
		}
		if best := ranked(logits)[:3]; !slices.Equal(ids[:len(ids)-1], best) {
			t.Errorf("token %d: candidates %v, want %v", i, token.Top, best)
		}
	}
}

// everyThirdOdd allows only odd ids in every third place.
type everyThirdOdd struct {
	accepted int
	sabotage func(allowed []uint32) // from the fourth token on
}

func (c *everyThirdOdd) Accept(int32) { c.accepted++ }

func (c *everyThirdOdd) Mask(drafts []int32, allowed []uint32) bool {
	for i, id := range drafts {
		if (c.accepted+i)%3 == 0 && id%2 == 0 {
			panic(fmt.Sprint("a forbidden draft among ", drafts))
		}
	}
	for i := range allowed {
		allowed[i] = 0xAAAAAAAA
	}
	if c.sabotage != nil && c.accepted+len(drafts) >= 3 {
		c.sabotage(allowed)
	}
	return (c.accepted+len(drafts))%3 == 0
}

func TestConstraintHoldsThroughDrafts(t *testing.T) {
	artifact := convertWhole(t, moe, quantizing[moe])
	cases, _ := textCases(t, moe, "open")
	run := func(t *testing.T, opts engine.Options) ([]int32, engine.Result) {
		return generate(t, open(t, artifact, opts), engine.Request{Prompt: cases[0].PromptIDs, MaxTokens: 60, Constraint: &everyThirdOdd{}})
	}
	onDevices(t, "cpu cuda", func(t *testing.T, opts engine.Options) {
		want, _ := run(t, opts)
		for i := 0; i < len(want); i += 3 {
			if want[i]%2 == 0 {
				t.Errorf("token %d of %v is even", i, want)
			}
		}
		for name, opts := range speculations(moe, opts) {
			if got, result := run(t, opts); !slices.Equal(got, want) || result.Accepted == 0 {
				t.Errorf("%s: %v with %+v, want %v", name, got, result, want)
			}
		}
	})
}

func TestBrokenConstraintFailsItsOwnRequest(t *testing.T) {
	e := open(t, convertWhole(t, dense, quantizing[dense]), engine.Options{Device: "cpu", Drafter: "mtp", MaxConcurrency: 2})
	cases, _ := textCases(t, dense, "open")
	good := engine.Request{Prompt: cases[0].PromptIDs, MaxTokens: 60}
	want, _ := generate(t, e, good)
	for message, sabotage := range map[string]func([]uint32){
		"panicked: oops":  func([]uint32) { panic("oops") },
		"allows no token": func(allowed []uint32) { clear(allowed) },
	} {
		bad := start(t, e, engine.Request{Prompt: cases[1].PromptIDs, MaxTokens: 60, Constraint: &everyThirdOdd{sabotage: sabotage}})
		if got, _ := generate(t, e, good); !slices.Equal(got, want) {
			t.Errorf("its neighbour got %v, want %v", got, want)
		}
		if _, err := bad.Wait(); err == nil || errors.Is(err, engine.ErrUnavailable) || !strings.Contains(err.Error(), message) {
			t.Errorf("error = %v, want %q in it", err, message)
		}
	}
}
