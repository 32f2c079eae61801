package gptq_test

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"ninferkit/internal/calibrate"
	"ninferkit/internal/evaluation/measure"
	"ninferkit/internal/fixture"
	"ninferkit/internal/pipeline"
	"ninferkit/internal/tokenizer"
	"ninferkit/recipes"
	"ninferkit/runtime/engine"
)

const sequenceTokens = 256

var onCPU = engine.Options{Device: "cpu"}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// compose lets the model write its own text, from fixed seeds, so that the test
// needs no corpus.
func compose(t *testing.T, artifact string, firstSeed, sequences uint64) (text []byte) {
	options := onCPU
	options.Exact = true
	e, err := engine.Open(t.Context(), artifact, options)
	check(t, err)
	defer e.Close()
	vocabulary, vocabularyErr := e.Resource("tokenizer.json")
	config, configErr := e.Resource("tokenizer_config.json")
	check(t, cmp.Or(vocabularyErr, configErr))
	codec, err := tokenizer.Load(vocabulary, config)
	check(t, err)
	for seed := range sequences {
		sampling := engine.Sampling{Temperature: 1, TopP: 1, Seed: firstSeed + seed}
		g, err := e.Generate(t.Context(), engine.Request{Prompt: codec.Encode("\ndef "), MaxTokens: sequenceTokens, Sampling: sampling})
		check(t, err)
		for token := range g.Tokens() {
			if piece := codec.Bytes(token.ID); !codec.IsSpecial(token.ID) {
				text = append(text, piece...)
			}
		}
	}
	return []byte(string([]rune(string(text)))) // a token may be part of a character
}

func TestMethodsAndFitLowerTheDivergence(t *testing.T) {
	dir := t.TempDir()
	statistics := filepath.Join(dir, "statistics")
	options := pipeline.Options{Model: fixture.Path(t, "models", "tiny-dense"), Sources: map[string]string{"calibration": statistics}}
	convert := func(recipe string, method recipes.Method) pipeline.File {
		options.Recipe, options.Method, options.Out = recipe, method, filepath.Join(t.TempDir(), "m.ninfer")
		report, err := pipeline.Convert(t.Context(), options)
		check(t, err)
		return report.Files[0]
	}
	reference, usual := convert("bf16", "").Path, convert("qwen3_6_27b", "")
	_, err := calibrate.Run(t.Context(), calibrate.Options{
		Artifact: reference, Text: compose(t, reference, 100, 24), Out: statistics, Context: sequenceTokens, Engine: onCPU,
	})
	check(t, err)
	options.Out = filepath.Join(dir, "fit.yaml")
	fitted, err := pipeline.Fit(t.Context(), options, usual.Bytes)
	check(t, err)
	check(t, os.WriteFile(options.Out, fitted.Recipe, 0o666))

	unseen := compose(t, reference, 0, 12)
	divergence := func(file pipeline.File) float64 {
		result, err := measure.Run(t.Context(), measure.Options{
			Artifact: file.Path, Reference: reference, Text: unseen,
			Context: sequenceTokens, Stride: sequenceTokens - 1, MaxSpill: 1 << 30, Engine: onCPU,
		})
		check(t, err)
		return result.MeanKLD
	}
	baseline := divergence(usual)
	for _, tt := range []struct {
		name string
		file pipeline.File
		most float64
	}{
		{"fit", convert(options.Out, ""), 1},
		{"grouped_search", convert("qwen3_6_27b", recipes.GroupedSearch), 0.85},
		{"grouped_gptq", convert("qwen3_6_27b", recipes.GroupedGPTQ), 0.55},
	} {
		ratio := divergence(tt.file) / baseline
		t.Logf("%s has %.3f of the divergence of grouped_absmax", tt.name, ratio)
		if ratio >= tt.most || tt.file.Bytes > usual.Bytes {
			t.Errorf("%s: want less than %v, in at most %d bytes; it takes %d", tt.name, tt.most, usual.Bytes, tt.file.Bytes)
		}
	}
}
