package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestAFailureLeavesWhatWasThere(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	for i, failure := range []error{nil, io.ErrClosedPipe} {
		text := []string{"first", "second"}[i]
		err := Write(path, func(w io.Writer) error {
			_, err := io.WriteString(w, text)
			return errors.Join(err, failure)
		})
		data, _ := os.ReadFile(path)
		entries, _ := os.ReadDir(dir)
		if !errors.Is(err, failure) || string(data) != "first" || len(entries) != 1 {
			t.Errorf("writing %q gives %v, and leaves %q among %d files", text, err, data, len(entries))
		}
	}
	if Write(dir, nil) == nil {
		t.Error("a folder was replaced")
	}
}
