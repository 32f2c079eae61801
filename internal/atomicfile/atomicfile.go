// Package atomicfile writes files that appear whole or not at all, even if the
// process is killed.
//
// [Write] makes one file, and a [Set] several that belong together. Both work in
// a hidden folder beside the destination, .NAME.ninferkit, and hold a lock in it
// that the system releases when the process ends. The next writer of that name
// can therefore tell a running writer, which it leaves alone, from a dead one,
// whose work it undoes and removes.
package atomicfile

import (
	"bufio"
	"errors"
	"io"
	"os"
)

// Write calls fill with a hidden file, and gives that the name path if all went
// well. Otherwise what was at path stays. No other writer of path runs meanwhile,
// so fill may read the file that it replaces.
func Write(path string, fill func(io.Writer) error) (err error) {
	set, err := Begin(path, Options{Overwrite: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, set.Discard()) }()
	buffered := bufio.NewWriter(set.Main())
	if err := fill(buffered); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	return set.Commit()
}

// Replaces returns the input that writing to path would destroy, if there is one.
func Replaces(path string, inputs ...string) (input string, ok bool) {
	out, err := os.Stat(path)
	if err != nil {
		return "", false
	}
	for _, input := range inputs {
		if in, err := os.Stat(input); err == nil && os.SameFile(in, out) {
			return input, true
		}
	}
	return "", false
}
