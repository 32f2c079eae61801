//go:build unix

package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"ninferkit/internal/fixture"
)

// start runs the command as a process of its own, after a line of shell.
func start(t *testing.T, setup string, args ...string) (*exec.Cmd, *bytes.Buffer) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	command := exec.CommandContext(t.Context(), "sh", append([]string{"-c", setup + `; exec "$@"`, "sh", self}, args...)...)
	var stderr bytes.Buffer
	command.Env, command.Stderr = append(os.Environ(), asProgram+"=1"), &stderr
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	return command, &stderr
}

func wantCleanFailure(t *testing.T, command *exec.Cmd, stderr *bytes.Buffer, dir, message string) {
	t.Helper()
	_ = command.Wait() // the status is checked below
	left, _ := os.ReadDir(dir)
	if status := command.ProcessState.ExitCode(); status != 1 || !strings.Contains(stderr.String(), message) || len(left) > 0 {
		t.Errorf("status %d, left %v, stderr %q; want 1, nothing and %q", status, left, stderr, message)
	}
}

func TestASignalLeavesNothing(t *testing.T) {
	for _, signal := range []os.Signal{syscall.SIGINT, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			dir := t.TempDir()
			command, stderr := start(t, "true", "--model", "synth:"+fixture.Path(t, "configs", "qwen3.5-0.8b"),
				"--recipe", "qwen3_6_27b", "--threads", "1", "--out", filepath.Join(dir, "F"))
			for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
				if begun, _ := os.ReadDir(dir); len(begun) > 0 {
					break
				}
			}
			if err := command.Process.Signal(signal); err != nil {
				t.Fatal(err)
			}
			wantCleanFailure(t, command, stderr, dir, "convert: interrupted\n")
		})
	}
}

// A limit on the size of files fails writes as a full disk does.
func TestLackOfSpaceLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	command, stderr := start(t, "ulimit -f 1000", "--model", fixture.Path(t, "models", "tiny-dense"), "--recipe", "bf16", "--out", filepath.Join(dir, "new", "F"))
	wantCleanFailure(t, command, stderr, dir, "file too large")
}
