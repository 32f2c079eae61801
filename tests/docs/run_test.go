package docs

import (
	"context"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"ninferkit/tests/internal/program"
)

//go:embed prelude.bash
var prelude string

const blockTimeout = 5 * time.Minute

func TestCommands(t *testing.T) {
	if os.Getenv("NINFER_TEST_DOCS") == "" {
		t.Skip("takes a minute, and needs bash, curl and jq; run make test-docs")
	}
	bin := program.Build(t)
	t.Run("flags", func(t *testing.T) { testFlags(t, bin) })
	standIns := makeStandIns(t, bin)
	for _, p := range readPages(t) {
		t.Run(filepath.Base(p.name), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			standIns.supply(t, p, dir)
			for _, b := range p.blocks {
				switch {
				case b.file != "":
					program.Check(t, os.WriteFile(filepath.Join(dir, b.file), []byte(shrink(b.text)), 0o666))
				case b.notRun != "":
					t.Logf("%s:%d is not run: %s", p.name, b.line, b.notRun)
				case b.language == "sh":
					if output, err := run(t, bin, dir, b); err != nil {
						t.Fatalf("%s:%d: %v\n%s%s", p.name, b.line, err, shrink(b.text), output)
					}
					t.Logf("%s:%d ran", p.name, b.line)
				}
			}
		})
	}
}

func run(t *testing.T, bin, dir string, b block) ([]byte, error) {
	ctx, cancel := context.WithTimeout(t.Context(), blockTimeout)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "-c", prelude+shrink(b.given+b.text))
	shell.Dir = dir
	shell.Env = append(os.Environ(), "BIN="+bin, "ROOT="+program.Root(t))
	// An interrupt lets the prelude's trap stop the server.
	shell.Cancel = func() error { return shell.Process.Signal(os.Interrupt) }
	shell.WaitDelay = 10 * time.Second
	return shell.CombinedOutput()
}
