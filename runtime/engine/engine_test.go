package engine_test

import (
	"bytes"
	"errors"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/artifact/artifacttest"
	"ninferkit/internal/fixture"
	"ninferkit/internal/fixture/budget"
	"ninferkit/internal/pipeline"
	"ninferkit/runtime/engine"
	"ninferkit/runtime/internal/model"
)

func TestOpenRefusesBadOptions(t *testing.T) {
	artifact := convertWith(t, pipeline.Options{Model: fixture.Path(t, "models", dense), Recipe: "bf16", Components: []string{"text", "mtp"}})
	for _, tt := range []struct {
		name string
		opts engine.Options
		want string
	}{
		{"unknown device", engine.Options{Device: "gpu"}, `unknown device "gpu"; use auto, cpu, cuda`},
		{"exact on a GPU", engine.Options{Device: "cuda", Exact: true}, "only on the CPU"},
		{"context beyond the model's", engine.Options{MaxContext: 262145}, "from 1 to 262144, not 262145"},
		{"pool smaller than a context", engine.Options{MaxContext: 512, KVCapacity: 256}, "KV capacity"},
		{"negative threads", engine.Options{Threads: -1}, "negative"},
		{"another engine's KV type", engine.Options{KVType: "nvfp4"}, `the nearest is "rk4v4"`},
		{"mistyped KV type", engine.Options{KVType: "rk8v8"}, `did you mean "rk8v4"`},
		{"unknown A8 mode", engine.Options{A8: "yes"}, "auto, on or off"},
		{"unknown drafter", engine.Options{Drafter: "vision"}, "use mtp, dflash or dflash2"},
		{"absent drafter", engine.Options{Drafter: "dflash"}, "--components text,dflash"},
		{"absent tower", engine.Options{Vision: true}, "no component vision"},
		{"absent proposal head", engine.Options{Drafter: "mtp", ProposalHead: true}, "convert the model with --proposal"},
		{"too many drafts", engine.Options{Drafter: "mtp", DraftTokens: 6}, "from 1 to 5, not 6"},
		{"drafts without a drafter", engine.Options{DraftTokens: 3}, "need a drafter"},
		{"n-grams without MTP", engine.Options{NGramChain: true}, "add --spec mtp"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			if _, err := engine.Open(t.Context(), artifact, tt.opts); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("error = %v, want %q in it", err, tt.want)
			}
		})
	}
}

func TestAutoSaysWhenItUsesTheCPU(t *testing.T) {
	var log bytes.Buffer
	e := open(t, convertTiny(t, "bf16"), engine.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	if said := strings.Contains(log.String(), "using the CPU"); said != (e.Info().Backend == "cpu") {
		t.Errorf("the backend is %s and the log says %q", e.Info().Backend, log.String())
	}
}

func TestGenerateRefusesBadRequests(t *testing.T) {
	e := open(t, convertTiny(t, "bf16"), engine.Options{Device: "cpu", MaxContext: 8})
	for _, tt := range []struct {
		name    string
		request engine.Request
		want    error
	}{
		{"no prompt", engine.Request{MaxTokens: 1}, engine.ErrInvalidRequest},
		{"a padding row as a token", engine.Request{Prompt: []int32{2033}}, engine.ErrInvalidRequest},
		{"negative limit", engine.Request{Prompt: []int32{1}, MaxTokens: -1}, engine.ErrInvalidRequest},
		{"NaN temperature", engine.Request{Prompt: []int32{1}, Sampling: engine.Sampling{Temperature: float32(math.NaN())}}, engine.ErrInvalidRequest},
		{"media without a tower", engine.Request{Prompt: []int32{1}, Media: make([]engine.Media, 1)}, engine.ErrInvalidRequest},
		{"too many alternatives", engine.Request{Prompt: []int32{1}, TopLogprobs: 257}, engine.ErrInvalidRequest},
		{"prompt beyond the context", engine.Request{Prompt: make([]int32, 9)}, engine.ErrContextLength},
		{"no room for an answer", engine.Request{Prompt: make([]int32, 8), MaxTokens: 1}, engine.ErrContextLength},
	} {
		t.Run(tt.name, func(t *testing.T) {
			if _, err := e.Generate(t.Context(), tt.request); !errors.Is(err, tt.want) {
				t.Errorf("error = %v, want %v", err, tt.want)
			}
		})
	}
}

func TestOutputEndsAtItsLimit(t *testing.T) {
	e := open(t, convertTiny(t, "bf16"), engine.Options{Device: "cpu", MaxContext: 8})
	for maxTokens, want := range map[int]int{0: 0, 2: 2, math.MaxInt: 5} {
		ids, result := collect(t, start(t, e, engine.Request{Prompt: []int32{1, 2, 3}, MaxTokens: maxTokens}))
		if len(ids) != want || result.Generated != want || result.Finish != engine.FinishLength {
			t.Errorf("MaxTokens %d gave %d tokens and %+v, want %d", maxTokens, len(ids), result, want)
		}
	}
}

func TestATemperatureAloneSamples(t *testing.T) {
	e := open(t, convertTiny(t, "bf16"), engine.Options{Device: "cpu"})
	output := func(s engine.Sampling) []int32 {
		ids, _ := collect(t, start(t, e, engine.Request{Prompt: []int32{1, 2, 3}, MaxTokens: 16, Sampling: s}))
		return ids
	}
	got := output(engine.Sampling{Temperature: 2})
	if !slices.Equal(got, output(engine.Sampling{Temperature: 2, TopP: 1})) || slices.Equal(got, output(engine.Sampling{})) {
		t.Errorf("%v is greedy, or not drawn from all tokens", got)
	}
}

func TestScoreStopsAtTheVisitorsError(t *testing.T) {
	e := open(t, convertTiny(t, "bf16"), engine.Options{Device: "cpu"})
	enough, last := errors.New("enough"), -1
	err := e.Score(t.Context(), make([]int32, 200), 3, func(index int, _ []float32) error {
		if last = index; index == 70 {
			return enough
		}
		return nil
	})
	if !errors.Is(err, enough) || last != 70 || e.Err() != nil {
		t.Errorf("Score = %v after index %d, and the engine's state is %v", err, last, e.Err())
	}
}

func TestClosedEngineIsUnavailable(t *testing.T) {
	e := open(t, convertTiny(t, "bf16"), engine.Options{Device: "cpu"})
	if err := e.Close(); err != nil {
		t.Fatal(err)
	}
	_, generateErr := e.Generate(t.Context(), engine.Request{Prompt: []int32{1}})
	_, rooflineErr := e.Roofline()
	for _, err := range []error{e.Err(), generateErr, rooflineErr} {
		if !errors.Is(err, engine.ErrUnavailable) {
			t.Errorf("error = %v, want %v", err, engine.ErrUnavailable)
		}
	}
}

func TestOnlySelectedComponentsAreRead(t *testing.T) {
	artifact := convertWith(t, pipeline.Options{
		Model: fixture.Path(t, "models", dense), Recipe: quantizing[dense], Components: []string{"text", "mtp"}, MaxFileBytes: 200_000,
	})
	parts, _ := filepath.Glob(artifact + ".part-*")
	if err := os.Remove(parts[len(parts)-1]); err != nil { // the end of the MTP layer
		t.Fatal(err)
	}
	open(t, artifact, engine.Options{Device: "cpu"})
	if _, err := engine.Open(t.Context(), artifact, engine.Options{Device: "cpu", Drafter: "mtp"}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("with the drafter: error = %v, want the missing part", err)
	}
}

func TestWeightBytesCountTheSelectedComponents(t *testing.T) {
	file, err := format.Open(convertWhole(t, dense, "bf16"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	text, _ := file.Directory().Component("text")
	text.Proposal = nil
	config, err := arch.FromArtifact([]format.Component{text})
	if err != nil {
		t.Fatal(err)
	}
	// Rows of 128 BF16 values: two tables, three DeltaNet layers, attention and four MLPs.
	const rows = 2*2048 + 3*(2*256+3*512+2*4) + (3*1024 + 2*512) + 4*3*256
	if got := model.WeightBytes(file.Directory(), config); got != rows*128*2 {
		t.Errorf("got %d bytes, want %d", got, rows*128*2)
	}
}

// generating reads a prompt of 100 tokens and writes 20, both times the scale.
func generating(t testing.TB) func(scale int) func() {
	e := artifacttest.Must(engine.Open(t.Context(), convertWhole(t, dense, quantizing[dense]), engine.Options{Device: "cpu", Threads: 1, NoPrefixReuse: true}))
	t.Cleanup(func() { e.Close() })
	return func(scale int) func() {
		request := engine.Request{Prompt: make([]int32, 100*scale), MaxTokens: 20 * scale}
		return func() { artifacttest.Must(artifacttest.Must(e.Generate(t.Context(), request)).Wait()) }
	}
}

func TestMemoryGrowsInProportion(t *testing.T) { budget.Proportional(t, generating(t)) }

func BenchmarkScaleGenerate(b *testing.B) { budget.Scale(b, generating(b)) }
