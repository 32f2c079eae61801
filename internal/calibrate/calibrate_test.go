package calibrate

import (
	"bytes"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/artifact/artifacttest"
	"ninferkit/internal/calibration"
	"ninferkit/internal/fixture"
	"ninferkit/runtime/engine"
)

func tiny(t testing.TB, model string) Options {
	t.Helper()
	return Options{
		Artifact: artifacttest.Plain(t, model),
		Text:     fixture.Read(t, "reference", model, "heldout.txt"), Out: filepath.Join(t.TempDir(), "stats"),
		Engine: engine.Options{Exact: true, Threads: 1},
	}
}

func TestStatisticsMatchTransformers(t *testing.T) {
	reference := fixture.JSON[struct {
		Sequences [][]int32
		Models    map[string]map[string]struct{ Tokens, Along float64 }
	}](t, "reference", "activations.json")
	opts := tiny(t, "tiny-moe")
	_, codec, err := describe(opts.Artifact)
	artifacttest.Check(t, err)
	opts.Text, opts.Context = []byte(codec.Tokenizer().Decode(slices.Concat(reference.Sequences...))), len(reference.Sequences[0])
	summary := artifacttest.Must(Run(t.Context(), opts))
	data := artifacttest.Must(os.ReadFile(opts.Out))
	file := artifacttest.Must(calibration.Open(bytes.NewReader(data), int64(len(data))))
	fewest := math.Inf(1)
	for name, want := range reference.Models["tiny-moe"] {
		a, _ := file.Activation(name)
		sums, along := artifacttest.Must(file.Block(name, 0)), 0.0
		for i := range a.Width {
			for j := range a.Width {
				along += math.Cos(float64(i*i)) * math.Cos(float64(j*j)) * float64(sums[calibration.Triangle(max(i, j))+min(i, j)])
			}
		}
		if float64(a.Tokens) != want.Tokens || math.Abs(along/want.Along-1) > 1e-3 {
			t.Errorf("%s: %d tokens and %v, want %+v", name, a.Tokens, along, want)
		}
		fewest = min(fewest, want.Tokens)
	}
	if e := summary.Experts; summary.Bytes != int64(len(data)) || summary.Sequences != 2 || e.Unseen == 0 && float64(e.FewestTokens) != fewest {
		t.Errorf("the summary is %+v with %+v", summary, e)
	}
}

func TestBytesDependOnNeitherThreadsNorSteps(t *testing.T) {
	opts := tiny(t, "tiny-dense")
	opts.MaxTokens = 700
	artifacttest.Must(Run(t.Context(), opts))
	first := artifacttest.Must(os.ReadFile(opts.Out))
	opts.Engine.Threads, opts.Engine.PrefillChunk = 2, 100
	artifacttest.Must(Run(t.Context(), opts))
	if !bytes.Equal(first, artifacttest.Must(os.ReadFile(opts.Out))) {
		t.Error("the files differ")
	}
}

func TestAnInterruptionLeavesNothing(t *testing.T) {
	opts := tiny(t, "tiny-dense")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	opts.Progress = func(done, total int64) {
		if done > total/3 {
			cancel()
		}
	}
	_, err := Run(ctx, opts)
	if left, _ := os.ReadDir(filepath.Dir(opts.Out)); !errors.Is(err, context.Canceled) || len(left) > 0 {
		t.Errorf("got %v, and the files %v", err, left)
	}
}

func TestTokenize(t *testing.T) {
	_, codec, err := describe(tiny(t, "tiny-dense").Artifact)
	artifacttest.Check(t, err)
	const chat = `{"messages":[{"role":"user","content":"Hi"},{"role":"assistant","reasoning_content":"Greet.","content":"Hello"},{"role":"user","content":"Bye"}]}`
	tests := []struct {
		name, file, text string
		documents        int
		want             string // in the last document, or in the error
	}{
		{"plain text is one document", "a.txt", "{\"a\": 1}\nb", 1, "{\"a\": 1}\nb"},
		{"a conversation gets the template", "a.jsonl", chat, 1, "<|im_start|>user\nHi<|im_end|>"},
		{"earlier reasoning is kept", "a.jsonl", chat, 1, "Greet."},
		{"a final answer is kept", "a.jsonl", `{"messages":[{"role":"user","content":"Hi"},{"role":"assistant","content":"Hello"}]}`, 1, "Hello<|im_end|>"},
		{"tools are shown", "a.jsonl", `{"tools":[{"type":"function","function":{"name":"knit"}}],` + chat[1:], 1, "knit"},
		{"lines are known by the first", "a", "\ufeff" + chat + "\r\n\n" + `{"text":"last"}`, 2, "last"},
		{"a broken line is named", "a.jsonl", chat + "\n\n{", 0, "a.jsonl:3: the line is not valid JSON"},
		{"another schema", "a.jsonl", `{"conversations":[]}`, 0, `"messages"`},
		{"an unknown role", "a", `{"messages":[{"role":"human","content":"x"}]}`, 0, "a:1: messages[0].role"},
		{"text of another type", "a", `{"text":1}`, 0, "a:1: text"},
		{"a picture", "a", `{"messages":[{"role":"user","content":[{"type":"image_url","image_url":"data:,"}]}]}`, 0, "only text"},
		{"nothing to read", "a", `{"text":""}`, 0, "no tokens"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			documents, err := tokenize(t.Context(), codec, tt.file, []byte(tt.text))
			var got string
			if err != nil {
				got = err.Error()
			} else {
				got = codec.Tokenizer().Decode(documents[len(documents)-1])
			}
			if len(documents) != tt.documents || !strings.Contains(got, tt.want) {
				t.Errorf("got %d documents and %q, want %d and %q", len(documents), got, tt.documents, tt.want)
			}
		})
	}
}

func TestChoose(t *testing.T) {
	documents := [][]int32{{0, 1, 2, 3, 4, 5, 6, 7, 8}, {}, {9, 10, 11}}
	for name, tt := range map[string]struct {
		budget int
		want   [][]int32
	}{
		"all, and no sequence spans two documents": {12, [][]int32{{0, 1}, {2, 3}, {4, 5}, {6, 7}, {8}, {9, 10}, {11}}},
		"a third comes from both halves":           {4, [][]int32{{0, 1}, {6, 7}}},
		"the last is cut to the budget":            {3, [][]int32{{0, 1}, {8}}},
	} {
		if got := choose(documents, 2, tt.budget); !reflect.DeepEqual(got, tt.want) {
			t.Errorf("%s: got %v, want %v", name, got, tt.want)
		}
	}
}
