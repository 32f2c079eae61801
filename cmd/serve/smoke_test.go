package main

import (
	"bytes"
	"cmp"
	"os"
	"slices"
	"testing"

	"ninferkit/format"
	"ninferkit/internal/cli"
	"ninferkit/internal/server/servertest"
	"ninferkit/internal/server/smoke"
)

func TestSmokePasses(t *testing.T) {
	artifact := servertest.Artifact(t)
	stdout, _ := run(t, cli.ExitOK, "", "smoke", artifact, "--device", "cpu")
	wantText(t, stdout, "Hello! How can I help?", "checked and executed", "checked only, not executed")

	stdout, _ = run(t, cli.ExitOK, "", "smoke", artifact, "--device", "cpu", "--json")
	report := decode[smoke.Report](t, stdout)
	var checked, executed []string
	for _, component := range report.Components {
		checked = append(checked, component.Name)
		if component.Executed {
			executed = append(executed, component.Name)
		}
	}
	slices.Sort(checked)
	if !report.Passed || !slices.Equal(checked, []string{"mtp", "proposal", "text", "vision"}) || !slices.Equal(executed, []string{"text"}) {
		t.Errorf("passed %v, checked %v, executed %v", report.Passed, checked, executed)
	}
}

// objectEnd returns the offset in a one-file artifact at which a parameter's object ends.
func objectEnd(t *testing.T, path string, size int, parameter string) int {
	t.Helper()
	file, err := format.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	d := file.Directory()
	binding := d.Bindings[slices.IndexFunc(d.Bindings, func(b format.Binding) bool { return b.Name == parameter })]
	id := cmp.Or(binding.Object, append(binding.Parts, format.Part{})[0].Object)
	object := d.Objects[slices.IndexFunc(d.Objects, func(o format.Object) bool { return o.ID == id })]
	return size - int(d.Files[0].PayloadBytes) + int(object.Offset+object.Bytes)
}

func TestSmokeFindsDamage(t *testing.T) {
	artifact := servertest.Artifact(t)
	whole, err := os.ReadFile(artifact)
	if err != nil {
		t.Fatal(err)
	}
	// The last bytes of an object are a word if it is direct, and a scale if it is quantized.
	lastBytes := func(parameter string, word ...byte) []byte {
		damaged := bytes.Clone(whole)
		copy(damaged[objectEnd(t, artifact, len(whole), parameter)-len(word):], word)
		return damaged
	}
	replaced := func(old, with string) []byte {
		return bytes.Replace(whole, []byte(old), []byte(with), 1)
	}
	tests := []struct {
		name          string
		file          []byte
		check, detail string
	}{
		{"a NaN in a norm", lastBytes("text/final_norm", 0xc0, 0x7f), "text weights", "NaN"},
		{"an infinity in a part that is not run", lastBytes("mtp/final_norm", 0x80, 0x7f), "mtp weights", "+Inf"},
		{"a negative scale", lastBytes("text/layers/0/mlp/down", 0x00, 0xbc), "text weights", "text/layers/0/mlp/down"},
		{"a proposal outside the vocabulary", lastBytes("proposal/token_ids", 0, 0, 1, 0), "proposal weights", "65536"},
		{"a parameter that is not bound", replaced(`"mtp/final_norm"`, `"mtp/final_nor_"`), "mtp weights", "mtp/final_norm"},
		{"shapes that the config does not give", replaced(`"intermediate_size":208`, `"intermediate_size":216`), "vision weights", "should be 216 by 144"},
		{"a file cut short", whole[:len(whole)-1], "directory", "cut short"},
		{"a tokenizer that does not load", replaced(`"BPE"`, `"BP_"`), "load", "tokenizer"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			stdout, _ := run(t, cli.ExitFailure, "", "smoke", writeFile(t, tt.file), "--device", "cpu", "--json")
			report := decode[smoke.Report](t, stdout)
			failed := slices.DeleteFunc(report.Checks, func(c smoke.Check) bool { return c.Passed })
			if report.Passed || len(failed) != 1 || failed[0].Name != tt.check {
				t.Fatalf("the failed checks are %+v, want only %q", failed, tt.check)
			}
			wantText(t, failed[0].Detail, tt.detail)
			if slices.ContainsFunc(report.Components, func(c smoke.Component) bool { return c.Executed }) {
				t.Error("a component is said to have been executed")
			}
		})
	}
}
