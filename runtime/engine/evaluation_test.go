package engine_test

import (
	"errors"
	"math"
	"testing"

	"ninferkit/internal/evaluation"
	"ninferkit/internal/evaluation/measure"
	"ninferkit/internal/fixture"
	"ninferkit/runtime/engine"
)

// The test is here, and not with package measure, so that it runs on GPUs.
func TestEvaluationMatchesTransformers(t *testing.T) {
	want := fixture.JSON[evaluation.Result](t, "reference", "evaluation.json")
	options := measure.Options{
		Artifact: convert(t, fixture.Path(t, "models", moe), "bf16"), Reference: convertTiny(t, "bf16"),
		Text: fixture.Read(t, "reference", dense, "heldout.txt"), Context: want.Context, Stride: want.Stride,
		MaxSpill: 8 << 20, // three turns
	}
	onDevices(t, "exact cuda", func(t *testing.T, opts engine.Options) {
		options.Engine = opts
		got, err := measure.Run(t.Context(), options)
		if errors.Is(err, engine.ErrNoGPU) {
			fixture.NoGPU(t, err)
		} else if err != nil {
			t.Fatal(err)
		}
		// A GPU rounds its operands to BF16, which moves single tokens more than means.
		ofMeans, ofTokens := 0.01, 0.1
		if opts.Exact {
			ofMeans, ofTokens = 1e-5, 1e-4
		}
		for name, figure := range map[string][3]float64{
			"scored tokens":        {float64(got.Scored), float64(want.Scored), 0},
			"perplexity":           {got.Perplexity, want.Perplexity, ofMeans},
			"reference perplexity": {got.ReferencePerplexity, want.ReferencePerplexity, ofMeans},
			"perplexity ratio":     {got.PerplexityRatio, want.Perplexity / want.ReferencePerplexity, ofMeans},
			"mean KL":              {got.MeanKLD, want.MeanKLD, ofMeans},
			"top-1 agreement":      {got.Top1Agreement, want.Top1Agreement, 2 * ofMeans},
			"99th percentile":      {got.P99KLD, want.P99KLD, ofTokens},
			"largest KL":           {got.MaxKLD, want.MaxKLD, ofTokens},
		} {
			t.Logf("%s: %.8g against %.8g", name, figure[0], figure[1])
			if near := math.Abs(figure[0]/figure[1]-1) <= figure[2]; !near {
				t.Errorf("%s is not within %g", name, figure[2])
			}
		}
	})
}
