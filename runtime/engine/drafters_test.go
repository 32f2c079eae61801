package engine_test

import (
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"ninferkit/internal/fixture"
	"ninferkit/internal/pipeline"
	"ninferkit/runtime/engine"
	"ninferkit/runtime/internal/backend"
	"ninferkit/runtime/internal/model"
)

const tinyVocab = 2048

// draftAfter reads all but the last of the tokens in chunks, and drafts after the
// last. It returns the drafts and the given number of rows of the drafter's last logits.
func draftAfter(t *testing.T, e *engine.Engine, tokens []int32, chunk, want, rows int) ([]int32, [][]float32) {
	t.Helper()
	m, last := e.Model(), len(tokens)-1
	lanes := make([]model.Lane, 1)
	for begin := 0; begin < last; begin += chunk {
		end := min(begin+chunk, last)
		step := backend.Step{Spans: []backend.Span{{Start: begin, Tokens: tokens[begin:end], Pages: []int32{5, 3, 1, 0, 2, 4}}}}
		lanes[0] = model.Lane{Span: &step.Spans[0], Next: tokens[begin+1 : end+1]}
		if end == last {
			lanes[0].Want = want
		}
		if _, err := m.Run(&step, nil); err != nil {
			t.Fatal(err)
		}
		if err := m.Draft(lanes); err != nil {
			t.Fatal(err)
		}
	}
	logits := make([]float32, rows*tinyVocab)
	if err := m.ReadLogits(logits); err != nil {
		t.Fatal(err)
	}
	return lanes[0].Drafts, slices.Collect(slices.Chunk(logits, tinyVocab))
}

func TestMTPMatchesItsReference(t *testing.T) {
	for _, name := range []string{dense, moe} {
		t.Run(name, func(t *testing.T) {
			artifact := convertWhole(t, name, "bf16")
			reference := fixture.Path(t, "reference", name, "tensors.safetensors")
			tokens := tensor[int32](t, reference, "text_function/input_ids")[0]
			onDevices(t, "exact cpu cuda", func(t *testing.T, opts engine.Options) {
				opts.Drafter = "mtp"
				e := open(t, artifact, opts)
				var a agreement
				for i, want := range tensor[float32](t, reference, "text_function/mtp_logits") {
					_, got := draftAfter(t, e, tokens[:i+2], 7, 1, 1)
					a.add(want, got[0])
				}
				for i, want := range tensor[float32](t, reference, "text_function/mtp_draft_logits") {
					_, got := draftAfter(t, e, tokens, len(tokens), i+1, 1)
					a.add(want, got[0])
				}
				a.check(t, opts.Exact)
			})
		})
	}
}

func TestDFlashMatchesItsReference(t *testing.T) {
	artifact := convertWhole(t, moe, "bf16")
	reference := fixture.Path(t, "reference", moe, "tensors.safetensors")
	anchor := len(tensor[float32](t, reference, "tool_call_1/dflash_features"))
	tokens := tensor[int32](t, reference, "tool_call_1/input_ids")[0][:anchor+1]
	want := tensor[float32](t, reference, "tool_call_1/dflash_logits")
	onDevices(t, "exact cpu cuda", func(t *testing.T, opts engine.Options) {
		opts.Drafter, opts.DraftTokens = "dflash", len(want)
		_, got := draftAfter(t, open(t, artifact, opts), tokens, 100, len(want), len(want))
		var a agreement
		for i := range want {
			a.add(want[i], got[i])
		}
		a.check(t, opts.Exact)
	})
}

// strongSelector copies the random DFlash2 checkpoint with its selector's
// projection multiplied by 256, as in tools/reference/dflash2.py.
func strongSelector(t *testing.T) string {
	t.Helper()
	folder := t.TempDir()
	if err := os.CopyFS(folder, os.DirFS(fixture.Path(t, "models", "tiny-dense-dflash2"))); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(folder, "model.safetensors")
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	payload := 8 + int(binary.LittleEndian.Uint64(data))
	var header map[string]struct {
		Offsets [2]int `json:"data_offsets"`
	}
	if err := json.Unmarshal(data[8:payload], &header); err != nil {
		t.Fatal(err)
	}
	at := header["candidate_selector.hidden_projection.weight"].Offsets
	for word := range slices.Chunk(data[payload+at[0]:payload+at[1]], 2) {
		binary.LittleEndian.PutUint16(word, binary.LittleEndian.Uint16(word)+8<<7) // BF16's exponent
	}
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return folder
}

func TestDFlash2MatchesPyTorch(t *testing.T) {
	artifact := convertWith(t, pipeline.Options{
		Model: fixture.Path(t, "models", dense), Recipe: "bf16",
		Components: []string{"text", "dflash2"}, Sources: map[string]string{"dflash2": strongSelector(t)},
	})
	tokens := tensor[int32](t, fixture.Path(t, "reference", dense, "tensors.safetensors"), "text_function/input_ids")[0]
	reference := fixture.Path(t, "reference", "dflash2.safetensors")
	wantDrafts, wantLogits := tensor[int32](t, reference, "drafts"), tensor[float32](t, reference, "logits")
	onDevices(t, "exact cpu cuda", func(t *testing.T, opts engine.Options) {
		opts.Drafter, opts.DraftTokens = "dflash2", len(wantLogits)
		e := open(t, artifact, opts)
		var drafts []int32
		var logits [][]float32
		walksRight := 0
		for i, anchor := range tensor[int32](t, reference, "anchors")[0] {
			if drafts, logits = draftAfter(t, e, tokens[:anchor+1], 9, len(wantLogits), len(wantLogits)); slices.Equal(drafts, wantDrafts[i]) {
				walksRight++
			}
		}
		// With rounded activations, a near tie may turn a walk aside.
		if walksRight < len(wantDrafts) && (opts.Exact || 2*walksRight < len(wantDrafts)) {
			t.Errorf("%d of %d walks are the reference's", walksRight, len(wantDrafts))
		}
		var a agreement
		for i := range wantLogits {
			a.add(wantLogits[i], logits[i])
		}
		a.check(t, opts.Exact)
	})
}

func TestRoundsAndAcceptanceMatchTheRecord(t *testing.T) {
	for _, tt := range []struct {
		model, drafter string
		drafts         int
	}{{dense, "mtp", 3}, {moe, "mtp", 3}, {moe, "dflash", 15}} {
		t.Run(tt.model+" with "+tt.drafter, func(t *testing.T) {
			artifact := convertWhole(t, tt.model, "bf16")
			answers, stopIDs := textCases(t, tt.model, "answer")
			openCases, _ := textCases(t, tt.model, "open")
			onDevices(t, "exact cuda", func(t *testing.T, opts engine.Options) {
				opts.Drafter, opts.DraftTokens = tt.drafter, tt.drafts
				e := open(t, artifact, opts)
				cases := withoutTools(slices.Clone(answers))
				if opts.Exact { // the open cases have near ties
					cases = append(cases, openCases...)
				}
				for _, c := range cases {
					// The record has a draft for the last token, which the engine makes only
					// when one more may follow.
					got, result := generate(t, e, engine.Request{Prompt: c.PromptIDs, MaxTokens: len(c.OutputIDs) + 1, StopTokens: stopIDs})
					got, want := got[:min(len(got), len(c.OutputIDs))], c.Speculation[tt.drafter]
					if result.Rounds != want.Rounds || result.Accepted != want.Accepted || !slices.Equal(got, c.OutputIDs) {
						t.Errorf("%s: %v with %+v, want %v with %+v", c.Name, got, result, c.OutputIDs, want)
					}
				}
			})
		})
	}
}
