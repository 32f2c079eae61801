package pipeline

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	chattemplates "ninferkit/chat_templates"
)

func TestResources(t *testing.T) {
	const sizes = `{"patch_size": 16, "temporal_patch_size": 2, "merge_size": 2,
		"image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5], "size": {"shortest_edge": 4096, "longest_edge": 8192}}`
	templateInConfig := func(member string) func(*variant, *Options) {
		return func(v *variant, _ *Options) {
			delete(v.files, roleTemplate)
			v.replace(roleTokenizerConfig, "{", `{"chat_template": `+member+",")
		}
	}
	tests := []struct {
		name       string
		change     func(*variant, *Options)
		role, want string
		repaired   bool
	}{
		{"a given file wins", func(_ *variant, o *Options) {
			o.Resources = map[string]string{roleTemplate: writeTemp(t, "qwen3_6.jinja", "mine")}
		}, roleTemplate, "mine", false},
		{"a built-in template by its path in the source tree", func(_ *variant, o *Options) {
			o.Resources = map[string]string{roleTemplate: "chat_templates/qwen3_8.jinja"}
		}, roleTemplate, string(must(chattemplates.Builtin("qwen3_8"))), false},
		{"the template's own file wins over the tokenizer's config", func(v *variant, o *Options) {
			templateInConfig(`"inner"`)(v, o)
			v.files[roleTemplate] = "own"
		}, roleTemplate, "own", false},
		{"a template in the tokenizer's config", templateInConfig(`"a\nb"`), roleTemplate, "a\nb", true},
		{"the default among named templates", templateInConfig(`[{"name":"tool_use","template":"x"},{"name":"default","template":"y"}]`), roleTemplate, "y", true},
		{"a template in chat_template.json", func(v *variant, o *Options) {
			templateInConfig("null")(v, o)
			v.files["chat_template.json"] = `{"chat_template": "z"}`
		}, roleTemplate, "z", true},
		{"a preprocessor in processor_config.json", func(v *variant, _ *Options) {
			delete(v.files, roleVideos)
			v.files["processor_config.json"] = `{"image_processor": {}, "video_processor": ` + sizes + "}"
		}, roleVideos, sizes, true},
		{"a built-in template by its name", func(_ *variant, o *Options) { o.Resources = map[string]string{roleTemplate: "builtin:qwen3_6"} },
			roleTemplate, string(must(chattemplates.Builtin("qwen3_6"))), false},
		{"a built-in template by a Windows path", func(_ *variant, o *Options) {
			o.Resources = map[string]string{roleTemplate: `.\chat_templates\qwen3_6.jinja`}
		}, roleTemplate, string(must(chattemplates.Builtin("qwen3_6"))), false},
		{"a byte order mark and CRLF", func(v *variant, _ *Options) { v.files[roleGeneration] = "\ufeff{\"eos_token_id\":2002}\r\n" },
			roleGeneration, "{\"eos_token_id\":2002}\n", true},
		{"no generation config", func(v *variant, _ *Options) { delete(v.files, roleGeneration) },
			roleGeneration, "{\n  \"eos_token_id\": [\n    2002,\n    2000\n  ]\n}\n", true},
		{"stop tokens without the end of a turn", func(v *variant, _ *Options) { v.files[roleGeneration] = `{"eos_token_id":2000,"top_p":0.5}` },
			roleGeneration, "{\n  \"eos_token_id\": [\n    2000,\n    2002\n  ],\n  \"top_p\": 0.5\n}\n", true},
		{"sound stop tokens pass unchanged", func(v *variant, _ *Options) { v.files[roleGeneration] = `{"eos_token_id":2002}` },
			roleGeneration, `{"eos_token_id":2002}`, false},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			v, options := newVariant(t), tiny(t, "qwen3_6_27b", "text", "vision")
			tt.change(v, &options)
			options.Model = v.save(t)
			report, file := convert(t, options)
			component := "text"
			if strings.Contains(tt.role, "preprocessor") {
				component = "vision"
			}
			if got := string(must(file.Resource(component, tt.role))); got != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
			if repaired := slices.ContainsFunc(report.Repairs, func(r Repair) bool { return r.Resource == tt.role }); repaired != tt.repaired {
				t.Errorf("repairs: %v", report.Repairs)
			}
		})
	}
}

func TestWarnsOfASecondTemplate(t *testing.T) {
	for other, warnings := range map[string]int{"": 0, "{# changed #}": 1} {
		v, options := newVariant(t), tiny(t, "bf16")
		v.files["chat_template.json"] = string(must(json.Marshal(map[string]string{"chat_template": v.files[roleTemplate] + other})))
		options.Model = v.save(t)
		notes := must(Plan(t.Context(), options)).Notes
		if len(notes) != warnings || warnings > 0 && !strings.Contains(notes[0], "chat_template.json holds another chat template") {
			t.Errorf("with %q added, the notes are %q", other, notes)
		}
	}
}

func TestReportsFaultsOfAllResourcesTogether(t *testing.T) {
	v, options := newVariant(t), tiny(t, "bf16", "text", "vision")
	delete(v.files, roleImages)
	v.replace(roleTokenizer, `"NFC"`, `"NFKC"`)
	v.replace(roleVideos, "0.5", "0.48")
	v.files[roleTemplate], v.files[roleGeneration] = "{% if %}", `{"eos_token_id": "2002"}`
	options.Model = v.save(t)
	_, err := Convert(t.Context(), options)
	wantError(t, err, "--resource preprocessor_config.json=PATH", "normalizer.type", "image_mean", "cannot render a sample chat", "eos_token_id must be")
}
