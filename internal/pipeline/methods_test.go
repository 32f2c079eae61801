package pipeline

import (
	"bytes"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ninferkit/format/quant"
	"ninferkit/internal/arch"
	"ninferkit/internal/calibration"
	"ninferkit/internal/fixture"
	"ninferkit/recipes"
)

// randomStatistics writes statistics for every input of a model's text. Inputs
// whose name contains rare see three tokens, and widen is added to each width.
func randomStatistics(t *testing.T, model, rare string, widen int) string {
	config := must(os.ReadFile(filepath.Join(model, "config.json")))
	var out bytes.Buffer
	w, seen, random := calibration.NewWriter(&out), map[string]bool{}, rand.New(rand.NewPCG(1, 2))
	for _, p := range must(arch.FromCheckpoint(config, []string{"text"})).Parameters() {
		if len(p.Inputs) == 0 || seen[p.Inputs[0]] {
			continue
		}
		seen[p.Inputs[0]] = true
		width := int(p.Shape[1]) + widen
		x, sums := make([]float32, width*width), calibration.NewSums(p.Inputs[0], width)
		if strings.Contains(p.Inputs[0], rare) {
			x = x[:3*width]
		}
		for i := 1; i < len(x); i++ {
			x[i] = x[i-1]/2 + random.Float32() - 0.5
		}
		sums.Add(x)
		if err := w.Write(sums); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return writeTemp(t, "m.stats", out.String())
}

func TestGPTQIsReproducibleAndNamesItsFallbacks(t *testing.T) {
	options := tiny(t, "qwen3_6_35b_a3b")
	options.Model, options.Method, options.Threads = fixture.Path(t, "models", "tiny-moe"), recipes.GroupedGPTQ, 1
	options.Sources = map[string]string{CalibrationSource: randomStatistics(t, options.Model, "layers/1/moe/experts/2/", 0)}
	options.Lock = filepath.Join(t.TempDir(), "lock")
	report, file := convert(t, options)
	var fallbacks []Fallback
	for _, m := range report.Methods {
		fallbacks = append(fallbacks, m.Fallbacks...)
		if grouped := m.Format.GroupSize() > 0; grouped != (m.Method == recipes.GroupedGPTQ) {
			t.Errorf("%s is %s by %s", m.Parameters[0], m.Format, m.Method)
		}
	}
	want := []Fallback{{"text/layers/1/moe/experts/2/down", fewTokens}, {"text/token_embedding", noStatistics}}
	if !slices.Equal(fallbacks, want) || len(report.Notes) != 2 || !bytes.Contains(file.Directory().Provenance, []byte(`"methods":["grouped_gptq"]`)) {
		t.Errorf("fallbacks %v, notes %q, provenance %s", fallbacks, report.Notes, file.Directory().Provenance)
	}

	options.Out, options.Threads, options.Locked = filepath.Join(t.TempDir(), "m.ninfer"), 5, true
	convert(t, options) // the lock holds it to the same bytes
	options.Force, options.Sources[CalibrationSource] = true, randomStatistics(t, options.Model, "experts/3/", 0)
	_, err := Convert(t.Context(), options)
	wantError(t, err, "drifted", "source calibration")
}

func TestSearchSparesTheColumnsThatTheCarrierMarks(t *testing.T) {
	const hidden, loud, layer = 128, 5, textPrefix + "layers.3.self_attn."
	errorOfKey := func(mark bool) (sum float64) {
		v := newVariant(t)
		key, value := v.tensors[layer+"k_proj.weight"].data, v.tensors[layer+"v_proj.weight"].data
		for i := loud; mark && i < len(value)/2; i += hidden {
			clear(value[2*i:][:2])
		}
		options := tiny(t, "qwen3_6_27b")
		options.Model, options.Method = v.save(t), recipes.GroupedSearch
		_, file := convert(t, options)
		source, stored := make([]float32, len(key)/2), must(file.Values("text/layers/3/attention/key"))
		quant.DTypeBF16.Widen(source, key)
		for i := loud; i < len(source); i += hidden {
			sum += math.Pow(float64(source[i]-stored[i]), 2)
		}
		return sum
	}
	if plain, marked := errorOfKey(false), errorOfKey(true); marked > plain/2 {
		t.Errorf("a column's squared error is %g when the value projection marks it, and %g otherwise", marked, plain)
	}
}

func TestStatisticsThatCannotBeUsed(t *testing.T) {
	model := fixture.Path(t, "models", "tiny-dense")
	damaged := must(os.ReadFile(randomStatistics(t, model, "none", 0)))
	damaged[100]++
	tests := []struct{ name, path, want string }{
		{"none", "", "needs --source calibration=STATS"},
		{"another kind of file", writeTemp(t, "text", "some text for calibrating"), "not a file of statistics"},
		{"another model's", randomStatistics(t, model, "none", 1), "is of another model"},
		{"too few tokens throughout", randomStatistics(t, model, "text", 0), "longer text"},
		{"a damaged block", writeTemp(t, "damaged", string(damaged)), "fail their checksum"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			options := tiny(t, "qwen3_6_27b")
			if options.Method = recipes.GroupedGPTQ; tt.path != "" {
				options.Sources = map[string]string{CalibrationSource: tt.path}
			}
			_, err := Convert(t.Context(), options)
			wantError(t, err, tt.want)
			if left := folderContents(filepath.Dir(options.Out)); len(left) > 0 {
				t.Errorf("%d files were left", len(left))
			}
		})
	}
}
