package pipeline

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ninferkit/internal/fixture"
	"ninferkit/internal/fixture/budget"
)

// llama returns a random checkpoint of that geometry.
func llama(t testing.TB, layers, hidden, intermediate, vocab int) string {
	return synthPrefix + writeTemp(t, "config.json", fmt.Sprintf(`{"architectures":["LlamaForCausalLM"],"num_hidden_layers":%d,"hidden_size":%d,
"intermediate_size":%d,"vocab_size":%d,"num_attention_heads":2,"max_position_embeddings":64}`, layers, hidden, intermediate, vocab))
}

func TestHostileInputsAreRefusedCheaply(t *testing.T) {
	if !budget.Capped(t, 128<<20) {
		return
	}
	huge := writeTemp(t, "huge", "")
	if err := os.Truncate(huge, 200<<20); err != nil {
		t.Fatal(err)
	}
	for want, change := range map[string]func(*Options){
		"may have 128 MiB":      func(o *Options) { o.Resources = map[string]string{roleTokenizer: huge} },
		"may have 8 MiB":        func(o *Options) { o.Resources = map[string]string{roleTemplate: huge} },
		"--lock: " + huge:       func(o *Options) { o.Lock = huge },
		"a synthetic tokenizer": func(o *Options) { o.Model = llama(t, 1, 128, 128, 1<<24) },
		"rows of 1073741824 values": func(o *Options) {
			o.Model = llama(t, 1, 1<<10, 1<<20, 512)
			o.Recipe = writeTemp(t, "r.yaml", "{version: 1, rules: [{match: '*/up', format: q4, group: true, shape: [1, 1073741824]}]}")
		},
	} {
		options := tiny(t, "bf16")
		change(&options)
		_, err := Convert(t.Context(), options)
		wantError(t, err, want)
	}
}

func TestARecipeCannotPassAPathForAFileOnTheHub(t *testing.T) {
	options := tiny(t, writeTemp(t, "r.yaml", "{version: 1, build: {resources: {chat_template.jinja: models/tiny-dense/config.json}}}"))
	options.UseBuild = true
	t.Setenv("HF_HUB_OFFLINE", "1")
	t.Chdir(fixture.Path(t))
	_, err := Convert(t.Context(), options)
	wantError(t, err, "r.yaml:1:", "is also a path from here")
}

func TestALockMayBeSavedAsUTF16(t *testing.T) {
	options := tiny(t, "bf16")
	options.Lock = filepath.Join(t.TempDir(), "m.lock")
	convert(t, options)
	text := strings.Join(strings.Split(string(must(os.ReadFile(options.Lock))), ""), "\x00")
	options.Lock, options.Locked = writeTemp(t, "m.lock", "\xff\xfe"+text+"\x00"), true
	if _, err := Plan(t.Context(), options); err != nil {
		t.Error(err)
	}
}

func converting(t testing.TB, layers, intermediate int) func() {
	options := Options{Model: llama(t, layers, 128, intermediate, 512), Recipe: "llama_q4q5", Out: filepath.Join(t.TempDir(), "m.ninfer"), Force: true, Threads: 1}
	return func() { must(Convert(t.Context(), options)) }
}

func TestMemoryGrowsInProportionToTheLayers(t *testing.T) {
	budget.Proportional(t, func(scale int) func() { return converting(t, 16*scale, 128) })
}

func BenchmarkScaleConvertLayers(b *testing.B) {
	budget.Scale(b, func(scale int) func() { return converting(b, 64*scale, 128) })
}

func BenchmarkScaleConvertWidth(b *testing.B) {
	budget.Scale(b, func(scale int) func() { return converting(b, 4, 16384*scale) })
}
