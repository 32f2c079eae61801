package diff

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/artifact/artifacttest"
	"ninferkit/internal/pipeline"
)

func compare(t *testing.T, a, b string) *Result {
	return artifacttest.Must(Compare(t.Context(), artifacttest.Open(t, a), artifacttest.Open(t, b), Options{}))
}

func convert(t *testing.T, rules string, edits ...func(*pipeline.Options)) string {
	options := artifacttest.Tiny(t, "", rules)
	for _, edit := range edits {
		edit(&options)
	}
	return artifacttest.Convert(t, options)
}

func TestPackingMakesNoDifference(t *testing.T) {
	repacked := convert(t, `{match: "*", separate: true}, {match: text/*/input_norm, group: true},
		{match: text/layers/0/mlp/down, rows: [5, 77], format: q5_g64_fp16}`, func(o *pipeline.Options) { o.MaxFileBytes = 300_000 })
	if r := compare(t, convert(t, ""), repacked); !r.Equal || r.EqualParameters != 122 {
		t.Errorf("got %+v", r)
	}
}

func TestMeasuresAsAPlainLoopDoes(t *testing.T) {
	const name = "text/layers/0/mlp/up"
	a, b := convert(t, ""), convert(t, `{match: `+name+`, rows: [3, 200], format: fp8_e4m3fn_row_bf16}, {match: text/final_norm, format: fp32}`)
	xs, ys := artifacttest.Must(artifacttest.Open(t, a).Stored.Values(name)), artifacttest.Must(artifacttest.Open(t, b).Stored.Values(name))
	want := Parameter{Name: name, FormatA: "q4_g64_fp16", FormatB: "q4_g64_fp16+fp8_e4m3fn_row_bf16", Elements: 256 * 128}
	var normA, normB, distance float64
	for i := range xs {
		x, y := float64(xs[i]), float64(ys[i])
		normA, normB, distance, want.Max = math.Hypot(normA, x), math.Hypot(normB, y), math.Hypot(distance, x-y), max(want.Max, math.Abs(x-y))
		if x != y {
			want.Changed++
		}
	}
	r := compare(t, a, b)
	if len(r.Parameters) != 2 || math.Abs(r.Parameters[1].Relative-distance/max(normA, normB)) > 1e-9 {
		t.Fatalf("got %+v, want a relative difference of %g", r, distance/max(normA, normB))
	}
	want.Relative = r.Parameters[1].Relative
	if widened := (Parameter{Name: "text/final_norm", FormatA: "bf16", FormatB: "fp32", Elements: 128}); !slices.Equal(r.Parameters, []Parameter{widened, want}) {
		t.Errorf("got %+v, want %+v and %+v", r.Parameters, widened, want)
	}
}

func TestOneNaNIsOneChange(t *testing.T) {
	a, b := convert(t, ""), convert(t, "")
	artifacttest.Patch(t, b, "text/final_norm", 0, 0xC0, 0x7F)
	if r := compare(t, a, b); len(r.Parameters) != 1 || r.Parameters[0].Changed != 1 || r.Parameters[0].Relative != 0 || r.Equal {
		t.Errorf("got %+v", r)
	}
}

func TestSettings(t *testing.T) {
	template := filepath.Join(t.TempDir(), "t.jinja")
	artifacttest.Check(t, os.WriteFile(template, []byte("{% for m in messages %}{{ m.content }}{% endfor %}"), 0o600))
	b := convert(t, `{match: text/layers/0/mlp/down, activation_policy: AllowA8}`, func(o *pipeline.Options) {
		o.Name, o.Components, o.ProposalRows, o.Resources = "other", []string{"text", "mtp"}, 512, map[string]string{"chat_template.jinja": template}
	})
	data := strings.Replace(string(artifacttest.Must(os.ReadFile(b))), `"rope_theta":1`, `"rope_theta":2`, 1)
	artifacttest.Check(t, os.WriteFile(b, []byte(data), 0o600))

	r := compare(t, convert(t, ""), b)
	var got []string
	for _, s := range r.Settings {
		got = append(got, s.Kind+" "+s.Name)
	}
	want := []string{
		"name of the model", "component proposal", "resource text/chat_template.jinja", "config text.rope_parameters.rope_theta", "component vision",
		"use text/layers/0/mlp/down at text/layers/0/mlp/product", "size proposal/head", "size proposal/token_ids",
	}
	if !slices.Equal(got, want) || len(r.OnlyInB) > 0 || r.OnlyInA[0] != "vision/patch_embedding" || len(r.Parameters) > 0 {
		t.Errorf("got %q in %+v", got, r)
	}
	var text strings.Builder
	artifacttest.Check(t, r.Write(&text, 3))
	if !strings.Contains(text.String(), "and 5 more") {
		t.Errorf("got:\n%s", &text)
	}
}
