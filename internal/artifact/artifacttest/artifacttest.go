// Package artifacttest makes directories and artifacts for tests to look at.
package artifacttest

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/artifact"
	"ninferkit/internal/fixture"
	"ninferkit/internal/pipeline"
	"ninferkit/internal/pipeline/plan"
	"ninferkit/recipes"
)

// Must returns value, for calls that fail only if the test itself is broken.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A Build describes a conversion of a published geometry, with a proposal head.
type Build struct {
	Config     string // a folder in testdata/configs
	Components string
	Recipe     string
	Rules      string // of an override, in YAML's flow style, with commas between them
	Edit       func(*arch.Model)
}

// The official conversions.
var (
	Dense = Build{Config: "qwen3.6-27b", Components: "text,vision,mtp", Recipe: "qwen3_6_27b"}
	MoE   = Build{Config: "qwen3.6-35b-a3b", Components: "text,vision,mtp,dflash", Recipe: "qwen3_6_35b_a3b"}
)

var drafterConfigs = map[string]string{arch.ComponentDFlash: "qwen3.6-35b-a3b-dflash", arch.ComponentDFlash2: "qwen3.8-27b-dflash2"}

// Plan lays out the artifact from configs alone. Each resource has 100 bytes, and each NVFP4 divisor is 1.
func (b Build) Plan(t testing.TB) *format.Layout {
	t.Helper()
	config := func(name string) []byte { return Must(os.ReadFile(fixture.Path(t, "configs", name, "config.json"))) }
	components := strings.Split(b.Components, ",")
	model := Must(arch.FromCheckpoint(config(b.Config), components))
	sources := []string{"quantized"}
	for _, name := range arch.DrafterComponents {
		if slices.Contains(components, name) {
			Check(t, model.AddDrafter(name, config(drafterConfigs[name])))
			sources = append(sources, name)
		}
	}
	Check(t, model.AddProposal(pipeline.DefaultProposalRows))
	if b.Edit != nil {
		b.Edit(model)
	}
	in := plan.Input{Model: model, ResourceBytes: map[string]int64{}, Divisors: map[plan.Origin]plan.Divisors{}}
	override := Must(recipes.Parse("override", []byte("{version: 1, rules: ["+b.Rules+"]}")))
	in.Choices = Must(recipes.Resolve(plan.Describe(model, sources), Must(recipes.Load(b.Recipe)), override))
	for _, c := range model.Components() {
		for _, role := range c.Resources {
			in.ResourceBytes[role] = 100
		}
	}
	for _, p := range in.Choices.Parameters {
		in.Divisors[plan.Origin{Source: "quantized", Parameter: p.Name}] = plan.Divisors{Weight: 1, Input: 1}
	}
	return Must(format.Arrange(Must(plan.New(in)).Directory, "model.ninfer", 0))
}

// Tiny returns the options that convert the tiny dense checkpoint with all its
// components. Rules are those of an override, as in a [Build].
func Tiny(t testing.TB, recipe, rules string) pipeline.Options {
	dir := t.TempDir()
	options := pipeline.Options{
		Model: fixture.Path(t, "models", "tiny-dense"), Recipe: cmp.Or(recipe, "qwen3_6_27b"), Override: filepath.Join(dir, "override.yaml"),
		Components: []string{arch.ComponentText, arch.ComponentVision, arch.ComponentMTP}, Proposal: true, ProposalRows: 1024,
		Out: filepath.Join(dir, "model.ninfer"),
	}
	Check(t, os.WriteFile(options.Override, []byte("{version: 1, rules: ["+rules+"]}"), 0o600))
	return options
}

// Convert converts and returns the artifact's path.
func Convert(t testing.TB, options pipeline.Options) string {
	t.Helper()
	_, err := pipeline.Convert(t.Context(), options)
	Check(t, err)
	return options.Out
}

// Open opens an artifact until the test ends.
func Open(t testing.TB, path string) *artifact.File {
	t.Helper()
	file, err := artifact.Open(path)
	Check(t, err)
	t.Cleanup(func() { Check(t, file.Close()) })
	return file
}

// Patch writes data into an unsplit artifact, at an offset of the object in
// which a parameter begins. A negative offset counts from the object's end.
func Patch(t testing.TB, path, parameter string, offset int64, data ...byte) {
	t.Helper()
	file := Open(t, path)
	object := file.Pieces(parameter)[0].Object
	if offset < 0 {
		offset += object.Bytes
	}
	whole := Must(os.ReadFile(path))
	copy(whole[int64(len(whole))-file.Files[0].PayloadBytes+object.Offset+offset:], data)
	Check(t, os.WriteFile(path, whole, 0o600))
}
