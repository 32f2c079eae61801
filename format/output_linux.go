package format

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"ninferkit/internal/atomicfile"
)

// An output is a file of known length that many goroutines write at once.
//
// On a disk, it starts writing back early, so that the disk works during the
// encoding and the final sync has little left to do.
//
// On tmpfs, a write call spends its time getting fresh pages, and Linux admits
// one such call to a file at a time. So a writer that finds the file busy copies
// into a mapping instead, which costs somewhat more but needs no turn.
type output struct {
	*atomicfile.File
	mapping []byte       // nil unless on tmpfs
	busy    sync.Mutex   // held during a write call on tmpfs, and a write-back elsewhere
	dirty   atomic.Int64 // bytes written since the last write-back began
}

const writeBackBytes = 32 << 20

func newOutput(file *atomicfile.File, size int64) (*output, error) {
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
		if o.dirty.Add(int64(len(p))) >= writeBackBytes && o.busy.TryLock() {
			go o.writeBack()
		}
		return o.File.WriteAt(p, offset)
	}
	if o.busy.TryLock() {
		defer o.busy.Unlock()
	} else if o.copyToMapping(p, offset) {
		return len(p), nil
	}
	return o.File.WriteAt(p, offset)
}

// writeBack is only a hint. If the disk fails, the final sync says so.
func (o *output) writeBack() {
	defer o.busy.Unlock()
	o.dirty.Store(0)
	_ = unix.SyncFileRange(int(o.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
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

// release waits for any write-back, after which the file may be closed.
func (o *output) release() error {
	o.busy.Lock()
	defer o.busy.Unlock()
	return unmap(o.mapping)
}
