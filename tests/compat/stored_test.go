package compat

import (
	"crypto/sha256"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ninferkit/internal/checkpoint/hub/hubtest"
	"ninferkit/internal/fixture"
	"ninferkit/tests/internal/program"
)

const (
	artifact        = "out/model.ninfer"
	rebuildLanguage = "convert --recipe language.yaml --source reference=" + artifact + " --resource generation_config.json=checkpoint/generation_config.json"
	evaluate        = "serve eval " + artifact + " --against bf16.ninfer --text text.txt --exact"
	makeReference   = "convert --model checkpoint --recipe bf16 --components text,mtp --out bf16.ninfer"
)

// publishCheckpoint puts the checkpoint on a mock Hub, where language.yaml looks for it.
func publishCheckpoint(t *testing.T, u user) {
	hubtest.Start(t).Publish("example/mini", "0123abc", filepath.Join(u.dir, "checkpoint"))
}

// store makes the stored files. They stand for those that users keep from the
// first release, so once that is out they are never made again.
func store(t *testing.T, u user) {
	publishCheckpoint(t, u)
	u.run(makeReference)
	u.run("serve calibrate bf16.ninfer --text text.txt --out model.stats --exact --force")
	u.run("convert --recipe model.yaml --max-file-bytes 300KB --lock model.lock --model-card --force")
	u.run(rebuildLanguage + " --lock language.lock")
	u.run(evaluate + " --save")
	for _, name := range []string{"out", "model.stats", "model.lock", "language.lock"} {
		stored := fixture.Path(t, "compat", "v1", name)
		program.Check(t, os.RemoveAll(stored))
		program.Copy(t, filepath.Join(u.dir, name), stored)
	}
}

func testStoredArtifact(_ *testing.T, u user) {
	// Naming the report makes it an error if that can no longer be read.
	u.run("convert verify " + artifact + " --report " + artifact + ".conversion.json --model checkpoint")
	u.run("convert inspect " + artifact + " --require-engine ninferkit")
	u.run("serve smoke " + artifact + " --random-weights --device cpu --threads 1")
}

// testStoredLocks rebuilds from the stored recipes and statistics. A lock holds a build to the same bytes.
func testStoredLocks(t *testing.T, u user) {
	publishCheckpoint(t, u)
	u.run(rebuildLanguage + " --lock language.lock --locked")
	u.run("convert --recipe model.yaml --max-file-bytes 300KB --lock model.lock --locked --out again/model.ninfer")
	var sums string
	for _, name := range []string{"model.ninfer", "model.ninfer.part-0001"} {
		sums += fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(u.read("again/"+name))), name)
	}
	if want := u.read("out/SHA256SUMS"); sums != want {
		t.Errorf("the rebuilt files are\n%swant\n%s", sums, want)
	}
}

type evaluation struct {
	Perplexity float64
	MeanKLD    float64 `json:"mean_kld"`
}

func testStoredEvaluation(t *testing.T, u user) {
	saved := decode[[]evaluation](t, u.read(artifact+".eval.json"))[0]
	u.run("convert report " + artifact + " --out page.html --model-card")
	for _, name := range []string{"page.html", "out/README.md"} {
		if !strings.Contains(u.read(name), fmt.Sprintf("%.4g", saved.MeanKLD)) {
			t.Errorf("%s does not show the saved evaluation", name)
		}
	}

	u.run(makeReference)
	got := decode[evaluation](t, u.run(evaluate+" --json"))
	// Processors differ in the order of FP32 sums.
	if math.Abs(got.Perplexity/saved.Perplexity-1) > 1e-5 || math.Abs(got.MeanKLD/saved.MeanKLD-1) > 1e-3 {
		t.Errorf("the artifact scores %+v, and the first release gave %+v", got, saved)
	}
}
