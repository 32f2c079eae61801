package pipeline

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/x448/float16"
	"golang.org/x/text/encoding/unicode"

	"ninferkit/format/quant"
	"ninferkit/internal/fixture"
)

const (
	layer1  = textPrefix + "layers.1."
	experts = layer1 + "mlp.experts."
)

func (v *variant) renamePrefix(old, with string) {
	for name, tensor := range maps.Clone(v.tensors) {
		if rest, ok := strings.CutPrefix(name, old); ok {
			delete(v.tensors, name)
			v.tensors[with+rest] = tensor
		}
	}
}

// unstack stores one layer's experts, eight of 64 by 128, a tensor each.
func (v *variant) unstack(prefix string) {
	const size = 2 * 64 * 128
	gateUp, down := v.tensors[prefix+"gate_up_proj"].data, v.tensors[prefix+"down_proj"].data
	v.dropTensors(prefix)
	for e := range 8 {
		name := fmt.Sprintf("%s%d.", prefix, e)
		v.tensors[name+"gate_proj.weight"] = &testTensor{DType: "BF16", Shape: []int64{64, 128}, data: gateUp[2*e*size:][:size]}
		v.tensors[name+"up_proj.weight"] = &testTensor{DType: "BF16", Shape: []int64{64, 128}, data: gateUp[(2*e+1)*size:][:size]}
		v.tensors[name+"down_proj.weight"] = &testTensor{DType: "BF16", Shape: []int64{128, 64}, data: down[e*size:][:size]}
	}
}

func floatTensor(values []float32, shape ...int64) *testTensor {
	return &testTensor{DType: "F32", Shape: shape, data: must(binary.Append(nil, binary.LittleEndian, values))}
}

// wantRefusal checks that a conversion fails with every one of these phrases, and leaves nothing.
func wantRefusal(t *testing.T, options Options, phrases ...string) {
	t.Helper()
	_, err := Convert(t.Context(), options)
	for _, want := range phrases {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v\nwant %q", err, want)
		}
	}
	if left := must(os.ReadDir(filepath.Dir(options.Out))); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestPublishedFormsOfAMixtureGiveTheSameFile(t *testing.T) {
	run := func(t *testing.T, model string) *Report {
		options := tiny(t, "qwen3_6_35b_a3b", "text", "vision", "mtp")
		options.Model = model
		report, _ := convert(t, options)
		return report
	}
	want := run(t, fixture.Path(t, "models", "tiny-moe"))
	tests := map[string]func(*variant){
		"single experts in the MTP head and one layer": func(v *variant) {
			v.unstack("mtp.layers.0.mlp.experts.")
			v.unstack(experts)
		},
		"a repeated prefix, with vision inside": func(v *variant) {
			v.renamePrefix(textPrefix, textPrefix+"language_model.")
			v.renamePrefix("model.visual.", textPrefix+"visual.")
		},
		"a config that is silent on MTP": func(v *variant) { v.replace("config.json", `"mtp_num_hidden_layers": 1,`, "") },
		"a config that counts no MTP": func(v *variant) {
			v.replace("config.json", `"mtp_num_hidden_layers": 1`, `"mtp_num_hidden_layers": 0`)
		},
		"a config saved by Notepad": func(v *variant) {
			v.files["config.json"] = "\ufeff" + strings.ReplaceAll(v.files["config.json"], "\n", "\r\n")
		},
		"a config saved by PowerShell": func(v *variant) {
			v.files["config.json"] = must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(v.files["config.json"]))
		},
	}
	for name, change := range tests {
		t.Run(name, func(t *testing.T) {
			v := variantOf(t, "tiny-moe")
			change(v)
			if got := run(t, v.save(t)); got.Files[0].SHA256 != want.Files[0].SHA256 || len(got.Sources[0].UnusedTensors) > 0 {
				t.Errorf("the files differ, or these were not used: %v", got.Sources[0].UnusedTensors)
			}
		})
	}
}

func TestAFlatConfigConvertsAsText(t *testing.T) {
	for model, architecture := range map[string]string{"tiny-dense": "Qwen3_5ForCausalLM", "tiny-moe": "Qwen3_5MoeForCausalLM"} {
		v, options := variantOf(t, model), tiny(t, "bf16")
		options.Model = fixture.Path(t, "models", model)
		want, _ := convert(t, options)
		var config struct {
			Text map[string]any `json:"text_config"`
		}
		if err := json.Unmarshal([]byte(v.files["config.json"]), &config); err != nil {
			t.Fatal(err)
		}
		config.Text["architectures"] = []string{architecture}
		v.files["config.json"] = string(must(json.Marshal(config.Text)))
		v.dropTensors("mtp.") // which the config still announces
		v.dropTensors("model.visual.")
		v.renamePrefix(textPrefix, "model.")
		options.Model, options.Force = v.save(t), true
		options.Out += "2"
		if got, _ := convert(t, options); got.Files[0].SHA256 != want.Files[0].SHA256 {
			t.Errorf("%s: the files differ", model)
		}
	}
}

func TestRefusesWhatTheHeadersContradict(t *testing.T) {
	const output = layer1 + "linear_attn.out_proj."
	asFP8 := func(tensor *testTensor) { tensor.DType, tensor.data = "F8_E4M3", make([]byte, len(tensor.data)/2) }
	tests := []struct {
		name   string
		change func(*variant)
		want   []string
	}{
		{"no vision weights", func(v *variant) { v.dropTensors("model.visual.") }, []string{"has no vision weights", "drop vision", "source: other"}},
		{"a missing expert", func(v *variant) { v.unstack(experts); v.dropTensors(experts + "5.up") }, []string{`no tensor "` + experts + `5.up_proj.weight"`}},
		{"an expert too many", func(v *variant) {
			v.unstack(experts)
			v.tensors[experts+"10.up_proj.weight"] = floatTensor([]float32{0}, 1)
		}, []string{"its config says that num_experts is 8"}},
		{"experts both stacked and single", func(v *variant) { v.tensors[experts+"2.up_proj.weight"] = floatTensor([]float32{0}, 1) }, []string{"hold the same expert"}},
		{"a layer too many", func(v *variant) {
			v.tensors[textPrefix+"layers.4.input_layernorm.weight"] = floatTensor([]float32{0}, 1)
		},
			[]string{"its config says that num_hidden_layers is 4"}},
		{"a bias", func(v *variant) { v.tensors[output+"bias"] = floatTensor([]float32{0}, 1) }, []string{`has the bias "` + output + `bias"`}},
		{"no head, and not tied", func(v *variant) { v.dropTensors("lm_head") }, []string{`no tensor "lm_head.weight"`, "tie_word_embeddings"}},
		{"tied, with a head of its own", func(v *variant) {
			v.replace("config.json", `"tie_word_embeddings": false`, `"tie_word_embeddings": true`)
		},
			[]string{`"lm_head.weight" differs from it`}},
		{"stacked FP8 experts without scales", func(v *variant) { asFP8(v.tensors[experts+"down_proj"]) }, []string{`down_proj_scale_inv" is missing`}},
		{"scales for blocks of another size", func(v *variant) {
			asFP8(v.tensors[output+"weight"])
			v.tensors[output+"weight_scale_inv"] = floatTensor(make([]float32, 16), 2, 8)
		}, []string{"each block of 128 by 128"}},
		{"a NaN scale", func(v *variant) {
			asFP8(v.tensors[output+"weight"])
			v.tensors[output+"weight_scale_inv"] = floatTensor([]float32{1, 1, float32(math.NaN()), 1}, 1, 4)
		}, []string{`weight_scale_inv" scales row 0 by NaN`}},
		{"block scales beside BF16", func(v *variant) { v.tensors[output+"weight_scale_inv"] = floatTensor(make([]float32, 4), 1, 4) }, []string{"has FP8 block scales"}},
		{"integer weights", func(v *variant) {
			v.tensors[output+"weight"] = &testTensor{DType: "I8", Shape: []int64{1}, data: []byte{0}}
		}, []string{"is I8, which cannot be read; supply"}},
		{"another model altogether", func(v *variant) { v.dropTensors(textPrefix) }, []string{"more such faults"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			v, options := variantOf(t, "tiny-moe"), tiny(t, "qwen3_6_35b_a3b", "text", "vision")
			tt.change(v)
			options.Model = v.save(t)
			wantRefusal(t, options, tt.want...)
		})
	}
}

// blockFP8 replaces a tensor with FP8 codes and block scales, and returns the values they stand for.
func (v *variant) blockFP8(name string) (values []float32) {
	tensor := v.tensors[name]
	rank := len(tensor.Shape)
	rows, cols := int(tensor.Shape[rank-2]), int(tensor.Shape[rank-1])
	down, across := (rows+127)/128, (cols+127)/128
	tensor.DType, tensor.data = "F8_E4M3", make([]byte, len(tensor.data)/2)
	scales := make([]float32, len(tensor.data)/rows/cols*down*across)
	for i := range scales {
		scales[i] = float32(i+1) / 1000
	}
	for i := range tensor.data {
		matrix, row, col := i/cols/rows, i/cols%rows, i%cols
		tensor.data[i] = byte(i%0x7F) | byte(i%2)<<7
		values = append(values, quant.E4M3(tensor.data[i])*scales[(matrix*down+row/128)*across+col/128])
	}
	v.tensors[name+"_scale_inv"] = floatTensor(scales, append(slices.Clone(tensor.Shape[:rank-2]), int64(down), int64(across))...)
	return values
}

func TestReadsEachTensorByItsOwnType(t *testing.T) {
	v, options := variantOf(t, "tiny-moe"), tiny(t, "bf16", "text", "vision")
	want := map[string][]float32{
		"vision/layers/0/mlp/fc1":          v.blockFP8("model.visual.blocks.0.mlp.linear_fc1.weight"), // 208 by 144
		"text/layers/1/moe/experts/3/down": v.blockFP8(experts + "down_proj")[3*128*64:][:128*64],
		"text/layers/1/gdn/key":            v.blockFP8(layer1 + "linear_attn.in_proj_qkv.weight")[256*128 : 512*128],
	}
	norm := v.tensors[textPrefix+"norm.weight"]
	norm.DType, norm.data = "F16", nil
	for i := range 128 {
		want["text/final_norm"] = append(want["text/final_norm"], float32(i)/1024)
		norm.data = binary.LittleEndian.AppendUint16(norm.data, float16.Fromfloat32(float32(i)/1024).Bits())
	}
	options.Model = v.save(t)
	options.Override = writeTemp(t, "o.yaml", "{version: 1, rules: [{match: '*', format: fp32}, {match: text/layers/1/gdn/value, format: Q8}]}")
	report, file := convert(t, options)
	for name, values := range want {
		if !slices.Equal(must(file.Values(name)), values) {
			t.Errorf("%s has other values", name)
		}
	}
	if notes := strings.Join(report.Notes, "\n"); !strings.Contains(notes, "quantized a second time, such as text/layers/1/gdn/value, which is FP8") {
		t.Errorf("notes: %s", notes)
	}
}

func TestATiedModelUsesItsEmbedding(t *testing.T) {
	v, options := newVariant(t), tiny(t, "bf16")
	v.dropTensors("lm_head")
	v.replace("config.json", `"tie_word_embeddings": false`, `"tie_word_embeddings": true`)
	options.Model = v.save(t)
	if _, file := convert(t, options); !slices.Equal(must(file.Values("text/output_head")), must(file.Values("text/token_embedding"))) {
		t.Error("the head is not the embedding")
	}
}

func TestTellsOfTensorsThatTheIndexOrTheModelOmits(t *testing.T) {
	head, options := newVariant(t), tiny(t, "bf16", "text", "mtp")
	maps.DeleteFunc(head.tensors, func(name string, _ *testTensor) bool { return !strings.HasPrefix(name, "mtp.") })
	v, index := newVariant(t), map[string]string{}
	v.dropTensors("mtp.")
	v.tensors["value_head.weight"] = floatTensor([]float32{0}, 1)
	for name := range v.tensors {
		index[name] = "model.safetensors"
	}
	v.files["model.safetensors.index.json"] = string(must(json.Marshal(map[string]any{"weight_map": index})))
	v.files["mtp.safetensors"] = folderContents(head.save(t))["model.safetensors"]
	options.Model = v.save(t)
	report, _ := convert(t, options)
	for _, want := range []string{"mtp.safetensors that the index does not list", `no place in the model, such as "value_head.weight"`} {
		if notes := strings.Join(report.Notes, "\n"); !strings.Contains(notes, want) {
			t.Errorf("notes: %s\nwant %q", notes, want)
		}
	}
}

func TestTakesVisionFromAnotherCheckpoint(t *testing.T) {
	_, want := convert(t, tiny(t, "bf16", "text", "vision"))
	v, options := newVariant(t), tiny(t, "bf16", "text", "vision")
	v.dropTensors("model.visual.")
	options.Sources = map[string]string{"other": options.Model}
	options.Model, options.Override = v.save(t), writeTemp(t, "o.yaml", "{version: 1, rules: [{match: 'vision/*', source: other}]}")
	if _, got := convert(t, options); !slices.Equal(must(got.Values("vision/merger/fc2")), must(want.Values("vision/merger/fc2"))) {
		t.Error("the tower is not the other source's")
	}
	other := newVariant(t)
	other.replace("config.json", `"num_heads": 2`, `"num_heads": 4`)
	options.Sources["other"], options.Out = other.save(t), filepath.Join(t.TempDir(), "m.ninfer")
	wantRefusal(t, options, "cannot supply vision/", "4 vision heads")
}

func TestSyntheticMixtureWithADrafter(t *testing.T) {
	options := tiny(t, "qwen3_6_35b_a3b", "text", "dflash")
	options.Model = "synth:" + fixture.Path(t, "models", "tiny-moe")
	wantRefusal(t, options, "--source dflash=PATH")
	options.Sources = map[string]string{"dflash": "synth:" + fixture.Path(t, "models", "tiny-moe-dflash")}
	_, file := convert(t, options)
	router, wins := must(file.Values("text/layers/0/moe/router")), make([]int, 8)
	for token := range slices.Chunk(must(file.Values("text/token_embedding")), 128) {
		scores := make([]float32, len(wins))
		for i, weight := range router {
			scores[i/128] += weight * token[i%128]
		}
		wins[slices.Index(scores, slices.Max(scores))]++
	}
	if slices.Min(wins) < 2048/8/2 {
		t.Errorf("the experts are chosen %v times; each should get at least half of an even share", wins)
	}
}
