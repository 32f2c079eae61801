package main

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ninferkit/format/quant"
	"ninferkit/internal/artifact"
	"ninferkit/internal/cli"
	"ninferkit/internal/fixture"
	"ninferkit/internal/media/mediatest"
	"ninferkit/internal/pipeline"
	"ninferkit/internal/server/servertest"
	"ninferkit/internal/server/smoke"
)

func smokeReport(t *testing.T, status int, artifact string, flags ...string) (report smoke.Report, failed []smoke.Check) {
	t.Helper()
	stdout, _ := run(t, status, "", append([]string{"smoke", artifact, "--device", "cpu", "--json"}, flags...)...)
	report = decode[smoke.Report](t, stdout)
	return report, slices.DeleteFunc(slices.Clone(report.Checks), func(c smoke.Check) bool { return c.Passed })
}

func executed(report smoke.Report) string {
	var names []string
	for _, component := range report.Components {
		if component.Executed {
			names = append(names, component.Name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestSmokePasses(t *testing.T) {
	stdout, _ := run(t, cli.ExitOK, "", "smoke", servertest.Artifact(t), "--device", "cpu")
	wantText(t, stdout, "Hello! How can I help?", "3 of 3 easy questions", "3 of 3 colours", "drafts accepted", "checked and executed")

	report, _ := smokeReport(t, cli.ExitOK, mediatest.Artifact(t, "tiny-moe", true))
	if got := executed(report); !report.Passed || got != "dflash mtp proposal text vision" || len(report.Drafts) != 3 {
		t.Errorf("passed %v, executed %s, drafted %+v", report.Passed, got, report.Drafts)
	}
}

func TestSmokeJudgesRandomWeightsOnlyByDefault(t *testing.T) {
	artifact := filepath.Join(t.TempDir(), "random.ninfer")
	_, err := pipeline.Convert(t.Context(), pipeline.Options{
		Model: "synth:" + fixture.Path(t, "models", "tiny-dense", "config.json"), Recipe: "qwen3_6_27b",
		Components: []string{"text", "vision", "mtp"}, Proposal: true, ProposalRows: 512, Out: artifact,
	})
	if err != nil {
		t.Fatal(err)
	}
	if _, failed := smokeReport(t, cli.ExitFailure, artifact); len(failed) != 1 || !strings.Contains(failed[0].Detail, "--random-weights") {
		t.Errorf("the failed checks are %+v, want one that names the flag", failed)
	}
	if report, _ := smokeReport(t, cli.ExitOK, artifact, "--random-weights"); executed(report) != "mtp proposal text vision" {
		t.Errorf("executed only %s", executed(report))
	}
}

// damaged returns the bytes of a one-file artifact after edit has changed the tensor that holds a parameter.
func damaged(t *testing.T, path, parameter string, edit func(quant.Matrix)) []byte {
	t.Helper()
	whole, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	file, err := artifact.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	object := file.Pieces(parameter)[0].Object
	data := whole[len(whole)-int(file.Files[0].PayloadBytes):][object.Offset:][:object.Bytes]
	shape := append([]int64{1}, object.Shape...)[len(object.Shape)-1:] // a vector is one row
	tensor, err := quant.View(object.Format, int(shape[0]), int(shape[1]), data)
	if err != nil {
		t.Fatal(err)
	}
	edit(tensor)
	return whole
}

// shuffle moves words or groups of codes about, which leaves each of them legal.
func shuffle(m quant.Matrix) {
	for _, plane := range [][]byte{m.Base, m.High} {
		words := slices.Collect(slices.Chunk(bytes.Clone(plane), 4))
		rand.New(rand.NewPCG(1, 2)).Shuffle(len(words), func(i, j int) { words[i], words[j] = words[j], words[i] })
		copy(plane, slices.Concat(words...))
	}
}

func zero(m quant.Matrix) {
	clear(m.Base)
	clear(m.High)
}

func TestSmokeFindsLegalDamage(t *testing.T) {
	whole := mediatest.Artifact(t, "tiny-moe", true)
	huge := func(m quant.Matrix) { copy(m.Base, bytes.Repeat([]byte{0x7f}, len(m.Base))) } // 3e38 in BF16
	tests := []struct {
		name, parameter string
		edit            func(quant.Matrix)
		check, detail   string
	}{
		{"a shuffled head", "text/output_head", shuffle, "text", "output head is broken"},
		{"a zeroed head", "text/output_head", zero, "text", "output head is broken"},
		{"logits that overflow", "text/final_norm", huge, "answer", "not finite"},
		{"a blind tower", "vision/patch_embedding", zero, "vision", "tower is broken"},
		{"embeddings that overflow", "vision/merger/norm_weight", huge, "vision", "not finite"},
		{"a shuffled MTP head", "mtp/input_projection", shuffle, "mtp", "drafter is broken"},
		{"a zeroed MTP head", "mtp/input_projection", zero, "mtp", "drafter is broken"},
		{"a shuffled block drafter", "dflash/feature_projection", shuffle, "dflash", "drafter is broken"},
		{"a shuffled proposal head", "proposal/head", shuffle, "proposal", "proposal head is broken"},
		{"the ids of other rows", "proposal/token_ids", shuffle, "proposal", "token ids"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			_, failed := smokeReport(t, cli.ExitFailure, writeFile(t, damaged(t, whole, tt.parameter, tt.edit)))
			if len(failed) != 1 || failed[0].Name != tt.check {
				t.Fatalf("the failed checks are %+v, want only %q", failed, tt.check)
			}
			wantText(t, failed[0].Detail, tt.detail)
		})
	}
	t.Run("random weights must still give finite drafts", func(t *testing.T) {
		_, failed := smokeReport(t, cli.ExitFailure, writeFile(t, damaged(t, whole, "mtp/final_norm", huge)), "--random-weights")
		wantText(t, failed[0].Name+": "+failed[0].Detail, "mtp: ", "not finite")
	})
}

func TestSmokeFindsDamage(t *testing.T) {
	artifact := servertest.Artifact(t)
	whole, err := os.ReadFile(artifact)
	if err != nil {
		t.Fatal(err)
	}
	// The last bytes of a tensor are a word if it is direct, and a scale if it is quantized.
	lastBytes := func(parameter string, word ...byte) []byte {
		return damaged(t, artifact, parameter, func(m quant.Matrix) {
			plane := m.Base
			if len(m.Scales) > 0 {
				plane = m.Scales
			}
			copy(plane[len(plane)-len(word):], word)
		})
	}
	replaced := func(old, with string) []byte {
		return bytes.Replace(whole, []byte(old), []byte(with), 1)
	}
	tests := []struct {
		name          string
		file          []byte
		check, detail string
	}{
		{"a NaN in a norm", lastBytes("text/final_norm", 0xc0, 0x7f), "words", "NaN"},
		{"an infinity in a drafter", lastBytes("mtp/final_norm", 0x80, 0x7f), "words", "+Inf"},
		{"a negative scale", lastBytes("text/layers/0/mlp/down", 0x00, 0xbc), "words", "text/layers/0/mlp/down"},
		{"a proposal outside the vocabulary", lastBytes("proposal/token_ids", 0, 0, 1, 0), "words", "65536"},
		{"a parameter that is not bound", replaced(`"mtp/final_norm"`, `"mtp/final_nor_"`), "bindings", "mtp/final_norm"},
		{"shapes that the config does not give", replaced(`"intermediate_size":208`, `"intermediate_size":216`), "bindings", "implies [216 144]"},
		{"a file cut short", whole[:len(whole)-1], "structure", "cut short"},
		{"a tokenizer that does not load", replaced(`"BPE"`, `"BP_"`), "load", "tokenizer"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			report, failed := smokeReport(t, cli.ExitFailure, writeFile(t, tt.file))
			if report.Passed || len(failed) != 1 || failed[0].Name != tt.check {
				t.Fatalf("the failed checks are %+v, want only %q", failed, tt.check)
			}
			wantText(t, failed[0].Detail, tt.detail)
			if executed(report) != "" {
				t.Error("a component is said to have been executed")
			}
		})
	}
}
