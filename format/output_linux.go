package format

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync"

	"golang.org/x/sys/unix"
)

// An output is a file of known length that many goroutines write at once.
//
// Linux admits one write call to a file at a time. On a disk that is no loss,
// but on tmpfs the call spends its time getting fresh pages, which many cores
// could do together. So a writer that finds the file busy copies into a mapping
// instead, which costs somewhat more but takes no turn.
type output struct {
	*os.File
	busy    sync.Mutex
	mapping []byte // nil unless on tmpfs
}

func newOutput(file *os.File, size int64) (*output, error) {
	out, fd := &output{File: file}, int(file.Fd())
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) != nil || fs.Type != unix.TMPFS_MAGIC {
		// Any other failure only means that this file system cannot reserve space.
		if err := unix.Fallocate(fd, 0, 0, size); errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
			return nil, noRoom(err, size)
		}
		return out, file.Truncate(size)
	}
	if fs.Blocks > 0 && uint64(size) > fs.Bavail*uint64(fs.Bsize) {
		return nil, noRoom(unix.ENOSPC, size)
	}
	if err := file.Truncate(size); err != nil {
		return nil, err
	}
	// Without a mapping, writers just take turns.
	out.mapping, _ = unix.Mmap(fd, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return out, nil
}

func noRoom(cause error, size int64) error { return fmt.Errorf("%w for %d bytes", cause, size) }

func (o *output) WriteAt(p []byte, offset int64) (int, error) {
	if o.mapping == nil {
		return o.File.WriteAt(p, offset)
	}
	if o.busy.TryLock() {
		defer o.busy.Unlock()
	} else if o.copyToMapping(p, offset) {
		return len(p), nil
	}
	return o.File.WriteAt(p, offset)
}

// copyToMapping reports whether it wrote p. If not, a write call will either
// succeed or say what is wrong.
func (o *output) copyToMapping(p []byte, offset int64) (ok bool) {
	pages := o.mapping[offset-offset%int64(os.Getpagesize()) : offset+int64(len(p))]
	// Dropping the pages from the mapping keeps them in the file, and out of our resident memory.
	defer func() { _ = unix.Madvise(pages, unix.MADV_DONTNEED) }()

	// One call is cheaper than a fault for each page. Kernels before 5.14 do not know it.
	if err := unix.Madvise(pages, unix.MADV_POPULATE_WRITE); err != nil && !errors.Is(err, unix.EINVAL) {
		return false
	}
	// There, a full file system shows as a fault in the copy.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { ok = recover() == nil }()
	copy(o.mapping[offset:], p)
	return true
}

func (o *output) release() error { return unmap(o.mapping) }
