package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFitAndMethods(t *testing.T) {
	dir := t.TempDir()
	steps := []struct {
		line   string
		status int
		want   string
	}{
		{"fit --model MODEL --out DIR/r.yaml", 2, "missing --size"},
		{"fit --model MODEL --out DIR/r.yaml --size 1MB", 1, "the smallest artifact that can be made takes 1.3 MiB"},
		{"fit --model MODEL --out DIR/r.yaml --size 2MB --recipe bf16", 1, "nothing to choose"},
		{"fit --model MODEL --out DIR/r.yaml --size 2MB --require-engine ninfer", 1, "NInfer will not run"},
		{"fit --model MODEL --out DIR/r.yaml --size 2MB --method best", 2, "--method must be"},
		{"fit --model MODEL --out DIR/r.yaml --size 1800000 --method grouped_search --require-engine ninferkit", 0, "Wrote"},
		{"fit --model MODEL --out DIR/r.yaml --size 2MB", 1, "--force"},
		{"fit --model MODEL --out DIR/r.yaml --size 2MB --recipe DIR/r.yaml --force", 2, "which is an input"},
		{"fit --model MODEL --out DIR/s.yaml --size 2MB --recipe DIR/r.yaml", 0, "Wrote"},
		{"--model MODEL --recipe DIR/r.yaml --out DIR/F --json", 0, `"method": "grouped_search"`},
		{"verify DIR/F --model MODEL", 0, "63 parameters are within"},
	}
	for _, step := range steps {
		if status, stdout, stderr := run(t, dir, step.line); status != step.status || !strings.Contains(stdout+stderr, step.want) {
			t.Fatalf("%s: status %d, want %d and %q\n%s%s", step.line, status, step.status, step.want, stdout, stderr)
		}
	}
	if info, err := os.Stat(filepath.Join(dir, "F")); err != nil || info.Size() > 1800000 || info.Size() < 1780000 {
		t.Errorf("the artifact does not just fit: %v, %v", info, err)
	}
}
