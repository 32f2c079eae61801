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

// The chunks take every route through the kernels: one token, a narrow batch
// shorter than the convolution, several narrow passes, and a wide product.
var prefillChunks = []int{1, 2, 13, 40, 1024}

func TestLogitsMatchTransformers(t *testing.T) {
	artifact := convertTiny(t, "bf16")
	reference := fixture.Path(t, "reference", "tiny-dense", "tensors.safetensors")
	for name, opts := range map[string]engine.Options{
		"exact": {Device: "cpu", Exact: true}, "cpu": {Device: "cpu"}, "cuda": {Device: "cuda"},
	} {
		for _, opts.PrefillChunk = range prefillChunks {
			t.Run(fmt.Sprintf("%s in chunks of %d", name, opts.PrefillChunk), func(t *testing.T) {
				e := open(t, artifact, opts)
				var largest, sumKL, rows float64
				for _, c := range []string{"capital_1", "repeat_unicode_1", "text_function", "text_long", "tool_call_1"} {
					want := tensor[float32](t, reference, c+"/logits")
					for i, got := range lastLogits(t, e, tensor[int32](t, reference, c+"/input_ids")[0], len(want)) {
						largest = max(largest, largestDifference(want[i], got))
						sumKL += divergence(want[i], got)
						rows++
					}
				}
				t.Logf("%v rows: largest difference %.2g, mean KL %.2g", rows, largest, sumKL/rows)
				if ok := sumKL/rows < 1e-3 && (!opts.Exact || largest <= 1e-3); !ok {
					t.Error("want a mean KL under 1e-3, and on the exact path every logit within 1e-3")
				}
			})
		}
	}
}

type referenceCase struct {
	Name      string
	Kind      string
	Task      string
	PromptIDs []int32 `json:"prompt_ids"`
	OutputIDs []int32 `json:"output_ids"`
}

// textCases returns the reference cases of one kind that have no media.
func textCases(t *testing.T, kind string) (cases []referenceCase, stopIDs []int32) {
	t.Helper()
	data, err := os.ReadFile(fixture.Path(t, "reference", "tiny-dense", "cases.json"))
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

// The pool holds only a few of the requests, so they wait for and reuse pages.
func TestConcurrentAnswersMatchTransformers(t *testing.T) {
	artifact := convertTiny(t, "qwen3_6_27b_a8_mtp_q4q5")
	cases, stopIDs := textCases(t, "answer")
	for _, device := range []string{"cpu", "cuda"} {
		t.Run(device, func(t *testing.T) {
			e := open(t, artifact, engine.Options{
				Device: device, MaxConcurrency: 8, MaxContext: 1024, KVCapacity: 2048, PrefillChunk: 128,
				MaxPending: len(cases), PendingTimeout: time.Hour,
			})
			var generations []*engine.Generation
			for _, c := range cases {
				generations = append(generations, start(t, e, engine.Request{Prompt: c.PromptIDs, MaxTokens: 200, StopTokens: stopIDs}))
			}
			for i, c := range cases {
				if got, result := collect(t, generations[i]); !slices.Equal(got, c.OutputIDs) || result.Finish != engine.FinishStop {
					t.Errorf("%s: got %v (%s), want %v", c.Name, got, result.Finish, c.OutputIDs)
				}
			}
		})
	}
}

func TestSeededRequestIgnoresItsNeighbours(t *testing.T) {
	artifact := convertTiny(t, "qwen3_6_27b")
	cases, _ := textCases(t, "open")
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
