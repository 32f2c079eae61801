//go:build !linux

package format

import "ninferkit/internal/atomicfile"

// An output is a file of known length that many goroutines write at once.
type output struct{ *atomicfile.File }

func newOutput(file *atomicfile.File, size int64) (*output, error) {
	return &output{file}, file.Truncate(size)
}

func (*output) release() error { return nil }
