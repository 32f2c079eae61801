package recipes

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func wantBuild(t *testing.T, recipe string, want *Build) {
	t.Helper()
	r, err := Load(recipe)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, r.Build(), cmpopts.IgnoreFields(Input{}, "Origin"), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", recipe, diff)
	}
}

func TestBuildsOfBuiltins(t *testing.T) {
	wantBuild(t, "bf16", nil)
	wantBuild(t, "qwen3_6_27b_a8_mtp_q4q5", &Build{
		Model: Input{Location: "Qwen/Qwen3.6-27B@6a9e13bd", OnHub: true}, Components: []string{"text", "vision", "mtp"},
		Resources: map[string]Input{"chat_template.jinja": {Builtin: "qwen3_6"}},
		Proposal:  &Proposal{131072, Input{Location: "jgamboa/Qwen3.6-27B-NInfer-4090/qwen3_6_27b_a8_mtpq4q5.ninfer", OnHub: true}},
		Name:      "qwen3.6-27b", Out: "qwen3_6_27b_a8_mtpq4q5.ninfer",
	})
}

func TestBuildIsInheritedFieldByField(t *testing.T) {
	digits, hex := strings.Repeat("1", 64), strings.Repeat("aB", 32)
	dir := writeFiles(t, map[string]string{
		"sub/org/local/config.json": "{}",
		"sub/base.yaml": `version: 1
build:
  model: {from: org/old, sha256: {config.json: ` + hex + `}}
  sources: {a: org/local, b: org/remote@v1, c: org/dropped, d: 'synth:..\d.json'}
  components: Text, MTP
  resources: {chat_template.jinja: 'files\t.jinja'}
  proposal: {rows: 8, ranking: counts.i64}
  name: base
  out: base.ninfer`,
		"top.yaml": `version: 1
extends: sub/base.yaml
build:
  model: {required: the weights}
  sources: {c: null, e: {from: org/pinned, revision: 12345e7, sha256: {model.safetensors: ` + digits + `}}}
  resources: {tokenizer.json: {from: org/name/tokenizer.json, revision: 0123456, sha256: ` + hex + `}}
  proposal: {rows: 16}
  name: 3.50`,
		"off.yaml": "{version: 1, extends: top.yaml, build: {proposal: false, sources: null, resources: null, out: 'C:\\m.ninfer'}}",
	})
	in := func(elem ...string) string { return filepath.Join(append([]string{dir}, elem...)...) }
	want := &Build{
		Model: Input{Required: "the weights"},
		Sources: map[string]Input{
			"a": {Location: in("sub", "org", "local")}, "b": {Location: "org/remote@v1", OnHub: true}, "d": {Location: "synth:" + in("d.json")},
			"e": {Location: "org/pinned@12345e7", OnHub: true, Files: map[string]string{"model.safetensors": digits}},
		},
		Components: []string{"text", "mtp"},
		Resources: map[string]Input{
			"chat_template.jinja": {Location: in("sub", "files", "t.jinja")},
			"tokenizer.json":      {Location: "org/name/tokenizer.json@0123456", OnHub: true, SHA256: strings.ToLower(hex)},
		},
		Proposal: &Proposal{16, Input{Location: in("sub", "counts.i64")}},
		Name:     "3.50", Out: in("sub", "base.ninfer"),
	}
	wantBuild(t, in("top.yaml"), want)
	want.Proposal, want.Sources, want.Resources, want.Out = nil, nil, nil, filepath.FromSlash("C:/m.ninfer")
	wantBuild(t, in("off.yaml"), want)
}

func TestBuildErrors(t *testing.T) {
	for build, want := range map[string]string{
		"modell: a":                                   `did you mean "model"?`,
		"model: {}":                                   "exactly one of from, required",
		"model: {from: a, required: b}":               "exactly one of from, required",
		"model: {from: ./a, revision: b}":             "revision needs a from that is on the Hub",
		"model: {from: a/b, sha256: abc}":             "maps their names to hashes",
		"model: {from: a/b, sha256: {'x/0 y%': abc}}": "2:47: a SHA-256 must be 64",
		"sources: {base: a}":                          "cannot be named base",
		"sources: {7: [a]}":                           "7: expected string",
		"components: [text, vison]":                   `did you mean "vision"?`,
		"resources: {chat_template.json: a}":          `did you mean "chat_template.jinja"?`,
		"resources: {tokenizer.json: {form: a}}":      `did you mean "from"?`,
		"model: {from: a/b, revision: c/../../../d}":  "is not a commit, tag or branch",
		"model: {from: a/b, sha256: {../x: " + strings.Repeat("a", 64) + "}}": "inside the checkpoint",
		"proposal: {rows: 0}": "rows: must be >= 1",
	} {
		t.Run(build, func(t *testing.T) {
			_, err := Parse("r.yaml", []byte("version: 1\nbuild: {"+build+"}"))
			wantOneError(t, err, want)
		})
	}
}

func TestShortNamesAndAnyCase(t *testing.T) {
	for typed, full := range map[string]string{
		"format: Q4":                    "format: q4_g64_fp16",
		"format: Q8_G32_FP16":           "format: q8_g32_fp16",
		"format: FP8":                   "format: fp8_e4m3fn_row_bf16",
		"format: NVFP4":                 "format: nvfp4",
		"method: Import_Encoded":        "method: import_encoded",
		"activation_policy: allowa8":    "activation_policy: AllowA8",
		"activation_policy: 'a16-only'": "activation_policy: A16Only",
	} {
		if got, want := flat(t, mustParse(t, withRules("match: a, "+typed))), flat(t, mustParse(t, withRules("match: a, "+full))); got != want {
			t.Errorf("%s gives %s, want %s", typed, got, want)
		}
	}
}
