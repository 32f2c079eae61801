//go:build !linux

package format

import "os"

// An output is a file of known length that many goroutines write at once.
type output struct{ *os.File }

func newOutput(file *os.File, size int64) (*output, error) { return &output{file}, file.Truncate(size) }

func (*output) release() error { return nil }
