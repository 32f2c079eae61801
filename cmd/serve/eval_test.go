package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ninferkit/internal/artifact/artifacttest"
	"ninferkit/internal/calibrate"
	"ninferkit/internal/cli"
	"ninferkit/internal/evaluation"
	"ninferkit/internal/fixture"
	"ninferkit/internal/pipeline"
	"ninferkit/internal/server/servertest"
	"ninferkit/recipes"
)

// measuring returns a function that runs a command line with Q, a quantized artifact,
// REF, its reference, TEXT and the empty folder DIR.
func measuring(t *testing.T) (_ func(status int, line string) (stdout, stderr string), quantized, dir string) {
	t.Helper()
	quantized, dir = servertest.Artifact(t), t.TempDir()
	paths := strings.NewReplacer("Q", quantized, "DIR", dir,
		"REF", artifacttest.Plain(t, "tiny-dense"),
		"TEXT", writeFile(t, fixture.Read(t, "reference", "tiny-dense", "heldout.txt")[:500]),
		"ONE", writeFile(t, []byte("a")), "LATIN", writeFile(t, []byte("caf\xe9")))
	return func(status int, line string) (string, string) {
		t.Helper()
		args := strings.Fields(line + " --device cpu --threads 1")
		for i := range args {
			args[i] = paths.Replace(args[i])
		}
		return run(t, status, "", args...)
	}, quantized, dir
}

func TestEval(t *testing.T) {
	command, quantized, dir := measuring(t)
	t.Setenv("TMPDIR", dir)
	figures := func(line string) evaluation.Result {
		stdout, _ := command(cli.ExitOK, "eval Q --text TEXT --json "+line)
		return decode[evaluation.Result](t, stdout)
	}

	alone, compared := figures("--save"), figures("--against REF --max-kld 1 --save")
	if alone.Comparison != nil || alone.Perplexity != compared.Perplexity || compared.MeanKLD <= 0 || compared.MeanKLDError <= 0 {
		t.Errorf("alone %+v, compared %+v with %+v", alone, compared, compared.Comparison)
	}
	if inTurns := figures("--against REF --max-spill 500KiB --save"); *inTurns.Comparison != *compared.Comparison {
		t.Errorf("a small spill gives %+v, want %+v", inTurns.Comparison, compared.Comparison)
	}
	if saved, err := evaluation.Saved(quantized, alone.Artifact.ID); len(saved) != 2 {
		t.Errorf("want the third result in the second's place, got %d: %v", len(saved), err)
	}
	if itself := figures("--against Q --max-kld 0"); itself.MaxKLD != 0 || itself.Top1Agreement != 1 {
		t.Errorf("against itself: %+v", itself.Comparison)
	}
	for _, flags := range []string{"--kv-dtype rk4v4", "--a8 on"} {
		if r := figures("--against Q " + flags); r.MeanKLD <= 0 || r.Setup == alone.Setup {
			t.Errorf("%s must apply to the artifact alone, and be recorded: %+v with %+v", flags, r, r.Comparison)
		}
	}
	stdout, stderr := command(cli.ExitFailure, "eval Q --text TEXT --against REF --max-kld 1e-6 --context 64")
	wantText(t, stdout, "context 64, stride 32", "Mean KL divergence", "±")
	wantText(t, stderr, "over --max-kld")
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("the spill was left behind: %v", left)
	}
}

func TestCalibrate(t *testing.T) {
	command, _, dir := measuring(t)
	stdout, _ := command(cli.ExitOK, "calibrate Q --text TEXT --out DIR/stats --context 32 --max-tokens 64 --json")
	summary := decode[calibrate.Summary](t, stdout)
	if info, err := os.Stat(filepath.Join(dir, "stats")); err != nil || info.Size() != summary.Bytes || summary.Tokens != 64 {
		t.Errorf("%s: %v", stdout, err)
	}
	t.Run("the converter uses the file, and the card says so", func(t *testing.T) {
		command(cli.ExitOK, "calibrate REF --text TEXT --out DIR/whole")
		artifacttest.Convert(t, pipeline.Options{
			Model: fixture.Path(t, "models", "tiny-dense"), Recipe: "qwen3_6_27b", Out: filepath.Join(dir, "F"), ModelCard: true,
			Method: recipes.GroupedGPTQ, Sources: map[string]string{pipeline.CalibrationSource: filepath.Join(dir, "whole")},
		})
		wantText(t, string(artifacttest.Must(os.ReadFile(filepath.Join(dir, "README.md")))), "--method grouped_gptq", "--source calibration=whole")
	})
	_, stderr := command(cli.ExitFailure, "calibrate Q --text TEXT --out DIR/stats")
	wantText(t, stderr, "--force")
	stdout, _ = command(cli.ExitOK, "calibrate Q --text ONE --out DIR/stats --force")
	wantText(t, stdout, "1 of 1 tokens")
}

func TestMeasuringMistakes(t *testing.T) {
	command, _, _ := measuring(t)
	tests := []struct {
		line   string
		status int
		want   string
	}{
		{"eval Q", cli.ExitUsage, "missing --text"},
		{"eval Q --text TEXT --max-kld 1", cli.ExitUsage, "needs --against"},
		{"eval Q --text TEXT --against REF --max-kld NaN", cli.ExitUsage, "at least 0"},
		{"eval Q --text TEXT --context 8 --stride 8", cli.ExitUsage, "less than --context"},
		{"eval Q --text TEXT --max-spill lots", cli.ExitUsage, "a size"},
		{"eval Q --text TEXT --stride 5000", cli.ExitFailure, "less than the context"},
		{"eval Q --text TEXT --context 99999999", cli.ExitFailure, "the model's limit"},
		{"eval Q --text TEXT --against REF --max-spill 1KiB", cli.ExitFailure, "one token's logits"},
		{"eval Q --text TEXT --against DIR/none", cli.ExitFailure, "none"},
		{"eval Q --text ONE", cli.ExitFailure, "at least 2"},
		{"eval Q --text LATIN", cli.ExitFailure, "not UTF-8"},
		{"calibrate Q --text TEXT", cli.ExitUsage, "missing --out"},
		{"calibrate Q --text TEXT --out Q --force", cli.ExitUsage, "is the input"},
		{"calibrate Q --text TEXT --out DIR/no/stats", cli.ExitFailure, "cannot write"},
		{"calibrate Q --text TEXT --out DIR/stats --context 99999999", cli.ExitFailure, "the model's limit"},
	}
	for _, tt := range tests {
		_, stderr := command(tt.status, tt.line)
		wantText(t, stderr, tt.want)
	}
}
