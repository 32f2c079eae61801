package engine_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ninferkit/internal/fixture"
	"ninferkit/runtime/engine"
)

// trace is all that a generation shows of the model's state.
type trace struct {
	ids      []int32
	logprobs []float32
	result   engine.Result
}

func traceOf(t *testing.T, e *engine.Engine, request engine.Request) (tr trace) {
	t.Helper()
	request.Logprobs = true
	g := start(t, e, request)
	for token := range g.Tokens() {
		tr.ids, tr.logprobs = append(tr.ids, token.ID), append(tr.logprobs, token.Logprob)
	}
	_, tr.result = collect(t, g)
	want := engine.Progress{Admitted: g.Progress().Admitted, Cached: tr.result.Cached, Processed: len(request.Prompt)}
	if <-g.Admitted(); g.Progress() != want || want.Admitted.IsZero() {
		t.Errorf("progress = %+v, want %+v", g.Progress(), want)
	}
	return tr
}

// twins sends requests to an engine that reuses prefixes and to one that does not.
type twins struct {
	t          *testing.T
	warm, cold *engine.Engine
}

func openTwins(t *testing.T, artifact string, opts engine.Options) twins {
	t.Helper()
	warm := open(t, artifact, opts)
	opts.NoPrefixReuse = true
	return twins{t, warm, open(t, artifact, opts)}
}

// expect returns the output. On the CPU the twins must agree to the bit, and in their
// drafts. A GPU rounds a prompt by the width of its steps, so there they need only be close.
func (w twins) expect(what string, request engine.Request, cached int) []int32 {
	w.t.Helper()
	got, want := traceOf(w.t, w.warm, request), traceOf(w.t, w.cold, request)
	if got.result.Cached != cached || want.result.Cached != 0 {
		w.t.Errorf("%s: %d tokens cached, want %d; without reuse %d", what, got.result.Cached, cached, want.result.Cached)
	}
	same := slices.Equal(got.ids, want.ids) && slices.Equal(got.logprobs, want.logprobs) && got.result.Accepted == want.result.Accepted
	if w.warm.Info().Backend != "cpu" {
		same = largestDifference(want.logprobs, got.logprobs[:min(1, len(got.logprobs))]) < 0.1
	}
	if !same {
		w.t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
	return got.ids
}

func longText(t *testing.T) []int32 {
	t.Helper()
	return tensor[int32](t, fixture.Path(t, "reference", dense, "tensors.safetensors"), "text_long/input_ids")[0]
}

func TestReusedPrefixEqualsAColdRun(t *testing.T) {
	artifact, text := convertWhole(t, moe, quantizing[moe]), longText(t)
	for _, drafter := range []string{"", "mtp", "dflash"} {
		t.Run("drafter "+drafter, func(t *testing.T) {
			onDevices(t, "cpu cuda", func(t *testing.T, opts engine.Options) {
				// A request reserves the whole pool, as it does under the default flags.
				opts.Drafter, opts.PrefillChunk, opts.MaxContext, opts.SavedPrefixes = drafter, 50, 512, 8
				w := openTwins(t, artifact, opts)
				ask := func(parts ...[]int32) engine.Request {
					return engine.Request{Prompt: slices.Concat(parts...), MaxTokens: 21, SavePoints: []int{64, 30}}
				}
				reply := w.expect("the first turn", ask(text[:100]), 0)
				w.expect("the next turn", ask(text[:100], reply, text[200:210]), 100+len(reply)-1)
				w.expect("the same prompt", ask(text[:100]), 99)
				w.expect("another reply", ask(text[:100], text[300:340]), 100)
				w.expect("a branch at the end of a page", ask(text[:64], text[400:420]), 64)
				w.expect("a branch after a save point", ask(text[:50], text[500:520]), 30)
				w.expect("a prompt without output", engine.Request{Prompt: text[600:650]}, 0)
				w.expect("its continuation", ask(text[600:670]), 50)
			})
		})
	}
}

func TestPrefixesOutliveALargeReservationAndYieldToUse(t *testing.T) {
	text := longText(t)
	w := openTwins(t, convertTiny(t, quantizing[dense]), engine.Options{Device: "cpu", MaxContext: 256, SavedPrefixes: 8})
	everyToken := make([]int32, w.warm.Info().Tokens)
	for i := range everyToken {
		everyToken[i] = int32(i)
	}
	ask := func(prompt []int32) engine.Request {
		return engine.Request{Prompt: prompt, MaxTokens: 256, StopTokens: everyToken}
	}
	w.expect("one conversation", ask(text[:100]), 0)
	w.expect("a second", ask(text[300:340]), 0)
	w.expect("the first again", ask(text[:110]), 100)
	w.expect("the first, filling the pool", ask(text[:250]), 110)
	w.expect("the second again", ask(text[300:350]), 0)
}

// attentionOnly converts a random model of the tiny one's geometry without DeltaNet layers.
func attentionOnly(t *testing.T) string {
	t.Helper()
	config, err := os.ReadFile(fixture.Path(t, "models", dense, "config.json"))
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "config.json")
	if err := os.WriteFile(path, []byte(strings.ReplaceAll(string(config), `"linear_attention"`, `"full_attention"`)), 0o600); err != nil {
		t.Fatal(err)
	}
	return convert(t, "synth:"+path, "bf16")
}

func TestAttentionAloneResumesAnywhere(t *testing.T) {
	text := longText(t)
	w := openTwins(t, attentionOnly(t), engine.Options{Device: "cpu"})
	ask := func(parts ...[]int32) engine.Request {
		return engine.Request{Prompt: slices.Concat(parts...), MaxTokens: 5}
	}
	w.expect("the first prompt", ask(text[:150]), 0)
	w.expect("a branch", ask(text[:77], []int32{2000, 3}), 77)
	w.expect("a part of it", ask(text[:129]), 128)
	w.expect("all of it", ask(text[:150]), 149)
}

func TestPicturesAreMatchedByContent(t *testing.T) {
	artifact, text := convertWhole(t, moe, quantizing[moe]), longText(t)
	picture := func(at int, seed uint64) engine.Media {
		random, patches := rand.New(rand.NewPCG(seed, 0)), make([]float32, 4*6*1536)
		for i := range patches {
			patches[i] = 2*random.Float32() - 1
		}
		return engine.Media{At: at, Rows: 4, Columns: 6, Patches: patches}
	}
	for _, drafter := range []string{"mtp", "dflash"} {
		t.Run(drafter, func(t *testing.T) {
			// The chunks and a save point cut through the pictures.
			w := openTwins(t, artifact, engine.Options{Device: "cpu", Vision: true, VisionTokens: 6, Drafter: drafter, PrefillChunk: 4, SavedPrefixes: 12})
			ask := func(length int, media ...engine.Media) engine.Request {
				return engine.Request{Prompt: text[:length], Media: media, MaxTokens: 12, SavePoints: []int{10, 23}}
			}
			first, second := picture(10, 1), picture(20, 2)
			w.expect("two pictures", ask(30, first, second), 0)
			w.expect("more text", ask(40, first, second), 30)
			w.expect("an end just after them", ask(26, first, second), 23)
			w.expect("another second picture", ask(40, first, picture(20, 3)), 10)
			w.expect("no pictures", ask(40), 10)

			short, large := first, picture(10, 1)
			short.Patches, large.Rows = first.Patches[1:], 6
			for _, media := range [][]engine.Media{{second, first}, {picture(25, 1)}, {picture(-1, 1)}, {short}, {large}, {{Rows: 3, Columns: 2}}} {
				if _, err := w.warm.Generate(t.Context(), ask(30, media...)); !errors.Is(err, engine.ErrInvalidRequest) {
					t.Errorf("%d by %d patches at %d: error = %v", media[0].Rows, media[0].Columns, media[0].At, err)
				}
			}
		})
	}
}

func TestRandomCancellationLeaksNothing(t *testing.T) {
	const clients, rounds, pages = 8, 6, 8
	text := longText(t)
	w := openTwins(t, convertWhole(t, dense, quantizing[dense]), engine.Options{
		Device: "cpu", Drafter: "mtp", MaxConcurrency: 4, MaxContext: 64 * pages, KVCapacity: 64 * pages, PrefillChunk: 32, PendingTimeout: time.Hour,
	})
	var group sync.WaitGroup
	for client := range uint64(clients) {
		group.Go(func() {
			random := rand.New(rand.NewPCG(client, 0))
			for range rounds {
				begin := 200 * random.IntN(2)
				request := engine.Request{Prompt: text[begin:][:1+random.IntN(150)], MaxTokens: 12, SavePoints: []int{random.IntN(150), 64}}
				cancelAfter(t, w, request, random.IntN(2*request.MaxTokens)-2)
			}
		})
	}
	group.Wait()
	if stats := w.warm.Stats(); stats.Running+stats.Waiting+stats.KVPagesUsed != 0 || stats.CachedTokens == 0 {
		t.Errorf("at rest: %+v", stats)
	}
	w.expect("a request for the whole pool", engine.Request{Prompt: text[1 : 64*pages-3], MaxTokens: 4}, 0)
	if stats := w.warm.Stats(); stats.KVPagesSaved != pages || stats.KVPages != pages {
		t.Errorf("after it: %+v", stats)
	}
}

// cancelAfter cancels a request after that many tokens, and compares those with a cold run's.
func cancelAfter(t *testing.T, w twins, request engine.Request, tokens int) {
	var outputs [2][]int32
	for i, e := range []*engine.Engine{w.warm, w.cold} {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		g, err := e.Generate(ctx, request)
		if err != nil {
			t.Error(err)
			return
		}
		for range min(tokens, request.MaxTokens) {
			outputs[i] = append(outputs[i], (<-g.Tokens()).ID)
		}
		if tokens < request.MaxTokens {
			cancel()
		}
		if _, err := g.Wait(); err != nil && !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
	}
	if !slices.Equal(outputs[0], outputs[1]) {
		t.Errorf("got %v, and without reuse %v", outputs[0], outputs[1])
	}
}
