package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"ninferkit/internal/artifact"
	"ninferkit/internal/artifact/artifacttest"
	"ninferkit/internal/cli"
	"ninferkit/internal/evaluation"
	"ninferkit/internal/fixture"
)

func TestReport(t *testing.T) {
	build := "--model " + fixture.Path(t, "models", "tiny-dense") + " --recipe qwen3_6_27b --name <b>bold --out F --model-card --force"
	t.Chdir(t.TempDir())
	expect(t, build, cli.ExitOK)
	file := artifacttest.Must(artifact.Open("F"))
	artifacttest.Check(t, file.Close()) // Windows cannot replace an open file
	result := evaluation.Result{
		Version: evaluation.Version, Artifact: evaluation.Artifact{ID: file.Stored.ID().String()},
		Text: evaluation.Text{File: "<script>`\n.txt"}, Perplexity: 7.12941, PerplexityError: 0.0312,
		Comparison: &evaluation.Comparison{MeanKLD: 0.017612, MeanKLDError: 0.000551},
	}
	saveResult := func(path string) { saveText(t, path, string(artifacttest.Must(json.Marshal(result)))) }
	const kld, perplexity = "0.01761 ± 0.00055", "7.129 ± 0.031"

	expect(t, "report F --out page.html", cli.ExitOK, "wrote page.html")
	wantAll(t, textOf(t, "page.html"), "&lt;b&gt;bold", "Not measured", "q4_g64_fp16", "Worst tensors", "text/layers/0/mlp/gate, up")
	expect(t, "report F --model-card", cli.ExitFailure, "no evaluation")

	saveResult("a,b.json")
	saveText(t, "README.md", textOf(t, "README.md")+"My own words.\n")
	for range 2 {
		expect(t, "report F --out page.html --model-card --eval a,b.json a,b.json", cli.ExitOK)
	}
	for _, path := range []string{"page.html", "README.md"} {
		if text := textOf(t, path); strings.Count(text, kld) != 1 || !strings.Contains(text, perplexity) || strings.Contains(text, "<script") {
			t.Errorf("%s must quote the result once, and escape it:\n%s", path, text)
		}
	}
	wantAll(t, textOf(t, "README.md"), "My own words.", "## Serving")

	artifacttest.Check(t, evaluation.Save("F", result))
	expect(t, build, cli.ExitOK)
	wantAll(t, textOf(t, "README.md"), kld) // the same bytes keep their evaluation
	saveText(t, "README.md", "# Another model\n")
	expect(t, "report F --model-card", cli.ExitFailure, "not the model card")

	result.Artifact.ID = "another"
	saveResult("other.json")
	expect(t, "report F --out page.html --eval other.json", cli.ExitFailure, `is of the artifact "another"`)
	expect(t, "report F --out page.html --eval F.conversion.json", cli.ExitFailure, "--eval: F.conversion.json")
	expect(t, "report F --out page.html --report other.json", cli.ExitFailure, "other.json: it is the report of")
	expect(t, "report F --out F", cli.ExitUsage, "is the input")
	expect(t, "report F", cli.ExitUsage, "missing --out")

	saveResult("F" + evaluation.Suffix)
	artifacttest.Check(t, os.Remove("F.conversion.json"))
	expect(t, "report F --out page.html", cli.ExitOK, "shows no errors")
	wantAll(t, textOf(t, "page.html"), "Format by layer", "Not measured")
}
