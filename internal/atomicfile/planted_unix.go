//go:build unix

package atomicfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// planted reports whether another user made this in a public folder, such as /tmp.
func planted(path string, info fs.FileInfo) bool {
	folder, err := os.Stat(filepath.Dir(path))
	stat, ok := info.Sys().(*syscall.Stat_t)
	return err == nil && folder.Mode()&fs.ModeSticky != 0 && ok && int(stat.Uid) != os.Geteuid()
}
