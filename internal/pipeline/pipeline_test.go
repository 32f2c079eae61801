package pipeline

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/checkpoint/synth"
)

const mtpFromOther = "{version: 1, rules: [{match: 'mtp/*', source: other}]}"

func TestRefusesBadInput(t *testing.T) {
	const down = textPrefix + "layers.1.mlp.down_proj.weight"
	tests := []struct {
		name   string
		change func(*variant, *Options)
		want   []string
	}{
		{"all faults come together", func(v *variant, _ *Options) {
			delete(v.files, roleTemplate)
			delete(v.tensors, "lm_head.weight")
			delete(v.tensors, "mtp.fc.weight")
			v.tensors[down].Shape = []int64{256, 128}
		}, []string{"--resource chat_template.jinja=PATH", `no tensor "lm_head.weight"`, `no tensor "mtp.fc.weight"`, down + `" has shape [256 128]`, "implies [128 256]"}},
		{"a component without weights", func(v *variant, _ *Options) { v.dropTensors("mtp.") },
			[]string{"has no mtp weights", "drop mtp from --components", "--source other=PATH"}},
		{"FP8 weights", func(v *variant, _ *Options) {
			v.tensors[down].DType, v.tensors[down].data = "F8_E4M3", make([]byte, 128*256)
		}, []string{down + `" is F8_E4M3`}},
		{"a NaN", func(v *variant, _ *Options) { copy(v.tensors[down].data[2*(3*256+5):], "\xc0\x7f") },
			[]string{down, "NaN", "row 3"}},
		{"an infinity in a tensor that is only copied", func(v *variant, _ *Options) { copy(v.tensors["mtp.norm.weight"].data, "\x80\x7f") },
			[]string{"mtp.norm.weight"}},
		{"bad resources", func(v *variant, _ *Options) {
			v.files[roleTemplate], v.files[roleGeneration], v.files[roleTokenizer] = "", "[]", "\xff"
		}, []string{"chat_template.jinja is empty", "generation_config.json is not a JSON object", "tokenizer.json is not UTF-8"}},
		{"a tokenizer that is not JSON", func(v *variant, _ *Options) { v.files[roleTokenizer] = "<html>" }, []string{"the tokenizer from"}},
		{"more tokens than rows", func(v *variant, _ *Options) { v.replace("config.json", `"vocab_size": 2048`, `"vocab_size": 2000`) },
			[]string{"has 2033 tokens but the model's vocab_size is 2000"}},
		{"a preprocessor for other patches", func(v *variant, _ *Options) { v.replace(roleVideos, `"patch_size": 16`, `"patch_size": 14`) },
			[]string{"video_preprocessor_config.json: patch_size must be 16"}},
		{"a resource of an unselected component", func(_ *variant, o *Options) {
			o.Components, o.Resources = nil, map[string]string{roleImages: "x"}
		}, []string{"--resource preprocessor_config.json: the selected components have only"}},
		{"a resource that does not exist", func(_ *variant, o *Options) { o.Resources = map[string]string{roleTemplate: "mine/qwen3_6.jinja"} },
			[]string{"--resource chat_template.jinja", "qwen3_6.jinja"}},
		{"a proposal beyond the vocabulary", func(_ *variant, o *Options) { o.Proposal = true }, []string{"131072", "--proposal-rows"}},
		{"a proposal beyond the tokens", func(_ *variant, o *Options) { o.Proposal, o.ProposalRows = true, 2034 }, []string{"only 2033 tokens"}},
		{"a ranking of another size", func(_ *variant, o *Options) {
			o.Proposal, o.ProposalRows, o.Ranking = true, 8, writeTemp(t, "r.i64", "1234567\x00")
		}, []string{"has 8 bytes", "rows of 2048"}},
		{"a second source of other geometry", func(_ *variant, o *Options) {
			other := newVariant(t)
			other.replace("config.json", `"num_attention_heads": 4`, `"num_attention_heads": 8`)
			o.Sources, o.Override = map[string]string{"other": other.save(t)}, writeTemp(t, "o.yaml", mtpFromOther)
		}, []string{"cannot supply mtp/layers/0/attention/query", "8 query", "4 query"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			v, options := newVariant(t), tiny(t, "qwen3_6_27b", "text", "vision", "mtp")
			tt.change(v, &options)
			options.Model = v.save(t)
			_, err := Convert(t.Context(), options)
			for _, want := range tt.want {
				if err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v\nwant %q", err, want)
				}
			}
			if left := must(os.ReadDir(filepath.Dir(options.Out))); len(left) > 0 {
				t.Errorf("left %v", left)
			}
		})
	}
}

func TestVariantsGiveTheSameFile(t *testing.T) {
	want, _ := convert(t, tiny(t, "qwen3_6_27b", "text", "mtp"))
	tests := map[string]func(*variant, *Options){
		"one shard in another folder, one thread": func(_ *variant, o *Options) { o.Threads = 1 },
		"other prefixes": func(v *variant, _ *Options) {
			for name, tensor := range maps.Clone(v.tensors) {
				delete(v.tensors, name)
				v.tensors[strings.Replace(name, textPrefix, "model.", 1)] = tensor
			}
		},
		"F32 tensors": func(v *variant, _ *Options) {
			for _, tensor := range v.tensors {
				if narrow := tensor.data; tensor.DType == "BF16" {
					tensor.DType, tensor.data = "F32", nil
					for word := range slices.Chunk(narrow, 2) {
						tensor.data = append(tensor.data, 0, 0, word[0], word[1])
					}
				}
			}
		},
	}
	for name, change := range tests {
		t.Run(name, func(t *testing.T) {
			v, options := newVariant(t), tiny(t, "qwen3_6_27b", "text", "mtp")
			change(v, &options)
			options.Model = v.save(t)
			if got, _ := convert(t, options); got.Files[0].SHA256 != want.Files[0].SHA256 {
				t.Error("the files differ")
			}
		})
	}
}

func TestTakesAComponentFromAnotherSource(t *testing.T) {
	_, want := convert(t, tiny(t, "qwen3_6_27b", "text", "mtp"))
	v, options := newVariant(t), tiny(t, "qwen3_6_27b", "text", "mtp")
	v.dropTensors("mtp.")
	options.Sources = map[string]string{"other": options.Model, "idle": "never opened"}
	options.Model, options.Override = v.save(t), writeTemp(t, "o.yaml", mtpFromOther)
	report, got := convert(t, options)
	if !slices.Equal(must(got.Values("mtp/input_projection")), must(want.Values("mtp/input_projection"))) {
		t.Error("the MTP head is not the other source's")
	}
	if len(report.Sources) != 2 || report.Sources[1].Name != "other" || !strings.Contains(report.Notes[0], "--source idle has no effect") {
		t.Errorf("%d sources, notes %q", len(report.Sources), report.Notes)
	}
}

func TestRowsOfATakeKeepTheirPlace(t *testing.T) {
	const gate = "text/layers/3/attention/gate" // four runs of q_proj, two of them cut
	_, whole := convert(t, tiny(t, "bf16"))
	options := tiny(t, "bf16")
	options.Override = writeTemp(t, "o.yaml", "{version: 1, rules: [{match: "+gate+", rows: [100, 700], format: fp32}]}")
	if _, cut := convert(t, options); !slices.Equal(must(cut.Values(gate)), must(whole.Values(gate))) {
		t.Error("the values differ")
	}
}

func TestSyntheticSourceEqualsItsStoredCopy(t *testing.T) {
	streamed, stored := tiny(t, "qwen3_6_27b", "text", "vision", "mtp"), tiny(t, "qwen3_6_27b", "text", "vision", "mtp")
	config := filepath.Join(streamed.Model, "config.json")
	streamed.Model, stored.Model = "synth:"+config, t.TempDir()
	if err := must(synth.Open(config, 0)).Write(t.Context(), stored.Model, nil); err != nil {
		t.Fatal(err)
	}
	a, _ := convert(t, streamed)
	b, _ := convert(t, stored)
	if a.Files[0].SHA256 != b.Files[0].SHA256 || len(a.Repairs)+len(a.Sources[0].UnusedTensors) > 0 {
		t.Errorf("files %v and %v, repairs %v, unused %v", a.Files, b.Files, a.Repairs, a.Sources[0].UnusedTensors)
	}
}

func TestReplacesOnlyWithForce(t *testing.T) {
	for _, suffix := range []string{"", ".part-0002", ReportSuffix} {
		options := tiny(t, "qwen3_6_27b")
		options.MaxFileBytes, options.Out = 400000, strings.TrimSuffix(writeTemp(t, "m.ninfer"+suffix, "mine"), suffix)
		_, err := Convert(t.Context(), options)
		left := folderContents(filepath.Dir(options.Out))
		if !errors.Is(err, os.ErrExist) || !strings.Contains(err.Error(), "--force") || !maps.Equal(left, map[string]string{"m.ninfer" + suffix: "mine"}) {
			t.Errorf("m.ninfer%s: error %v, %d files", suffix, err, len(left))
		}
		options.Force = true
		if convert(t, options); string(must(os.ReadFile(options.Out+suffix))) == "mine" {
			t.Errorf("m.ninfer%s was not replaced", suffix)
		}
	}
}

func TestCancellingKeepsTheOldArtifact(t *testing.T) {
	for _, when := range []string{"converting", "hashing"} {
		ctx, cancel := context.WithCancel(t.Context())
		options := tiny(t, "qwen3_6_27b")
		options.Force, options.Out = true, writeTemp(t, "m.ninfer", "old")
		options.Progress = func(stage string, _, _ int64) {
			if stage == when {
				cancel()
			}
		}
		_, err := Convert(ctx, options)
		if left := folderContents(filepath.Dir(options.Out)); !errors.Is(err, context.Canceled) || !maps.Equal(left, map[string]string{"m.ninfer": "old"}) {
			t.Errorf("while %s: error %v, %d files", when, err, len(left))
		}
		cancel()
	}
}
