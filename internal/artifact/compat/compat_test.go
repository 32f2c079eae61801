package compat_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/artifact/artifacttest"
	"ninferkit/internal/artifact/compat"
)

// outline lists what does not simply run, as "engine component status".
func outline(v compat.Verdict) (lines []string) {
	for _, e := range v.Engines {
		for _, c := range e.Components {
			if c.Status != compat.Runs {
				lines = append(lines, fmt.Sprintf("%s %s %s", e.ID, c.Name, c.Status))
			}
			if c.Name == "text" && c.Status == compat.Refused {
				break
			}
		}
	}
	return lines
}

func both(outcome string) []string { return []string{"ninfer " + outcome, "ninfer-4090 " + outcome} }

func everywhere(outcome string) []string {
	return append(both(outcome), "ninferkit "+outcome, "ninferkit-cpu "+outcome)
}

// shallow keeps one layer of each kind, since no engine fixes their number.
func shallow(m *arch.Model) {
	m.Text.Layers, m.Vision.Depth = m.Text.Layers[2:4], 1
	for _, d := range m.Drafters() {
		d.TargetLayers = []int{0}
	}
}

func edited(b artifacttest.Build, rules string, edits ...func(*arch.Model)) artifacttest.Build {
	b.Rules, b.Edit = rules, func(m *arch.Model) {
		shallow(m)
		for _, edit := range edits {
			edit(m)
		}
	}
	return b
}

func recipe(name, components string) artifacttest.Build {
	return artifacttest.Build{Config: artifacttest.Dense.Config, Components: components, Recipe: name}
}

func verdictText(t *testing.T, v compat.Verdict) string {
	var text strings.Builder
	artifacttest.Check(t, v.Write(&text))
	return text.String()
}

func TestPlans(t *testing.T) {
	dense, moe := artifacttest.Dense, artifacttest.MoE
	tests := []struct {
		name  string
		build artifacttest.Build
		want  []string
		text  string
	}{
		{"the official 27B", dense, nil, ""},
		{"the official 35B-A3B", edited(moe, ""), nil, ""},
		{"DFlash2", recipe("qwen3_8_27b", "text,vision,mtp,dflash2"), nil, ""},
		{"A8 is an optional feature", recipe("qwen3_8_27b_a8", "text"), nil, "optional: 8-bit activations"},
		{"split MTP attention needs the fork", recipe("qwen3_6_27b_a8_mtp_q4q5", "text,mtp"), []string{"ninfer mtp refused"}, "needed: MTP attention"},
		{"NVFP4", recipe("qwen3_6_27b_nvfp4", "text"), []string{"ninfer-4090 text not verified"}, "nvfp4"},
		{"NVFP4 with FP8", recipe("qwen3_8_27b_nvfp4", "text"), []string{"ninfer-4090 text not verified"}, "nvfp4"},
		{"another size", artifacttest.Build{Config: "qwen3.5-0.8b", Components: "text", Recipe: "qwen3_6_27b"}, both("text refused"), "hidden_size is 1024, not 5120"},
		{"all in BF16", recipe("bf16", "text"), both("text refused"), "text/layers/0/mlp/down is stored as bf16; it takes q5, q8, nvfp4 or fp8 (and 63 more)"},

		{"Q6 down", edited(dense, `{match: text/*/mlp/down, format: q6_g64_fp16}`), both("text refused"), "stored as q6"},
		{"Q4 down", edited(dense, `{match: text/*/mlp/down, format: q4_g64_fp16}`), both("text not verified"), "is known to take"},
		{"Q8 MLP", edited(dense, `{match: text/*/mlp/*, format: q8_g32_fp16}`), nil, ""},
		{"attention in one Q8 object", edited(dense, `{match: "text/*/attention/{query,key,gate,value}", format: q8_g32_fp16}`), both("text refused"), "2 q4 + 2 q5"},
		{"gate and up apart", edited(dense, `{match: text/*/mlp/up, separate: true}`), both("text refused"), "1 q4 + 1 q4; it takes q4, q8, nvfp4 or fp8 in one object"},
		{"cut rows", edited(dense, `{match: text/layers/0/mlp/down, rows: [0, 64], format: q8_g32_fp16}`), both("text refused"), "cut into 2 pieces"},
		{"a norm in FP32", edited(dense, `{match: mtp/final_norm, format: fp32}`), both("mtp refused"), "must be bf16"},
		{"Q4 embedding", edited(dense, `{match: text/token_embedding, format: q4_g64_fp16}`), both("text refused"), "token_embedding"},
		{"Q4 head", edited(dense, `{match: text/output_head, format: q4_g64_fp16}`), both("text not verified"), "output_head"},
		{"Q8 proposal", edited(dense, `{match: proposal/head, format: q8_g32_fp16}`), both("proposal not verified"), ""},
		{"short proposal", edited(dense, "", func(m *arch.Model) { m.Proposal.Rows = 4096 }), both("proposal not verified"), "rows is 4096, not 131072"},
		{"BF16 vision", edited(dense, `{match: "vision/*", format: bf16}`), both("vision not verified"), ""},
		{"another tower", edited(dense, "", func(m *arch.Model) { m.Vision.Intermediate = 4096 }), both("vision refused"), "4304"},
		{"FP8 shared between kernels", edited(dense, `{match: text/*/mlp/down, format: fp8_e4m3fn_row_bf16, group: true}`), both("text refused"), "shares its fp8 object"},
		{"wide heads", edited(dense, "", func(m *arch.Model) { m.Text.GDN.KeyDim = 256 }), append(both("text refused"), "ninferkit text refused"), "above its limit of 128"},

		{"Q8 experts", edited(moe, `{match: text/*/experts/*, format: q8_g32_fp16}`), nil, ""},
		{"Q4 experts throughout", edited(moe, `{match: text/*/experts/*, format: q4_g64_fp16}`), both("text refused"), "stored as q4 with q4"},
		{"one odd expert", edited(moe, `{match: mtp/*/experts/7/up, format: q4_g64_fp16}`), append(both("mtp refused"), "ninferkit mtp refused"), "mtp/layers/0/moe/experts/*/{gate,up} mixes"},
		{"a and b apart in the 35B", edited(moe, `{match: text/*/a_projection, separate: true}`), both("text refused"), "a_projection"},
		{"Q4 drafter", edited(moe, `{match: "dflash/*/attention/{query,key,value}", format: q4_g64_fp16}`), both("dflash refused"), ""},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			v := compat.Check(&tt.build.Plan(t).Directory, nil)
			if got, text := outline(v), verdictText(t, v); !slices.Equal(got, tt.want) || !strings.Contains(text, tt.text) {
				t.Errorf("got %q, want %q and %q in:\n%s", got, tt.want, tt.text, text)
			}
		})
	}
}

func TestForeignDirectories(t *testing.T) {
	tests := []struct {
		name string
		edit func(*format.Directory)
		want []string
		text string
	}{
		{"an unknown config key", func(d *format.Directory) {
			d.Components[2].Config = []byte(`{"architectures":["Qwen3_5MTP"],"extra":1}`)
		}, both("mtp refused"), `"extra"`},
		{"an unknown component", func(d *format.Directory) {
			d.Components = append(d.Components, format.Component{Name: "audio", Config: []byte("{}")})
		}, everywhere("audio refused"), "unknown component"},
		{"an unknown architecture", func(d *format.Directory) { d.Components[0].Config = []byte(`{"architectures":["X"]}`) }, everywhere("text refused"), `"X"`},
		{"a missing resource", func(d *format.Directory) { d.Components[1].Resources = nil }, everywhere("vision refused"), "preprocessor_config.json is missing"},
		{"a missing parameter", func(d *format.Directory) { d.Bindings = d.Bindings[1:] }, everywhere("text refused"), `"text/token_embedding" is missing`},
		{"a use without a policy", func(d *format.Directory) { d.Uses[0].Policy = "" }, everywhere("text refused"), "no use with an activation policy"},
		{"an unknown auxiliary", func(d *format.Directory) {
			d.Uses[0].Auxiliaries = []format.Binding{{Name: "bias", Object: d.Bindings[0].Object}}
		}, both("text refused"), `"bias"`},
		{"ternary weights", func(d *format.Directory) { d.Objects[6].Format = "t5_g128_fp16" },
			[]string{"ninfer text refused", "ninfer-4090 text not verified", "ninferkit text refused", "ninferkit-cpu text refused"}, "needed: ternary"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			d := &edited(artifacttest.Dense, "").Plan(t).Directory
			tt.edit(d)
			v := compat.Check(d, nil)
			if got, text := outline(v), verdictText(t, v); !slices.Equal(got, tt.want) || !strings.Contains(text, tt.text) {
				t.Errorf("got %q, want %q and %q in:\n%s", got, tt.want, tt.text, text)
			}
		})
	}
}

func TestFusedDivisorsMustAgree(t *testing.T) {
	d := &recipe("qwen3_6_27b_nvfp4", "text").Plan(t).Directory
	first := map[string]float32{"auxiliary/000000": 2, "auxiliary/000001": 2}
	if err := compat.Check(d, first).Require("ninfer"); err != nil {
		t.Errorf("equal divisors: %v", err)
	}
	first["auxiliary/000001"] = 3
	if err := compat.Check(d, first).Require("ninfer"); err == nil || !strings.Contains(err.Error(), "one activation divisor, not [2 3]") {
		t.Errorf("unequal divisors: %v", err)
	}
	for i := range d.Uses {
		d.Uses[i].Auxiliaries = nil
	}
	if err := compat.Check(d, nil).Require("ninfer"); err == nil || !strings.Contains(err.Error(), "has no activation_input_divisor") {
		t.Errorf("no divisors: %v", err)
	}
}

func TestRequire(t *testing.T) {
	v := compat.Check(&edited(artifacttest.Dense, `{match: text/*/mlp/down, format: q4_g64_fp16}`).Plan(t).Directory, nil)
	for id, want := range map[string]string{"ninferkit": "<nil>", "ninfer": "NInfer is not known to run", "ninfr": `did you mean "ninfer"?`} {
		if got := fmt.Sprint(v.Require(id)); !strings.Contains(got, want) {
			t.Errorf("Require(%q) = %s, want %q", id, got, want)
		}
	}
}
