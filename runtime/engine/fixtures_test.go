package engine_test

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/artifact/artifacttest"
	"ninferkit/internal/checkpoint"
	"ninferkit/internal/fixture"
	"ninferkit/internal/pipeline"
	"ninferkit/runtime/engine"
)

func convert(t *testing.T, model, recipe string) string {
	t.Helper()
	return convertWith(t, pipeline.Options{Model: model, Recipe: recipe})
}

func convertWith(t testing.TB, opts pipeline.Options) string {
	t.Helper()
	opts.Out = filepath.Join(t.TempDir(), "model.ninfer")
	if _, err := pipeline.Convert(t.Context(), opts); err != nil {
		t.Fatal(err)
	}
	return opts.Out
}

// The tiny checkpoints, each with its block drafter and a quantizing recipe.
const (
	dense = "tiny-dense"
	moe   = "tiny-moe"
)

var (
	blockDrafters = map[string]string{dense: "dflash2", moe: "dflash"}
	quantizing    = map[string]string{dense: "qwen3_6_27b_a8_mtp_q4q5", moe: "qwen3_6_35b_a3b"}
)

// convertWhole converts a tiny checkpoint with all its components and a proposal head.
func convertWhole(t testing.TB, model, recipe string) string {
	t.Helper()
	drafter := blockDrafters[model]
	return convertWith(t, pipeline.Options{
		Model: fixture.Path(t, "models", model), Recipe: recipe, Components: []string{"text", "vision", "mtp", drafter},
		Sources:  map[string]string{drafter: fixture.Path(t, "models", model+"-"+drafter)},
		Proposal: true, ProposalRows: 1024, Ranking: fixture.Path(t, "tiny-dense.ranking.i64"),
	})
}

// onDevices runs a subtest with the options of each of "exact", "cpu" and "cuda" that is named.
func onDevices(t *testing.T, names string, test func(t *testing.T, opts engine.Options)) {
	for name := range strings.FieldsSeq(names) {
		opts := engine.Options{Device: name}
		if name == "exact" {
			opts = engine.Options{Device: "cpu", Exact: true}
		}
		if name != "cuda" {
			opts.Threads = 1 // the tiny models gain nothing from more
		}
		t.Run(name, func(t *testing.T) { test(t, opts) })
	}
}

// agreement compares rows of logits with those of a reference.
type agreement struct{ largest, sumKL, rows float64 }

func (a *agreement) add(want, got []float32) {
	a.largest = max(a.largest, largestDifference(want, got))
	a.sumKL += divergence(want, got)
	a.rows++
}

func (a *agreement) check(t *testing.T, exact bool) {
	t.Helper()
	t.Logf("%v rows: largest difference %.2g, mean KL %.2g", a.rows, a.largest, a.sumKL/a.rows)
	if ok := a.sumKL/a.rows < 1e-3 && (!exact || a.largest <= 1e-3); !ok {
		t.Error("want a mean KL under 1e-3, and on the exact path every logit within 1e-3")
	}
}

func generate(t *testing.T, e *engine.Engine, request engine.Request) ([]int32, engine.Result) {
	t.Helper()
	return collect(t, start(t, e, request))
}

func convertTiny(t *testing.T, recipe string) string {
	t.Helper()
	return convert(t, fixture.Path(t, "models", "tiny-dense"), recipe)
}

func open(t *testing.T, path string, opts engine.Options) *engine.Engine {
	t.Helper()
	e, err := engine.Open(t.Context(), path, opts)
	if errors.Is(err, engine.ErrNoGPU) {
		fixture.NoGPU(t, err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := e.Close(); err != nil {
			t.Error(err)
		}
	})
	return e
}

// tensor reads one tensor of a reference file as rows.
func tensor[T int32 | float32](t *testing.T, path, name string) [][]T {
	t.Helper()
	file, err := checkpoint.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if _, err := file.Load(t.Context(), []string{name}); err != nil {
		t.Fatal(err)
	}
	stored, err := file.Tensor(name)
	if err != nil {
		t.Fatal(err)
	}
	values := make([]T, stored.Data.Size()/4)
	if err := binary.Read(stored.Data, binary.LittleEndian, values); err != nil {
		t.Fatal(err)
	}
	return slices.Collect(slices.Chunk(values, int(stored.Shape[len(stored.Shape)-1])))
}

// lastLogits returns the logits of the last count tokens.
func lastLogits(t *testing.T, e *engine.Engine, tokens []int32, count int) [][]float32 {
	t.Helper()
	var rows [][]float32
	err := e.Score(t.Context(), tokens, len(tokens)-count, func(_ int, logits []float32) error {
		rows = append(rows, slices.Clone(logits))
		return nil
	})
	if err != nil || len(rows) != count {
		t.Fatalf("Score gave %d rows of %d: %v", len(rows), count, err)
	}
	return rows
}

func collect(t *testing.T, g *engine.Generation) ([]int32, engine.Result) {
	t.Helper()
	var ids []int32
	for token := range g.Tokens() {
		ids = append(ids, token.ID)
	}
	result, err := g.Wait()
	if err != nil {
		t.Fatal(err)
	}
	return ids, result
}

func start(t *testing.T, e *engine.Engine, request engine.Request) *engine.Generation {
	t.Helper()
	g, err := e.Generate(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// largestDifference is NaN if any value of got is.
func largestDifference(want, got []float32) (largest float64) {
	for i, value := range got {
		largest = max(largest, math.Abs(float64(value)-float64(want[i])))
	}
	return largest
}

func logSoftmax(logits []float32) []float64 {
	top, sum := float64(slices.Max(logits)), 0.0
	for _, l := range logits {
		sum += math.Exp(float64(l) - top)
	}
	logs := make([]float64, len(logits))
	for i, l := range logits {
		logs[i] = float64(l) - top - math.Log(sum)
	}
	return logs
}

// divergence is KL(want || got) over the ids that got has.
func divergence(want, got []float32) (sum float64) {
	q := logSoftmax(got)
	for i, p := range logSoftmax(want[:len(got)]) {
		sum += math.Exp(p) * (p - q[i])
	}
	return sum
}

// noTest stands in for the [testing.T] that an example lacks.
type noTest struct{ testing.TB }

func (noTest) Helper()           {}
func (noTest) Fatal(args ...any) { panic(args) }

// tinyArtifact converts the dense checkpoint for an example.
func tinyArtifact() (path string, remove func()) {
	dir := artifacttest.Must(os.MkdirTemp("", "example"))
	path = filepath.Join(dir, "tiny.ninfer")
	artifacttest.Must(pipeline.Convert(context.Background(), pipeline.Options{Model: fixture.Path(noTest{}, "models", dense), Recipe: "bf16", Out: path}))
	return path, func() { _ = os.RemoveAll(dir) }
}
