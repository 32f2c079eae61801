package pipeline

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"ninferkit/internal/fixture"
)

// richOptions use every feature that adds to the report.
func richOptions(t *testing.T) Options {
	v := newVariant(t)
	delete(v.files, roleGeneration)
	options := tiny(t, "qwen3_8_27b_a8", "text", "mtp")
	options.Model, options.Name, options.MaxFileBytes = v.save(t), "rich", 1<<20
	options.Proposal, options.ProposalRows = true, 512
	options.Override = writeTemp(t, "edits.yaml", `
version: 1
rules:
  - {match: text/output_head, auxiliaries: {activation_input_divisor: 2.5}}
`)
	return options
}

func TestReportFollowsItsSchema(t *testing.T) {
	text := string(must(os.ReadFile(fixture.Path(t, "..", "docs", "conversion.schema.json"))))
	// The published schema leaves room for new members; here each must be described.
	closed := strings.ReplaceAll(text, `"properties":`, `"additionalProperties": false, "properties":`)
	schema := must(jsonschema.CompileString("conversion.schema.json", closed))
	for _, options := range []Options{tiny(t, "bf16", "text", "vision", "mtp"), richOptions(t)} {
		convert(t, options)
		var report any
		if err := json.Unmarshal(must(os.ReadFile(options.Out+ReportSuffix)), &report); err != nil {
			t.Fatal(err)
		}
		if err := schema.Validate(report); err != nil {
			t.Errorf("%s: %#v", options.Recipe, err)
		}
		for _, later := range []string{"sample_chat", "engines", "fork_features"} {
			if _, present := report.(map[string]any)[later]; !present {
				t.Errorf("%s: the report has no %s", options.Recipe, later)
			}
			delete(report.(map[string]any), later)
		}
		if err := schema.Validate(report); err != nil {
			t.Errorf("a report of the first release is no longer valid: %#v", err)
		}
	}
}

func TestReportTellsTheTruth(t *testing.T) {
	options := richOptions(t)
	report, file := convert(t, options)
	sum := func(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

	t.Run("hashes", func(t *testing.T) {
		for _, f := range report.Files {
			if data := must(os.ReadFile(f.Path)); sum(data) != f.SHA256 || int64(len(data)) != f.Bytes {
				t.Errorf("file %s", f.Path)
			}
		}
		hashes := map[string]string{}
		for _, m := range report.Methods {
			hashes[m.Object] = m.SHA256
		}
		for _, r := range report.Resources {
			hashes[r.Object] = r.SHA256
		}
		for _, a := range report.Auxiliaries {
			hashes[a.Object] = a.SHA256
		}
		for _, object := range file.Directory().Objects {
			if hashes[object.ID] != sum(must(file.Bytes(object.ID))) {
				t.Errorf("object %s", object.ID)
			}
		}
	})

	t.Run("quantization error", func(t *testing.T) {
		const parameter = "text/layers/1/mlp/down"
		_, exact := convert(t, tiny(t, "bf16"))
		var squares, errors, largest float64
		source, stored := must(exact.Values(parameter)), must(file.Values(parameter))
		for i, value := range source {
			difference := float64(value) - float64(stored[i])
			squares, errors = squares+float64(value)*float64(value), errors+difference*difference
			largest = max(largest, math.Abs(difference))
		}
		got := report.Methods[slices.IndexFunc(report.Methods, func(m Method) bool { return m.Parameters[0] == parameter })].Error
		want := Error{math.Sqrt(errors / squares), math.Sqrt(errors / float64(len(source))), largest}
		if math.Abs(got.Relative/want.Relative-1)+math.Abs(got.RMS/want.RMS-1)+math.Abs(got.Max/want.Max-1) > 1e-4 {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})

	t.Run("unused tensors and policies", func(t *testing.T) {
		// The tower has 2 blocks of 12 tensors, 3 before them and 6 in the merger.
		unused := report.Sources[0].UnusedTensors
		if len(unused) != 33 || slices.ContainsFunc(unused, func(name string) bool { return !strings.HasPrefix(name, "model.visual.") }) {
			t.Errorf("unused: %v", unused)
		}
		if want := (Policy{"text/layers/0/mlp/up", "text/layers/0/ffn_input", "AllowA8"}); !slices.Contains(report.Policies, want) {
			t.Errorf("%v is not among the policies", want)
		}
	})

	t.Run("its recipe makes the artifact again", func(t *testing.T) {
		again := options
		again.Recipe = writeTemp(t, "resolved.yaml", string(must(json.Marshal(report.Recipe))))
		again.Override = writeTemp(t, "override.yaml", string(must(json.Marshal(report.Override))))
		again.Out = filepath.Join(t.TempDir(), "m.ninfer")
		convert(t, again)
		directory, payload := dissect(options.Out)
		if d, p := dissect(again.Out); !bytes.Equal(d, directory) || !bytes.Equal(p, payload) {
			t.Error("the artifacts differ")
		}
	})

	t.Run("provenance has no path", func(t *testing.T) {
		want := `{"converter":"ninferkit","recipe":"qwen3_8_27b_a8","override":"edits.yaml"}`
		if got := string(file.Directory().Provenance); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}
