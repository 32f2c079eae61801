// Package evaluation holds the result of measuring an artifact's quality, and the
// file in which results travel beside the artifact.
//
// The package measure makes results. This one does not import the runtime, so that
// the converter can quote them.
package evaluation

import (
	"fmt"
	"math"
)

// Version changes only when a member of [Result] is removed or changes its meaning.
const Version = 1

// A Result is one evaluation. It holds no path and no time. Each member that ends in
// Error is the standard error of the one before it.
type Result struct {
	Version  int      `json:"eval_version"`
	Artifact Artifact `json:"artifact"`
	Text     Text     `json:"text"`
	Setup

	Scored          int     `json:"scored_tokens"`
	MeanNLL         float64 `json:"mean_nll"`
	Perplexity      float64 `json:"perplexity"`
	PerplexityError float64 `json:"perplexity_error"`

	*Comparison // nil without a reference
}

// An Artifact is named by its file, and identified by the id in its header.
type Artifact struct {
	File string `json:"file"`
	ID   string `json:"artifact_id"`
}

// A Text is what was scored.
type Text struct {
	File   string `json:"file"`
	SHA256 string `json:"sha256"`
	Tokens int    `json:"tokens"`
}

// A Setup is all else that the figures depend on.
type Setup struct {
	Context int    `json:"context"`
	Stride  int    `json:"stride"`
	Backend string `json:"backend"`
	Exact   bool   `json:"exact"`
	KVType  string `json:"kv_dtype"`
	A8      bool   `json:"a8"`
}

// A Comparison says how far the artifact's predictions are from a reference's.
// Divergences are KL(reference || artifact), in nats.
type Comparison struct {
	Reference           Artifact `json:"reference"`
	ReferencePerplexity float64  `json:"reference_perplexity"`
	// The ratio is taken token by token, so its error is far below either perplexity's.
	PerplexityRatio      float64 `json:"perplexity_ratio"`
	PerplexityRatioError float64 `json:"perplexity_ratio_error"`

	MeanKLD      float64 `json:"mean_kld"`
	MeanKLDError float64 `json:"mean_kld_error"`
	P99KLD       float64 `json:"p99_kld"`
	P99KLDError  float64 `json:"p99_kld_error"`
	MaxKLD       float64 `json:"max_kld"`

	Top1Agreement      float64 `json:"top1_agreement"`
	Top1AgreementError float64 `json:"top1_agreement_error"`
}

// A Figure is a measure and its value, spelled for people.
type Figure struct{ Name, Value string }

// Figures lists what was measured, the most telling first.
func (r *Result) Figures() []Figure {
	perplexity := Figure{"Perplexity", withError(r.Perplexity, r.PerplexityError)}
	if r.Comparison == nil {
		return []Figure{perplexity}
	}
	return []Figure{
		{"Mean KL divergence", withError(r.MeanKLD, r.MeanKLDError)},
		{"99th-percentile KL", withError(r.P99KLD, r.P99KLDError)},
		{"Top-1 agreement", withError(100*r.Top1Agreement, 100*r.Top1AgreementError) + " %"},
		perplexity,
		{"Perplexity / reference's", withError(r.PerplexityRatio, r.PerplexityRatioError)},
	}
}

// Method says in one line how the text was scored.
func (r *Result) Method() string {
	method := fmt.Sprintf("%d tokens, context %d, stride %d, %s KV, %s", r.Scored, r.Context, r.Stride, r.KVType, r.Backend)
	if r.Exact {
		method += ", exact"
	}
	if r.A8 {
		method += ", 8-bit activations"
	}
	return method
}

// withError shows two digits of the error, and the value to the same place, but to
// four digits at least.
func withError(value, err float64) string {
	if err <= 0 {
		return fmt.Sprintf("%.6g ± 0", value)
	}
	leading := func(x float64) int { return int(math.Floor(math.Log10(max(x, 1e-9)))) }
	places := max(1-leading(err), 3-leading(value), 0)
	return fmt.Sprintf("%.*f ± %.*f", places, value, places, err)
}
