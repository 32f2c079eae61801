//go:build !unix

package atomicfile

import "io/fs"

func planted(string, fs.FileInfo) bool { return false }
