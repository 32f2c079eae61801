package engine_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"ninferkit/internal/fixture"
	"ninferkit/runtime/engine"
)

// The chunks lie on both sides of each boundary between the kernels, and 2 is
// shorter than the convolution.
var prefillChunks = []int{1, 2, 8, 9, 16, 17, 32, 33, 64, 65, 128, 129, 1024}

func TestLogitsMatchTransformers(t *testing.T) {
	for _, model := range []string{dense, moe} {
		artifact := convert(t, fixture.Path(t, "models", model), "bf16")
		reference := fixture.Path(t, "reference", model, "tensors.safetensors")
		for _, chunk := range prefillChunks {
			t.Run(fmt.Sprintf("%s in chunks of %d", model, chunk), func(t *testing.T) {
				onDevices(t, "exact cpu cuda", func(t *testing.T, opts engine.Options) {
					opts.PrefillChunk = chunk
					e := open(t, artifact, opts)
					var a agreement
					for _, c := range []string{"capital_1", "repeat_unicode_1", "text_function", "text_long", "tool_call_1"} {
						want := tensor[float32](t, reference, c+"/logits")
						for i, got := range lastLogits(t, e, tensor[int32](t, reference, c+"/input_ids")[0], len(want)) {
							a.add(want[i], got)
						}
					}
					a.check(t, opts.Exact)
				})
			})
		}
	}
}

type referenceCase struct {
	Name        string
	Kind        string
	Task        string
	PromptIDs   []int32 `json:"prompt_ids"`
	OutputIDs   []int32 `json:"output_ids"`
	Speculation map[string]struct{ Rounds, Accepted int }
}

// textCases returns the reference cases of one kind that have no media.
func textCases(t *testing.T, model, kind string) (cases []referenceCase, stopIDs []int32) {
	t.Helper()
	data, err := os.ReadFile(fixture.Path(t, "reference", model, "cases.json"))
	if err != nil {
		t.Fatal(err)
	}
	var file struct {
		StopIDs []int32 `json:"stop_ids"`
		Cases   []referenceCase
	}
	if err := json.Unmarshal(data, &file); err != nil {
		t.Fatal(err)
	}
	cases = slices.DeleteFunc(file.Cases, func(c referenceCase) bool {
		return c.Kind != kind || strings.HasPrefix(c.Task, "image") || strings.HasPrefix(c.Task, "video")
	})
	if len(cases) == 0 {
		t.Fatalf("no text cases of kind %q", kind)
	}
	return cases, file.StopIDs
}

// withoutTools drops the cases whose long prompts take most of the time.
func withoutTools(cases []referenceCase) []referenceCase {
	return slices.DeleteFunc(cases, func(c referenceCase) bool { return strings.HasPrefix(c.Task, "tool") })
}

// checkAnswers submits the text answer cases at once. Those with tools run
// only in a batch without a drafter.
func checkAnswers(t *testing.T, artifact, model string, opts engine.Options) {
	t.Helper()
	cases, stopIDs := textCases(t, model, "answer")
	if opts.Drafter != "" || opts.MaxConcurrency < 8 {
		cases = withoutTools(cases)
	}
	// The pool holds only a few of the requests, so they wait for and reuse pages.
	opts.MaxContext, opts.KVCapacity, opts.PrefillChunk = 1024, 1024, 128
	opts.MaxPending, opts.PendingTimeout = len(cases), time.Hour
	e := open(t, artifact, opts)
	var generations []*engine.Generation
	for _, c := range cases {
		generations = append(generations, start(t, e, engine.Request{Prompt: c.PromptIDs, MaxTokens: len(c.OutputIDs) + 20, StopTokens: stopIDs}))
	}
	for i, c := range cases {
		if got, result := collect(t, generations[i]); !slices.Equal(got, c.OutputIDs) || result.Finish != engine.FinishStop {
			t.Errorf("%s: got %v (%s), want %v", c.Name, got, result.Finish, c.OutputIDs)
		}
	}
	stats := e.Stats()
	t.Logf("%d of %d drafts accepted", stats.Accepted, stats.Drafted)
	if trained := opts.Drafter == "mtp" || opts.Drafter == "dflash"; trained && !opts.NGramChain && 2*stats.Accepted <= stats.Drafted {
		t.Error("want most drafts of a trained drafter accepted")
	}
}

func TestQuantizedAnswersMatchTransformers(t *testing.T) {
	for model, recipe := range quantizing {
		artifact := convertWhole(t, model, recipe)
		for _, drafter := range []string{"", "mtp", blockDrafters[model]} {
			for _, concurrency := range []int{1, 8} {
				t.Run(fmt.Sprintf("%s with drafter %q, %d at a time", model, drafter, concurrency), func(t *testing.T) {
					onDevices(t, "cpu cuda", func(t *testing.T, opts engine.Options) {
						opts.Drafter, opts.MaxConcurrency = drafter, concurrency
						opts.ProposalHead = drafter != "" && concurrency > 1
						if drafter == "dflash2" {
							opts.DraftTokens = 2 // its random weights never guess right
						}
						checkAnswers(t, artifact, model, opts)
					})
				})
			}
		}
	}
}

func TestAnswersSurviveEveryShortcutAtOnce(t *testing.T) {
	artifact := convertWhole(t, dense, quantizing[dense])
	onDevices(t, "cpu cuda", func(t *testing.T, opts engine.Options) {
		opts.Drafter, opts.ProposalHead, opts.NGramChain = "mtp", true, true
		opts.KVType, opts.A8, opts.MaxConcurrency = "rk4v4-e8", "on", 3
		checkAnswers(t, artifact, dense, opts)
	})
}

func TestFP8AndNVFP4ArtifactsAnswer(t *testing.T) {
	for _, name := range []string{"dense-nvfp4", "dense-nvfp4-fp8", "dense-edits"} {
		t.Run(name, func(t *testing.T) {
			artifact := fixture.Upstream(t, "upstream", name+".ninfer")
			onDevices(t, "cpu cuda", func(t *testing.T, opts engine.Options) {
				opts.MaxConcurrency = 4
				checkAnswers(t, artifact, dense, opts)
			})
		})
	}
}

func TestSeededRequestIgnoresItsNeighbours(t *testing.T) {
	artifact := convertTiny(t, "qwen3_6_27b")
	cases, _ := textCases(t, dense, "open")
	request := func(seed int) engine.Request {
		return engine.Request{Prompt: cases[0].PromptIDs, MaxTokens: 48, Sampling: engine.Sampling{
			Temperature: 1.5, TopK: 40, TopP: 0.95, PresencePenalty: 0.5, Seed: uint64(seed),
		}}
	}
	for _, device := range []string{"cpu", "cuda"} {
		t.Run(device, func(t *testing.T) {
			e := open(t, artifact, engine.Options{Device: device, MaxConcurrency: 12})
			var together []*engine.Generation
			for seed := range 12 {
				together = append(together, start(t, e, request(seed)))
			}
			var outputs [][]int32
			for _, g := range together {
				ids, _ := collect(t, g)
				outputs = append(outputs, ids)
			}
			for seed, want := range outputs {
				if alone, _ := collect(t, start(t, e, request(seed))); !slices.Equal(alone, want) {
					t.Errorf("seed %d gave %v alone and %v in a batch", seed, alone, want)
				}
			}
			if slices.Equal(outputs[0], outputs[1]) {
				t.Errorf("two seeds gave the same tokens, %v", outputs[0])
			}
		})
	}
}
