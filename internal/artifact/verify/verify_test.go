package verify_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/artifact/artifacttest"
	"ninferkit/internal/artifact/verify"
	"ninferkit/internal/fixture"
	"ninferkit/internal/pipeline"
)

// everyFormat adds FP8, a parameter in two formats, and a divisor to the recipe's four grouped formats.
const everyFormat = `{match: text/layers/1/mlp/down, format: fp8_e4m3fn_row_bf16},
	{match: text/layers/2/mlp/down, rows: [32, 96], format: q8_g32_fp16},
	{match: text/output_head, auxiliaries: {activation_input_divisor: 2.5}}`

// thorough returns options with the report beside path, and with the source that built describes.
func thorough(t *testing.T, path string, built pipeline.Options) verify.Options {
	ids := verify.ProposalIDs(artifacttest.Open(t, path))
	weights := artifacttest.Must(pipeline.OpenWeights(t.Context(), built, ids))
	t.Cleanup(weights.Close)
	return verify.Options{
		Report: artifacttest.Must(os.ReadFile(path + pipeline.ReportSuffix)),
		Source: weights, Sourced: append([]string{"proposal"}, built.Components...),
	}
}

// run returns the names of the checks with that status, and all that would be printed.
func run(t *testing.T, path string, options verify.Options, status verify.Status) (checks, text string) {
	result := artifacttest.Must(verify.Path(t.Context(), path, options))
	var names []string
	for _, c := range result.Checks {
		if c.Status == status {
			names = append(names, c.Name)
		}
	}
	if failed := slices.ContainsFunc(result.Checks, func(c verify.Check) bool { return c.Err() != nil }); failed == result.OK {
		t.Errorf("OK is %t with checks %v", result.OK, result.Checks)
	}
	var out strings.Builder
	artifacttest.Check(t, result.Write(&out))
	return strings.Join(names, " "), out.String()
}

func TestSoundArtifactsPassEverything(t *testing.T) {
	split, moe := artifacttest.Tiny(t, "", everyFormat), artifacttest.Tiny(t, "qwen3_6_35b_a3b", "")
	split.MaxFileBytes = 400_000
	moe.Model, moe.Components = fixture.Path(t, "models", "tiny-moe"), append(moe.Components, "dflash")
	moe.Sources = map[string]string{"dflash": fixture.Path(t, "models", "tiny-moe-dflash")}
	for name, built := range map[string]pipeline.Options{"split": split, "experts and a drafter": moe, "unquantized": artifacttest.Tiny(t, "bf16", "")} {
		t.Run(name, func(t *testing.T) {
			options := thorough(t, artifacttest.Convert(t, built), built)
			var done, total int64
			options.Progress = func(d, t int64) { done, total = d, t }
			if passed, text := run(t, built.Out, options, verify.Passed); passed != "structure bindings resources words id report values" || strings.Contains(text, "warning") {
				t.Errorf("got:\n%s", text)
			}
			if done != total || total == 0 {
				t.Errorf("progress ended at %d of %d", done, total)
			}
		})
	}
}

func TestDamage(t *testing.T) {
	built := artifacttest.Tiny(t, "", everyFormat)
	options := thorough(t, artifacttest.Convert(t, built), built)
	sound := artifacttest.Must(os.ReadFile(built.Out))

	type damage func(t *testing.T, path string)
	patch := func(parameter string, offset int64, data ...byte) damage {
		return func(t *testing.T, path string) { artifacttest.Patch(t, path, parameter, offset, data...) }
	}
	rewrite := func(data []byte) damage {
		return func(t *testing.T, path string) { artifacttest.Check(t, os.WriteFile(path, data, 0o600)) }
	}
	replace := func(old, with string) damage { return rewrite(bytes.Replace(sound, []byte(old), []byte(with), 1)) }
	const hashes = "id report"
	tests := []struct {
		name         string
		damage       damage
		failed, text string
	}{
		{"cut short", rewrite(sound[:len(sound)-1]), "structure", "cut short"},
		{"an unknown layout", replace("row_split_k128_v1", "row_split_k128_v9"), "structure report values", "row_split_k128_v9"},
		{"a renamed parameter", replace(`"text/final_norm"`, `"text/final_nrom"`), "bindings " + hashes, `"text/final_norm" is missing`},
		{"a config that does not fit", replace(`"intermediate_size":256`, `"intermediate_size":128`), "bindings " + hashes, "the config implies"},
		{"a use at another input", replace(`"text/final_hidden"`, `"text/final_hiddem"`), "bindings " + hashes, "no use"},
		{"a broken resource", replace(`"add_bos_token"`, `?add_bos_token"`), "resources " + hashes, "tokenizer_config.json is not valid JSON"},
		{"a changed setting", replace(`"A16Only"`, `"AllowA8"`), hashes, "has changed since it was written"},
		{"another id", rewrite(slices.Concat(sound[:16], make([]byte, 16), sound[32:])), hashes, "different conversions"},

		{"legal but wrong codes", patch("text/layers/0/mlp/gate", 64, 0x77, 0x99), hashes + " values", "text/layers/0/mlp/gate: row 1, column 0"},
		{"a legal but wrong scale", patch("text/output_head", -2, 0, 0x3C), hashes + " values", "text/output_head: row 2047"},
		{"a negative scale", patch("text/layers/0/mlp/gate", -1, 0x90), "words " + hashes + " values", "(text/layers/0/mlp/up): row 511"},
		{"the Q8 code -128", patch("mtp/input_projection", 0, 0x80), "words " + hashes + " values", "below -127"},
		{"an FP8 NaN", patch("text/layers/1/mlp/down", 300, 0x7F), "words " + hashes + " values", "row 1: a code is NaN"},
		{"a NaN in a norm", patch("text/final_norm", 6, 0xC0, 0x7F), "words " + hashes + " values", "element 3 is NaN"},
		{"a negative divisor", rewrite(append(slices.Clone(sound[:len(sound)-1]), 0xC0)), "words " + hashes, "-2.5 is not a finite number above 0"},
		{"a repeated token", patch("proposal/token_ids", 0, 9, 0, 0, 0, 9, 0, 0, 0), "words " + hashes + " values", "repeats token 9"},
		{"a token beyond the tokenizer", patch("proposal/token_ids", 0, 0xFF, 7, 0, 0), "words " + hashes + " values", "is 2047, outside"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "m.ninfer")
			rewrite(sound)(t, path)
			tt.damage(t, path)
			if failed, text := run(t, path, options, verify.Failed); failed != tt.failed || !strings.Contains(text, tt.text) {
				t.Errorf("want %q to fail with %q:\n%s", tt.failed, tt.text, text)
			}
		})
	}
}

func TestDamagedParts(t *testing.T) {
	built := artifacttest.Tiny(t, "", "")
	built.MaxFileBytes = 1 << 20
	part := artifacttest.Convert(t, built) + ".part-0001"
	data := artifacttest.Must(os.ReadFile(part))
	data[100] = 1
	artifacttest.Check(t, os.WriteFile(part, data, 0o600))
	if failed, text := run(t, built.Out, verify.Options{}, verify.Failed); failed != "structure" || !strings.Contains(text, "byte 100 is not zero") {
		t.Errorf("bad padding:\n%s", text)
	}
	artifacttest.Check(t, os.Remove(part))
	if failed, text := run(t, built.Out, verify.Options{}, verify.Failed); failed != "structure" || strings.Count(text, "part-0001") != 1 {
		t.Errorf("a missing part is to be named once:\n%s", text)
	}
}

func TestWarnsOfResourcesThatNInferRefuses(t *testing.T) {
	path := artifacttest.Convert(t, artifacttest.Tiny(t, "", ""))
	data := bytes.Replace(artifacttest.Must(os.ReadFile(path)), []byte(`"add_bos_token"`), []byte(`"add_bos_tokem"`), 1)
	artifacttest.Check(t, os.WriteFile(path, data, 0o600))
	if failed, text := run(t, path, verify.Options{NoHashes: true}, verify.Failed); failed != "" || !strings.Contains(text, "warning: tokenizer_config.json") {
		t.Errorf("got:\n%s", text)
	}
}

func TestStopsWhenCancelled(t *testing.T) {
	path := artifacttest.Convert(t, artifacttest.Tiny(t, "", ""))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := verify.Path(ctx, path, verify.Options{Progress: func(int64, int64) { cancel() }}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestNInfersArtifactsPass(t *testing.T) {
	for _, name := range []string{"dense-a8", "dense-edits", "dense-from-reference", "dense-nvfp4", "dense-nvfp4-fp8", "dense-q8", "dense-sharded", "moe"} {
		path := fixture.Upstream(t, "upstream", name+".ninfer")
		options, want := verify.Options{Report: artifacttest.Must(os.ReadFile(path + pipeline.ReportSuffix))}, "structure bindings resources words report"
		if name == "dense-nvfp4" { // the one case of that format's bound
			options, want = thorough(t, path, pipeline.Options{Model: fixture.Path(t, "models", "tiny-dense"), Components: []string{"text"}}), want+" values"
		}
		if passed, text := run(t, path, options, verify.Passed); passed != want {
			t.Errorf("%s:\n%s", name, text)
		}
	}
}
