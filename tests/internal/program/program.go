// Package program builds and runs the two commands as a user would, for the
// tests that see them only from outside.
package program

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ninferkit/internal/fixture"
)

// Root returns the repository's folder.
func Root(t testing.TB) string { return filepath.Dir(fixture.Path(t)) }

// Build builds convert and serve, and returns the folder that holds them.
func Build(t testing.TB) string {
	t.Helper()
	// go test reuses a result until something changes that the test process
	// itself has read, and it does not see what the compiler reads.
	for _, source := range []string{"cmd", "internal", "format", "recipes", "chat_templates", "runtime"} {
		Check(t, filepath.WalkDir(filepath.Join(Root(t), source), func(_ string, _ fs.DirEntry, err error) error { return err }))
	}
	bin := t.TempDir()
	Run(t, Root(t), "go", "build", "-ldflags=-s", "-o", bin, "./cmd/...")
	return bin
}

// Run runs a command in dir and returns its standard output. A failure ends the test.
func Run(t testing.TB, dir string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), args[0], args[1:]...)
	command.Dir, command.Stderr = dir, &stderr
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", strings.Join(args, " "), err, stdout, &stderr)
	}
	return string(stdout)
}

// Copy copies a file or a folder. The folder that is to hold a file must exist.
func Copy(t testing.TB, from, to string) {
	t.Helper()
	info, err := os.Stat(from)
	Check(t, err)
	if info.IsDir() {
		Check(t, os.CopyFS(to, os.DirFS(from)))
		return
	}
	Check(t, os.WriteFile(to, []byte(Read(t, from)), 0o666))
}

// Read returns the content of a file.
func Read(t testing.TB, elem ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(elem...))
	Check(t, err)
	return string(content)
}

// Check ends the test if there is an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
