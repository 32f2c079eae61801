package upgrade

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	chattemplates "ninferkit/chat_templates"
	"ninferkit/format"
	"ninferkit/internal/artifact"
	"ninferkit/internal/artifact/artifacttest"
	"ninferkit/internal/artifact/compat"
	"ninferkit/internal/artifact/diff"
	"ninferkit/internal/artifact/verify"
)

// meaning lists what a directory says, in no order and with objects renamed.
func meaning(d *format.Directory, rename func(id string) string) []string {
	var lines []string
	x := artifact.NewIndex(d)
	for _, c := range d.Components {
		var config map[string]any
		_ = json.Unmarshal(c.Config, &config)
		lines = append(lines, fmt.Sprint(c.Name, c.Target, c.Proposal, config))
		for _, r := range c.Resources {
			lines = append(lines, fmt.Sprint(c.Name, r.Role, rename(r.Object)))
		}
	}
	for _, b := range d.Bindings {
		for _, p := range x.Resolve(b) {
			lines = append(lines, fmt.Sprintln(b.Name, rename(p.ID), len(b.Parts), p.Format, p.Shape, p.Offset, p.Begin, p.End))
		}
	}
	for _, u := range d.Uses {
		line := fmt.Sprintln(u.Parameter, u.Input, u.Policy)
		for _, a := range u.Auxiliaries {
			line += a.Name + rename(a.Object)
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return lines
}

func TestPublishedModelsGetTheOfficialDirectories(t *testing.T) {
	dense := func(recipe, drafter string) artifacttest.Build {
		return artifacttest.Build{Config: artifacttest.Dense.Config, Components: "text,vision,mtp" + drafter, Recipe: recipe}
	}
	early := artifacttest.MoE
	early.Components = "text,vision,mtp"
	tests := []struct {
		id                Identity
		build             artifacttest.Build
		objects, bindings int
	}{
		{Identity{1, "qwen3.6-27b", "groupwise-int"}, artifacttest.Dense, 1124, 1422},
		{Identity{2, "qwen3.6-27b", "nvfp4"}, dense("qwen3_6_27b_nvfp4", ""), 1307, 1422},
		{Identity{2, "qwen3.8-27b", "groupwise-int"}, dense("qwen3_8_27b", ""), 1124, 1422},
		{Identity{2, "qwen3.8-27b", "groupwise-int"}, dense("qwen3_8_27b", ",dflash2"), 1190, 1513},
		{Identity{2, "qwen3.8-27b", "nvfp4"}, dense("qwen3_8_27b_nvfp4", ""), 1124, 1422},
		{Identity{2, "qwen3.8-27b", "nvfp4"}, dense("qwen3_8_27b_nvfp4", ",dflash2"), 1190, 1513},
		{Identity{2, "qwen3.6-35b-a3b", "groupwise-int"}, artifacttest.MoE, 940, 32713},
		{Identity{1, "qwen3.6-35b-a3b", "groupwise-int"}, early, 940 - 51, 32713 - 81}, // less the drafter's
	}
	for _, tt := range tests {
		t.Run(fmt.Sprint(tt.id, tt.objects), func(t *testing.T) {
			official := &tt.build.Plan(t).Directory
			p, err := prepare(models, hollow(tt.id.Version, oldText(official, tt.id), official.Files[0].PayloadBytes), false)
			artifacttest.Check(t, err)
			d, names := &p.directory, oldIDs(official)
			if len(d.Objects) != tt.objects || len(d.Bindings) != tt.bindings || p.old.Identity != tt.id || d.Name() != tt.id.ModelID {
				t.Errorf("%d objects and %d bindings of %v, named %q", len(d.Objects), len(d.Bindings), p.old.Identity, d.Name())
			}
			want, got := meaning(official, func(id string) string { return names[id] }), meaning(d, func(id string) string { return id })
			if !slices.Equal(want, got) {
				t.Errorf("-official +upgraded:\n%.3000s", cmp.Diff(want, got))
			}
			if wantTemplate := strings.Replace(tt.id.ModelID[:7], ".", "_", 1); p.templateName != wantTemplate {
				t.Errorf("template %s, want %s", p.templateName, wantTemplate)
			}
			artifacttest.Check(t, compat.Check(d, nil).Require("ninfer"))
		})
	}
}

func TestRefusals(t *testing.T) {
	build := artifacttest.Dense
	build.Recipe = "qwen3_6_27b_nvfp4"
	d := &build.Plan(t).Directory
	text, payload := oldText(d, Identity{2, "qwen3.6-27b", "nvfp4"}), d.Files[0].PayloadBytes
	tests := []struct {
		name, old, with string
		version         int
		lacking         int64
		want            string
	}{
		{"another model", "qwen3.6-27b", "llama", 2, 0, "only these can be upgraded: qwen3.6-27b (groupwise-int, nvfp4)"},
		{"other weights", `"weights_id":"nvfp4"`, `"weights_id":"ternary"`, 2, 0, `"ternary"`},
		{"the root of another version", "", "", 1, 0, "as version 1 does"},
		{"a later version", "", "", 4, 0, "look for a newer one"},
		{"a cut file", "", "", 2, 1 << 20, "cut short"},
		{"bad JSON", "]}", "", 2, 0, "damaged"},
		{"an unknown member", `"bytes"`, `"size":1,"bytes"`, 2, 0, `"size"`},
		{"an unknown format", "Q5G64_F16S", "Q3G64_F16S", 2, 0, "Q3G64_F16S"},
		{"a negative offset", `"offset":0`, `"offset":-1`, 2, 0, "at offset -1"},
		{"an unknown name", "text/final_norm", "text/last_norm", 2, 0, "no object holds text/final_norm"},
		{"a name used twice", "text/layers/1/input_norm", "text/layers/0/input_norm", 2, 0, "so does an earlier one"},
		{"a wrong shape", "[248320,5120]", "[248320,5121]", 2, 0, "not [248320 5120]"},
		{"a wrong fused shape", "[34816,5120]", "[17408,10240]", 2, 0, "not [34816 5120]"},
		{"experts in a dense model", "0/mlp/gate_up", "0/moe/routed_down", 2, 0, "which the model does not have"},
		{"a missing resource", "frontend/generation_config.json", "frontend/other.json", 2, 0, `"frontend/generation_config.json" is missing`},
		{"a stray divisor", "0/mlp/down_projection", "0/mlp/side_projection", 2, 0, "divisor of no projection"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			_, err := prepare(models, hollow(tt.version, strings.Replace(text, tt.old, tt.with, 1), payload-tt.lacking), false)
			if err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got %v, want %q", err, tt.want)
			}
		})
	}
}

// tinyOldFile returns an artifact, its version 2 form, and a table of models that knows it.
func tinyOldFile(t testing.TB) (current, old string, known []model) {
	options := artifacttest.Tiny(t, "", "")
	options.Name = "tiny"
	current, old = artifacttest.Convert(t, options), filepath.Join(t.TempDir(), "old.ninfer")
	d, data := artifacttest.Open(t, current).Directory, artifacttest.Must(os.ReadFile(current))
	m := model{id: "tiny", weights: []string{defaultWeights}, template: "qwen3_8", proposalRows: 1024, configs: map[string]string{}}
	for _, c := range d.Components {
		m.configs[c.Name] = string(c.Config)
	}
	front := oldFront(2, oldText(d, Identity{2, m.id, defaultWeights}))
	artifacttest.Check(t, os.WriteFile(old, append(front, data[int64(len(data))-d.Files[0].PayloadBytes:]...), 0o600))
	return current, old, []model{m}
}

func TestUpgradedFileEqualsAConversion(t *testing.T) {
	current, old, known := tinyOldFile(t)
	want := artifacttest.Open(t, current)
	for _, keep := range []bool{true, false} {
		options, out := Options{KeepTemplate: keep}, filepath.Join(t.TempDir(), "new.ninfer")
		options.MaxFileBytes = 1 << 20
		result := artifacttest.Must(run(t.Context(), known, old, out, options))
		got := artifacttest.Open(t, out)
		differences := artifacttest.Must(diff.Compare(t.Context(), want, got, diff.Options{}))
		if differences.Equal != keep || differences.EqualParameters != len(want.Bindings) || len(differences.Settings) > 1 || len(result.Files) < 3 {
			t.Errorf("keeping the template %t: %+v in %v", keep, differences, result.Files)
		}
		template := artifacttest.Must(got.Stored.Resource("text", "chat_template.jinja"))
		if builtin := bytes.Equal(template, artifacttest.Must(chattemplates.Builtin("qwen3_8"))); builtin == keep {
			t.Errorf("keeping the template %t, it is the built-in one: %t", keep, builtin)
		}
		if moved := got.Pieces("text/output_head")[0].Offset - want.Pieces("text/output_head")[0].Offset; moved != 0 {
			t.Errorf("a tensor moved by %d bytes", moved)
		}
		if checks := artifacttest.Must(verify.Run(t.Context(), got, verify.Options{})); !checks.OK || checks.Checks[4].Status != verify.Passed {
			t.Errorf("verify: %+v", checks.Checks)
		}
	}
}

func TestLosesNothing(t *testing.T) {
	current, old, known := tinyOldFile(t)
	force := Options{WriteOptions: format.WriteOptions{Overwrite: true}}
	if _, err := run(t.Context(), known, old, old, force); err == nil || !strings.Contains(err.Error(), "in place") {
		t.Errorf("onto itself: %v", err)
	}
	if _, err := run(t.Context(), known, old, current, Options{}); !errors.Is(err, fs.ErrExist) {
		t.Errorf("onto another file: %v", err)
	}
	if _, err := run(t.Context(), known, current, old, force); err == nil || !strings.Contains(err.Error(), "version 3 already") {
		t.Errorf("from version 3: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := run(ctx, known, old, old+".new", Options{Progress: func(string, int64, int64) { cancel() }})
	if left := artifacttest.Must(os.ReadDir(filepath.Dir(old))); !errors.Is(err, context.Canceled) || len(left) != 1 {
		t.Errorf("cancelled: %v, leaving %v", err, left)
	}
}
