package format

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"ninferkit/internal/atomicfile"
)

func memoryFolder(t *testing.T) string {
	t.Helper()
	var fs unix.Statfs_t
	if unix.Statfs("/dev/shm", &fs) != nil || fs.Type != unix.TMPFS_MAGIC || fs.Blocks == 0 {
		t.Skip("/dev/shm is not a tmpfs of limited size")
	}
	folder := must(os.MkdirTemp("/dev/shm", "format-test"))
	t.Cleanup(func() { check(t, os.RemoveAll(folder)) })
	return folder
}

func TestWritingThroughTheMapping(t *testing.T) {
	file := must(os.Create(filepath.Join(memoryFolder(t), "f")))
	defer file.Close()
	out := must(newOutput(&atomicfile.File{File: file}, 20000))
	defer func() { check(t, out.release()) }()
	want := bytes.Repeat([]byte("0123456789"), 2000)

	must(out.WriteAt(want[:5000], 0))
	if !out.copyToMapping(want[5000:], 5000) || !bytes.Equal(must(os.ReadFile(file.Name())), want) {
		t.Error("the file does not hold what was written")
	}
	// A page beyond the end faults as one on a full file system does.
	check(t, file.Truncate(0))
	if out.copyToMapping(want, 0) {
		t.Error("a fault went unnoticed")
	}
}

func TestLackOfSpaceIsFoundFirst(t *testing.T) {
	folder, d := memoryFolder(t), sample()
	d.Objects[0].Bytes = 1 << 50
	_, err := Create(filepath.Join(folder, "m.ninfer"), d, WriteOptions{MaxFileBytes: 1 << 51})
	wantError(t, err, "free some space")
	if files := snapshot(t, folder); !errors.Is(err, unix.ENOSPC) || len(files) > 0 {
		t.Errorf("got error %v and files %v", err, files)
	}
}
