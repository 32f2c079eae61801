package repair

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ninferkit/internal/arch"
	"ninferkit/internal/fixture"
	"ninferkit/internal/tokenizer"
)

var vision = &arch.Vision{Patch: 16, TemporalPatch: 2, Merge: 2}

// official returns resources in the form of the official checkpoints.
func official(t testing.TB) map[string]File {
	files := map[string]File{}
	for _, role := range []string{Tokenizer, TokenizerConfig, Template, Generation, Images, Videos} {
		data, err := os.ReadFile(fixture.Path(t, "models", "tiny-dense", role))
		if err != nil {
			t.Fatal(err)
		}
		files[role] = File{data, "model/" + role}
	}
	return files
}

// A patch gives the member at a dotted path a value in JSON, or with "" removes it.
type patch struct{ role, path, value string }

func decode(t *testing.T, text []byte) (value any) {
	t.Helper()
	if err := json.Unmarshal(text, &value); err != nil {
		t.Fatalf("%v in %.200s", err, text)
	}
	return value
}

func patched(t *testing.T, patches ...patch) map[string]File {
	files := official(t)
	for _, p := range patches {
		data := []byte(p.value)
		if p.path != "" {
			root := decode(t, files[p.role].Data)
			p.apply(t, root, strings.Split(p.path, "."))
			data, _ = json.Marshal(root)
		}
		files[p.role] = File{data, files[p.role].Origin}
	}
	return files
}

func (p patch) apply(t *testing.T, node any, path []string) {
	list, isList := node.([]any)
	object, _ := node.(map[string]any)
	index, _ := strconv.Atoi(path[0])
	switch last := len(path) == 1; {
	case isList && last:
		list[index] = decode(t, []byte(p.value))
	case isList:
		p.apply(t, list[index], path[1:])
	case !last:
		p.apply(t, object[path[0]], path[1:])
	case p.value == "":
		delete(object, path[0])
	default:
		object[path[0]] = decode(t, []byte(p.value))
	}
}

func TestSoundFilesKeepTheirBytes(t *testing.T) {
	tests := map[string][]patch{
		"the official files":      nil,
		"stages that are absent":  {{Tokenizer, "normalizer", ""}, {Tokenizer, "decoder", ""}, {Tokenizer, "pre_tokenizer", ""}, {Tokenizer, "post_processor", "null"}},
		"a merge as a pair":       {{Tokenizer, "model.merges.0", `["Ġ", "Ġ"]`}},
		"empty affixes":           {{Tokenizer, "model.continuing_subword_prefix", `""`}, {Tokenizer, "model.end_of_word_suffix", `""`}},
		"a single stop token":     {{Generation, "eos_token_id", "2002"}},
		"all optional settings":   {{Images, "resample", "3"}, {Images, "rescale_factor", "0.00392156862745098"}, {Images, "do_convert_rgb", "true"}, {Videos, "fps", "2"}, {Videos, "min_frames", "4"}, {Videos, "max_frames", "768"}},
		"a frame rate for images": {{Images, "fps", "30"}},
	}
	for name, patches := range tests {
		t.Run(name, func(t *testing.T) {
			files := patched(t, patches...)
			before := maps.Clone(files)
			result, err := Qwen35(files, vision)
			if err != nil || len(result.Changes)+len(result.Warnings) > 0 || !cmp.Equal(files, before) {
				t.Errorf("error %v, changes %q, warnings %q", err, result.Changes, result.Warnings)
			}
			if !strings.Contains(result.SampleChat, "<|im_start|>user\nAnd of Peru?<|im_end|>\n<|im_start|>assistant\n") {
				t.Errorf("sample chat: %q", result.SampleChat)
			}
		})
	}
}

func TestMends(t *testing.T) {
	const noOp = `{"type": "TemplateProcessing", "single": [{"Sequence": {"id": "A", "type_id": 0}}], "special_tokens": {}}`
	// The last seven tokens are in the config's table alone, and go with it.
	var tableOnly []patch
	for id := 2026; id < 2033; id++ {
		tableOnly = append(tableOnly, patch{TokenizerConfig, fmt.Sprint("added_tokens_decoder.", id), ""})
	}
	tests := []struct {
		name       string
		have, want []patch // each applied to the official files
		changes    int
		warning    string
	}{
		{"a tokenizer saved again", []patch{
			{TokenizerConfig, "add_bos_token", ""}, {TokenizerConfig, "added_tokens_decoder", ""}, {Tokenizer, "post_processor", noOp},
			{Tokenizer, "pre_tokenizer.pretokenizers.0.pattern.Regex", strconv.Quote(tokenizer.Qwen2Pattern)},
		}, tableOnly, 4, "combining marks"},
		{"a sequence of idle post-processors", []patch{{Tokenizer, "post_processor", `{"type": "Sequence", "processors": [{"type": "ByteLevel"}, ` + noOp + `]}`}}, nil, 1, ""},
		{"a null add_prefix_space", []patch{{TokenizerConfig, "add_prefix_space", "null"}}, nil, 1, ""},
		{"add_bos_token with no such token", []patch{{TokenizerConfig, "add_bos_token", "true"}}, nil, 1, ""},
		{"another pad token", []patch{{TokenizerConfig, "pad_token", `"<|vision_pad|>"`}}, nil, 1, ""},
		{"a pad token as an object", []patch{{TokenizerConfig, "pad_token", `{"content": "<|endoftext|>"}`}}, nil, 1, ""},
		{"flags that are absent", []patch{{Tokenizer, "added_tokens.1.lstrip", ""}, {TokenizerConfig, "added_tokens_decoder.2002.special", ""}}, nil, 2, ""},
		{"a normalized token", []patch{{Tokenizer, "added_tokens.3.normalized", "true"}}, nil, 1, ""},
		{"a token that the table lacks", []patch{{TokenizerConfig, "added_tokens_decoder.2005", ""}}, nil, 1, ""},
		{"no list of added tokens", []patch{{Tokenizer, "added_tokens", ""}}, []patch{{Tokenizer, "added_tokens", "[]"}}, 1, ""},
		{"no end of turn among the stops", []patch{{Generation, "eos_token_id", "2000"}}, []patch{{Generation, "eos_token_id", "[2000, 2002]"}}, 1, ""},
		{"an empty list of stops", []patch{{Generation, "eos_token_id", "[]"}}, nil, 1, ""},
		{"pixels under their older names", []patch{{Images, "size", ""}, {Images, "min_pixels", "4096"}, {Images, "max_pixels", "36864"}},
			[]patch{{Images, "min_pixels", "4096"}, {Images, "max_pixels", "36864"}}, 2, ""},
		{"a null setting", []patch{{Videos, "do_convert_rgb", "null"}}, nil, 1, ""},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			files := patched(t, tt.have...)
			result, err := Qwen35(files, vision)
			if warnings := strings.Join(result.Warnings, "\n"); err != nil || len(result.Changes) != tt.changes ||
				!strings.Contains(warnings, tt.warning) || tt.warning == "" && warnings != "" {
				t.Errorf("error %v, changes %q, warnings %q", err, result.Changes, warnings)
			}
			for role, want := range patched(t, tt.want...) {
				if role == Template {
					continue
				}
				if diff := cmp.Diff(decode(t, want.Data), decode(t, files[role].Data)); diff != "" {
					t.Errorf("%s:\n%s", role, diff)
				}
			}
			if again, err := Qwen35(files, vision); err != nil || len(again.Changes) > 0 {
				t.Errorf("the mended files give %v and %q", err, again.Changes)
			}
		})
	}
}

func TestWindowsLineEndingsGiveTheOfficialBytes(t *testing.T) {
	files := official(t)
	for role, file := range files {
		files[role] = File{[]byte(strings.ReplaceAll(string(file.Data), "\n", "\r\n")), file.Origin}
	}
	if _, err := Qwen35(files, vision); err != nil || !cmp.Equal(files, official(t)) {
		t.Errorf("error %v, or other bytes", err)
	}
}

func TestRefuses(t *testing.T) {
	const split, bytes = "pre_tokenizer.pretokenizers.0.", "pre_tokenizer.pretokenizers.1."
	tests := []struct {
		patch
		want string
	}{
		{patch{Tokenizer, "", `{"model": 3}`}, "not a tokenizer"},
		{patch{Tokenizer, "model.type", `"Unigram"`}, `model.type must be "BPE", not "Unigram"`},
		{patch{Tokenizer, "model.dropout", "0.1"}, "model.dropout"},
		{patch{Tokenizer, "model.continuing_subword_prefix", `"##"`}, "model.continuing_subword_prefix"},
		{patch{Tokenizer, "model.end_of_word_suffix", `"</w>"`}, "model.end_of_word_suffix"},
		{patch{Tokenizer, "model.ignore_merges", "true"}, "model.ignore_merges"},
		{patch{Tokenizer, "model.merges.1", `"Ġ Ġ"`}, `lists "Ġ" and "Ġ" twice`},
		{patch{Tokenizer, "model.merges.1", `"no such"`}, "model.merges[1]"},
		{patch{Tokenizer, "model.merges.1", "7"}, "model.merges[1]"},
		{patch{Tokenizer, "added_tokens", "{}"}, "added_tokens must be an array"},
		{patch{Tokenizer, "added_tokens.0", "5"}, "an added token must be an object"},
		{patch{Tokenizer, "normalizer.type", `"NFKC"`}, "normalizer.type"},
		{patch{Tokenizer, "normalizer", "null"}, "normalizer.type"},
		{patch{Tokenizer, "decoder.type", `"Metaspace"`}, "decoder.type"},
		{patch{Tokenizer, "post_processor", `{"type": "TemplateProcessing", "single": [{"SpecialToken": {}}, {"Sequence": {}}]}`}, "post_processor must be"},
		{patch{Tokenizer, "pre_tokenizer", `{"type": "ByteLevel"}`}, "a Sequence of Split and ByteLevel"},
		{patch{Tokenizer, split + "pattern.Regex", `"\\w+"`}, "[0].pattern"},
		{patch{Tokenizer, split + "behavior", `"Removed"`}, "[0].behavior"},
		{patch{Tokenizer, split + "invert", "true"}, "[0].invert"},
		{patch{Tokenizer, bytes + "add_prefix_space", "true"}, "[1].add_prefix_space"},
		{patch{Tokenizer, bytes + "use_regex", "true"}, "[1].use_regex"},
		{patch{Tokenizer, "added_tokens.1.single_word", "true"}, `single_word of the added token "<|im_start|>"`},
		{patch{Tokenizer, "added_tokens.1.lstrip", "true"}, "lstrip of"},
		{patch{TokenizerConfig, "added_tokens_decoder.2030.rstrip", "true"}, "rstrip of"},
		{patch{TokenizerConfig, "added_tokens_decoder.2030", `{"content": "é", "normalized": true}`}, "normalized of"},
		{patch{TokenizerConfig, "added_tokens_decoder", "[]"}, "added_tokens_decoder must be an object"},
		{patch{TokenizerConfig, "added_tokens_decoder.2001.content", `"<s>"`}, "id 2001 is given to both"},
		{patch{TokenizerConfig, "added_tokens_decoder.2001.special", "false"}, "has special true"},
		{patch{TokenizerConfig, "added_tokens_decoder.2030", ""}, "no token has id 2030"},
		{patch{TokenizerConfig, "", `{"add_bos_token": true, "bos_token": "<|endoftext|>"}`}, "add_bos_token must be false"},
		{patch{TokenizerConfig, "add_prefix_space", "true"}, "add_prefix_space must be false"},
		{patch{Generation, "eos_token_id", "[2002, 2033]"}, "token ids below 2033"},
		{patch{Generation, "eos_token_id", `"<|im_end|>"`}, "eos_token_id must be"},
		{patch{Template, "", " \n"}, "blank"},
		{patch{Template, "", "{% for %}"}, "cannot render"},
		{patch{Template, "", "{{ raise_exception('no system role') }}"}, "no system role"},
		{patch{Images, "patch_size", "14"}, "patch_size must be 16"},
		{patch{Images, "temporal_patch_size", ""}, "temporal_patch_size must be 2"},
		{patch{Videos, "merge_size", "1"}, "merge_size must be 2"},
		{patch{Images, "image_mean.0", "0.48"}, "image_mean"},
		{patch{Videos, "image_std", "0.5"}, "image_std"},
		{patch{Images, "size.shortest_edge", ""}, "size.shortest_edge"},
		{patch{Images, "size.longest_edge", "100"}, "is above size.longest_edge"},
		{patch{Images, "resample", "2"}, "resample must be 3"},
		{patch{Images, "rescale_factor", "1"}, "rescale_factor"},
		{patch{Images, "do_resize", "false"}, "do_resize"},
		{patch{Images, "do_rescale", "false"}, "do_rescale"},
		{patch{Videos, "do_normalize", "false"}, "do_normalize"},
		{patch{Videos, "do_convert_rgb", "false"}, "do_convert_rgb"},
		{patch{Videos, "fps", "1"}, "fps must be 2"},
		{patch{Videos, "min_frames", "2"}, "min_frames must be 4"},
		{patch{Videos, "max_frames", "64"}, "max_frames must be 768"},
	}
	for _, tt := range tests {
		t.Run(tt.path+" "+tt.want, func(t *testing.T) {
			_, err := Qwen35(patched(t, tt.patch), vision)
			if message := fmt.Sprint(err); !strings.Contains(message, tt.want) || !strings.Contains(message, tt.role) {
				t.Errorf("got %v\nwant %q about %s", err, tt.want, tt.role)
			}
		})
	}
}

func TestRefusesPatchesThatOnlyTheEngineObjectsTo(t *testing.T) {
	files := patched(t, patch{Images, "patch_size", "14"}, patch{Videos, "patch_size", "14"})
	if _, err := Qwen35(files, &arch.Vision{Patch: 14, TemporalPatch: 2, Merge: 2}); !strings.Contains(fmt.Sprint(err), "takes only 16") {
		t.Error(err)
	}
}

func TestKeepsAnOddTemplateWithAWarning(t *testing.T) {
	for template, want := range map[string]string{
		"fixed text": "leaves the user's message out",
		"{% for m in messages %}{{ m.content }}</s>{% endfor %}":                                         "does not end turns with <|im_end|>",
		"{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}":                                   "ignores tools",
		"{% if tools %}{{ raise_exception('no tools') }}{% endif %}{{ messages[-1].content }}<|im_end|>": "cannot render a chat with tools",
	} {
		files := patched(t, patch{Template, "", template})
		result, err := Qwen35(files, nil)
		warned := slices.ContainsFunc(result.Warnings, func(warning string) bool { return strings.Contains(warning, want) })
		if err != nil || !warned || string(files[Template].Data) != template {
			t.Errorf("%s: error %v, warnings %q", template, err, result.Warnings)
		}
	}
}
