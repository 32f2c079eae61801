package measure

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"ninferkit/internal/artifact/artifacttest"
	"ninferkit/internal/fixture"
	"ninferkit/runtime/engine"
)

func TestPlanWindows(t *testing.T) {
	tests := []struct {
		name                    string
		tokens, context, stride int
		want                    []window
	}{
		{"a short text", 2, 8, 4, []window{{0, 1, 2}}},
		{"exactly one context", 8, 8, 4, []window{{0, 1, 8}}},
		{"the last window is full too", 13, 8, 4, []window{{0, 1, 8}, {4, 8, 12}, {5, 12, 13}}},
		{"the longest stride", 7, 4, 3, []window{{0, 1, 4}, {3, 4, 7}}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got := planWindows(tt.tokens, tt.context, tt.stride); !slices.Equal(got, tt.want) {
				t.Errorf("got %v, want %v", got, tt.want)
			}
		})
	}
}

func TestTurnsStayWithinTheSpill(t *testing.T) {
	got := slices.Collect(inTurns(planWindows(13, 8, 4), 5))
	if want := [][]window{{{0, 1, 6}}, {{0, 6, 8}}, {{4, 8, 12}, {5, 12, 13}}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// The reference cuts the text into windows that do not overlap.
func TestHeldOutPerplexity(t *testing.T) {
	want := fixture.JSON[struct {
		Heldout struct {
			Window     int
			Predicted  float64 `json:"predicted_tokens"`
			Perplexity float64
		}
	}](t, "reference", "tiny-dense", "cases.json").Heldout
	r := &run{Options: Options{
		Artifact: artifacttest.Plain(t, "tiny-dense"),
		Text:     fixture.Read(t, "reference", "tiny-dense", "heldout.txt"), Context: want.Window,
	}}
	artifacttest.Check(t, r.prepare())
	var windows []window
	for begin, n := 0, len(r.artifact.tokens); begin < n; begin += want.Window {
		windows = append(windows, window{begin, begin + 1, min(n, begin+want.Window)})
	}
	r.nll = make([]float64, len(r.artifact.tokens))
	artifacttest.Check(t, r.score(t.Context(), r.artifact, engine.Options{Exact: true, Threads: 1}, windows, r.scoreAlone))
	if got := math.Exp(sum(r.nll) / want.Predicted); !(math.Abs(got-want.Perplexity) < 1e-4) {
		t.Errorf("the perplexity is %v, want %v", got, want.Perplexity)
	}
}

func TestStandardErrors(t *testing.T) {
	const n, repeats = 160000, 16
	random := rand.New(rand.NewPCG(1, 2))
	var independent, alike []float64
	for i := range n {
		independent = append(independent, random.Float64())
		alike = append(alike, independent[i/repeats])
	}
	_, ofMean := mean(independent)
	_, ofAlike := mean(alike)
	_, ofQuantile := quantile(independent, 0.99)
	for name, pair := range map[string][2]float64{
		"the mean of uniform values":    {ofMean, math.Sqrt(1.0 / 12 / n)},
		"repeated values count as one":  {ofAlike, math.Sqrt(1.0 / 12 / (n / repeats))},
		"a quantile of uniform density": {ofQuantile, math.Sqrt(0.99 * 0.01 / n)},
	} {
		if near := math.Abs(pair[0]/pair[1]-1) < 0.25; !near {
			t.Errorf("%s: got %.3g, want %.3g", name, pair[0], pair[1])
		}
	}
	if value, err := quantile([]float64{3}, 0.99); value != 3 || err != 0 {
		t.Errorf("one value gives %v ± %v", value, err)
	}
}
