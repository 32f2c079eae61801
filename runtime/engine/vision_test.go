package engine_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"ninferkit/internal/media/mediatest"
	"ninferkit/runtime/engine"
)

func withVision(device string, opts engine.Options) engine.Options {
	opts.Device, opts.Vision, opts.VisionTokens, opts.MaxContext = device, true, 36, 256
	if device == "exact" {
		opts.Device, opts.Exact = "cpu", true
	}
	return opts
}

func TestVisionLogitsMatchTransformers(t *testing.T) {
	const vocab = 2048
	for _, model := range mediatest.Models {
		artifact, cases := mediatest.Artifact(t, model, false), mediatest.Recorded(t, model)
		for _, device := range []string{"exact", "cpu", "cuda"} {
			for _, chunk := range []int{5, 256} { // the first cuts through every picture
				t.Run(fmt.Sprintf("%s/%s in chunks of %d", device, model, chunk), func(t *testing.T) {
					e := open(t, artifact, withVision(device, engine.Options{PrefillChunk: chunk}))
					var largest, sumKL, rows float64
					for _, c := range cases {
						want := slices.Collect(slices.Chunk(mediatest.Tensor[float32](t, c, "logits"), vocab))
						got, err := e.LastLogits(t.Context(), engine.Request{Prompt: mediatest.Tensor[int32](t, c, "input_ids"), Media: c.Media(t)}, len(want))
						if err != nil || len(got) != len(want) {
							t.Fatalf("%s: %d rows of %d: %v", c.Name, len(got), len(want), err)
						}
						for i := range got {
							largest, sumKL, rows = max(largest, largestDifference(want[i], got[i])), sumKL+divergence(want[i], got[i]), rows+1
						}
					}
					t.Logf("%v rows: largest difference %.2g, mean KL %.2g", rows, largest, sumKL/rows)
					if ok := sumKL/rows < 1e-3 && (device != "exact" || largest <= 1e-3); !ok {
						t.Error("want a mean KL under 1e-3, and on the exact path every logit within 1e-3")
					}
				})
			}
		}
	}
}

func visionRequest(t *testing.T, c mediatest.Case) engine.Request {
	t.Helper()
	return engine.Request{Prompt: c.PromptIDs, Media: c.Media(t), MaxTokens: 64, StopTokens: c.StopIDs}
}

func TestVisionAnswersMatchTransformers(t *testing.T) {
	for model, recipe := range quantizing {
		artifact, cases := convertWhole(t, model, recipe), mediatest.Cases(t, model)
		var requests []engine.Request
		for _, c := range cases {
			requests = append(requests, visionRequest(t, c))
		}
		for _, device := range []string{"cpu", "cuda"} {
			for _, drafter := range []string{"", "mtp", blockDrafters[model]} {
				for _, together := range []int{1, 8} {
					t.Run(fmt.Sprintf("%s/%s with %s, %d at a time", device, model, cmp.Or(drafter, "no drafter"), together), func(t *testing.T) {
						checkVisionAnswers(t, cases, requests, open(t, artifact, withVision(device, engine.Options{
							Drafter: drafter, MaxConcurrency: together, MaxPending: len(cases), PendingTimeout: time.Hour,
						})))
					})
				}
			}
		}
	}
}

func checkVisionAnswers(t *testing.T, cases []mediatest.Case, requests []engine.Request, e *engine.Engine) {
	t.Helper()
	var generations []*engine.Generation
	for _, request := range requests {
		generations = append(generations, start(t, e, request))
	}
	var drafted, accepted int
	for i, c := range cases {
		got, result := collect(t, generations[i])
		if !slices.Equal(got, c.OutputIDs) {
			t.Errorf("%s: got %v, want %v", c.Name, got, c.OutputIDs)
		}
		drafted, accepted = drafted+result.Drafted, accepted+result.Accepted
	}
	t.Logf("%d cases, %d of %d drafts accepted", len(cases), accepted, drafted)
	// A wrong position or embedding in the drafter would leave the answers right.
	if e.Info().Drafter == "mtp" && 4*accepted < 3*drafted {
		t.Error("want at least three quarters of MTP's drafts accepted")
	}
}

func TestPrefixReuseTellsImagesApart(t *testing.T) {
	artifact, cases := mediatest.Artifact(t, "tiny-dense", true), mediatest.Cases(t, "tiny-dense")
	request := visionRequest(t, cases[slices.IndexFunc(cases, func(c mediatest.Case) bool { return c.Name == "image_color_1" })])
	request.SavePoints = []int{len(request.Prompt) - 2}
	// The same tokens, with the channels of each patch in another order.
	recolored := request
	recolored.Media = slices.Clone(request.Media)
	recolored.Media[0].Patches = nil
	for patch := range slices.Chunk(request.Media[0].Patches, 1536) {
		recolored.Media[0].Patches = slices.Concat(recolored.Media[0].Patches, patch[512:], patch[:512])
	}
	for _, device := range []string{"cpu", "cuda"} {
		t.Run(device, func(t *testing.T) {
			want, _ := collect(t, start(t, open(t, artifact, withVision(device, engine.Options{NoPrefixReuse: true})), recolored))
			e := open(t, artifact, withVision(device, engine.Options{}))
			first, _ := collect(t, start(t, e, request))
			again, result := collect(t, start(t, e, request))
			if !slices.Equal(again, first) || result.Cached < request.SavePoints[0] {
				t.Errorf("the same image gave %v and then %v, reusing %d tokens", first, again, result.Cached)
			}
			other, result := collect(t, start(t, e, recolored))
			if slices.Equal(other, first) || !slices.Equal(other, want) || result.Cached > request.Media[0].At {
				t.Errorf("another image gave %v reusing %d tokens; want %v, not %v", other, result.Cached, want, first)
			}
		})
	}
}
