// Package measure scores a text with an artifact, alone or against a reference.
//
// The two are never open together. The reference's logits wait in a temporary file
// of bounded size, and a text that overflows it is scored in turns. Nothing is
// rounded or cut off on the way, so a divergence covers the whole vocabulary.
package measure

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/artifact"
	"ninferkit/internal/evaluation"
	"ninferkit/internal/logits"
	"ninferkit/internal/tokenizer"
	"ninferkit/runtime/engine"
)

// Defaults for the zero values of [Options].
const (
	DefaultContext  = 4096
	DefaultMaxSpill = 8 << 30
)

// Options describe an evaluation.
type Options struct {
	Artifact  string
	Reference string // may be empty
	Text      []byte
	TextName  string

	Context  int   // if 0, DefaultContext or what the models allow
	Stride   int   // if 0, half the context
	MaxSpill int64 // the most bytes in the temporary file

	// Engine is for the artifact. The reference always has a BF16 cache and no
	// 8-bit activations, so that what those cost is measured too.
	Engine engine.Options
	// Progress, if set, is told how many tokens are scored, by both models together.
	Progress func(done, total int64)
}

// A subject is an artifact that is not open.
type subject struct {
	evaluation.Artifact
	path         string
	tokens       []int32 // of the text
	vocabulary   int
	maxPositions int
}

func readSubject(path, text string) (*subject, error) {
	file, err := format.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	config, configErr := artifact.ReadText(file.Directory())
	vocabulary, vocabularyErr := file.Resource(arch.ComponentText, "tokenizer.json")
	settings, settingsErr := file.Resource(arch.ComponentText, "tokenizer_config.json")
	if err := cmp.Or(configErr, vocabularyErr, settingsErr); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	codec, err := tokenizer.Load(vocabulary, settings)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &subject{
		Artifact: evaluation.Artifact{File: filepath.Base(path), ID: file.ID().String()},
		path:     path, tokens: codec.Encode(text), vocabulary: codec.Count(), maxPositions: config.Text.MaxPositions,
	}, nil
}

// A run is an evaluation in progress.
type run struct {
	Options
	artifact, reference *subject
	info                engine.Info // of the artifact's engine
	done, total         int64

	// For each token but the first.
	nll, referenceNLL, divergence, agreement []float64
}

// Run evaluates an artifact.
func Run(ctx context.Context, opts Options) (*evaluation.Result, error) {
	r := &run{Options: opts}
	if err := r.prepare(); err != nil {
		return nil, err
	}
	scored := len(r.artifact.tokens) - 1
	r.nll, r.total = make([]float64, scored), int64(scored)
	windows := planWindows(scored+1, r.Context, r.Stride)
	var err error
	if r.reference == nil {
		err = r.score(ctx, r.artifact, r.Engine, windows, r.scoreAlone)
	} else {
		err = r.compare(ctx, windows)
	}
	if err != nil {
		return nil, err
	}
	return r.result()
}

// prepare reads the artifacts' descriptions, and settles the windows' size.
func (r *run) prepare() (err error) {
	if r.artifact, err = readSubject(r.Artifact, string(r.Text)); err != nil {
		return err
	}
	limit := r.artifact.maxPositions
	if r.Reference != "" {
		if r.reference, err = readSubject(r.Reference, string(r.Text)); err != nil {
			return err
		}
		if r.reference.vocabulary != r.artifact.vocabulary || !slices.Equal(r.reference.tokens, r.artifact.tokens) {
			return fmt.Errorf("%s and %s have different tokenizers; compare with another conversion of the same model", r.Artifact, r.Reference)
		}
		limit = min(limit, r.reference.maxPositions)
	}
	r.Context = cmp.Or(r.Context, min(DefaultContext, limit))
	r.Stride = cmp.Or(r.Stride, r.Context/2)
	switch tokens := len(r.artifact.tokens); {
	case tokens < 2:
		return fmt.Errorf("%s has %d tokens, and scoring needs at least 2", r.TextName, tokens)
	case r.Context > limit:
		return fmt.Errorf("--context %d is more than the model's limit of %d", r.Context, limit)
	case r.Stride < 1 || r.Stride >= r.Context:
		return fmt.Errorf("--stride must be at least 1 and less than the context of %d, not %d", r.Context, r.Stride)
	}
	return nil
}

// compare lets the two models take turns at as many tokens as the spill holds.
func (r *run) compare(ctx context.Context, windows []window) (err error) {
	held, err := newSpill(cmp.Or(r.MaxSpill, DefaultMaxSpill), r.artifact.vocabulary)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, held.close()) }()
	n := len(r.nll)
	r.referenceNLL, r.divergence, r.agreement = make([]float64, n), make([]float64, n), make([]float64, n)
	r.total *= 2
	plain := r.Engine
	plain.KVType, plain.A8 = "bf16", "off"
	store := func(row *row) error { return held.store(row.index, row.logits) }
	for turn := range inTurns(windows, held.rows) {
		if err := r.score(ctx, r.reference, plain, turn, store); err != nil {
			return err
		}
		if err := r.score(ctx, r.artifact, r.Engine, turn, func(row *row) error { return r.scoreAgainst(row, held) }); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) scoreAlone(row *row) error {
	r.nll[row.index] = logits.LogSumExp(row.logits) - float64(row.logits[r.artifact.tokens[row.index+1]])
	return nil
}

func (r *run) scoreAgainst(row *row, held *spill) error {
	row.reference = slices.Grow(row.reference[:0], len(row.logits))[:len(row.logits)]
	if err := held.load(row.index, row.reference); err != nil {
		return err
	}
	i, next := row.index, r.artifact.tokens[row.index+1]
	own, reference, divergence := diverge(row.logits, row.reference)
	r.nll[i], r.referenceNLL[i], r.divergence[i] = own-float64(row.logits[next]), reference-float64(row.reference[next]), divergence
	if logits.Argmax(row.logits) == logits.Argmax(row.reference) {
		r.agreement[i] = 1
	}
	return nil
}

func (r *run) result() (*evaluation.Result, error) {
	result := &evaluation.Result{
		Version: evaluation.Version, Artifact: r.artifact.Artifact, Scored: len(r.nll),
		Text: evaluation.Text{File: r.TextName, SHA256: fmt.Sprintf("%x", sha256.Sum256(r.Text)), Tokens: len(r.artifact.tokens)},
		Setup: evaluation.Setup{
			Context: r.Context, Stride: r.Stride, Backend: r.info.Backend, Exact: r.Engine.Exact, KVType: r.info.KVType, A8: r.info.A8,
		},
	}
	result.MeanNLL, _ = mean(r.nll)
	result.Perplexity, result.PerplexityError = expMean(r.nll)
	sum := result.Perplexity + result.PerplexityError
	if r.reference != nil {
		result.Comparison = r.comparison()
		sum += result.ReferencePerplexity + result.MeanKLD
	}
	if !finite(sum) {
		return nil, errors.New("the perplexity is not finite; check the artifacts with `convert verify`")
	}
	return result, nil
}

func (r *run) comparison() *evaluation.Comparison {
	c := &evaluation.Comparison{Reference: r.reference.Artifact, MaxKLD: slices.Max(r.divergence)}
	excess := make([]float64, len(r.nll))
	for i := range excess {
		excess[i] = r.nll[i] - r.referenceNLL[i]
	}
	c.ReferencePerplexity, _ = expMean(r.referenceNLL)
	c.PerplexityRatio, c.PerplexityRatioError = expMean(excess)
	c.MeanKLD, c.MeanKLDError = mean(r.divergence)
	c.P99KLD, c.P99KLDError = quantile(r.divergence, 0.99)
	c.Top1Agreement, c.Top1AgreementError = mean(r.agreement)
	return c
}
