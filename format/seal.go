package format

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"runtime"

	"golang.org/x/sync/errgroup"

	"ninferkit/internal/atomicfile"
)

// A Digest is a SHA-256 sum.
type Digest [sha256.Size]byte

// String returns the digest in hexadecimal.
func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// A Summary identifies a finished artifact.
type Summary struct {
	ID    ID
	Files []FileSum // the entry file, then the parts
}

// A FileSum describes one file of an artifact.
type FileSum struct {
	Path   string // where Commit puts it
	Bytes  int64
	SHA256 Digest
}

// Seal finishes the hidden files: it derives the artifact's ID from the
// directory and from the digests of its objects, given in their order, writes
// the headers, and syncs and hashes each file. It tells progress, which may be
// nil and is called concurrently, how many more bytes it has hashed.
func (w *Writer) Seal(ctx context.Context, objects []Digest, progress func(bytes int64)) (Summary, error) {
	if err := w.checkComplete(len(objects)); err != nil {
		return Summary{}, err
	}
	summary := Summary{w.layout.ID(objects), make([]FileSum, len(w.files))}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, file := range w.files {
		front := header{partMagic, uint64(i), summary.ID}.bytes()
		if i == 0 {
			front = append(header{entryMagic, uint64(len(w.layout.Text)), summary.ID}.bytes(), w.layout.Text...)
		}
		sum := &summary.Files[i]
		sum.Path, sum.Bytes = file.Path, w.extents[i].fileBytes()
		group.Go(func() error { return sealFile(ctx, file.File, front, sum, progress) })
	}
	if err := group.Wait(); err != nil {
		return Summary{}, err
	}
	w.sealed = true
	return summary, nil
}

func (w *Writer) checkComplete(digests int) error {
	objects := w.layout.Directory.Objects
	var want int64
	for _, o := range objects {
		want += o.Bytes
	}
	switch written := w.written.Load(); {
	case len(w.files) == 0:
		return fmt.Errorf("%s: %w", w.path, fs.ErrClosed)
	case digests != len(objects):
		return fmt.Errorf("%s: %d digests were given for %d objects", w.path, digests, len(objects))
	case written != want:
		return fmt.Errorf("%s: %d bytes were written, but the objects have %d", w.path, written, want)
	}
	return nil
}

// ID derives an artifact's identifier from its directory and from the digests
// of its objects, given in their order.
func (l *Layout) ID(objects []Digest) ID {
	hash := sha256.New()
	hash.Write(l.Text)
	for _, digest := range objects {
		hash.Write(digest[:])
	}
	return ID(hash.Sum(nil))
}

// The file's hash starts with the header, which depends on every object, so it
// is a pass of its own that only one core can make. Reading ahead and syncing
// run beside it.
const (
	readAheadBytes  = 1 << 20
	readAheadBlocks = 4
)

func sealFile(ctx context.Context, file *atomicfile.File, front []byte, sum *FileSum, progress func(int64)) error {
	if _, err := file.WriteAt(front, 0); err != nil {
		return file.Explain(err)
	}
	blocks := make(chan []byte, readAheadBlocks-2) // one more is being read, and one hashed
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return file.Explain(file.Sync()) })
	group.Go(func() error {
		defer close(blocks)
		return readAhead(ctx, file, sum.Bytes, blocks)
	})
	hash := sha256.New()
	for block := range blocks {
		hash.Write(block)
		if progress != nil {
			progress(int64(len(block)))
		}
	}
	sum.SHA256 = Digest(hash.Sum(nil))
	return group.Wait()
}

func readAhead(ctx context.Context, file *atomicfile.File, size int64, blocks chan<- []byte) error {
	ring := make([]byte, min(size, readAheadBlocks*readAheadBytes))
	for offset := int64(0); offset < size; offset += readAheadBytes {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		block := ring[offset%int64(len(ring)):][:min(readAheadBytes, size-offset)]
		if _, err := file.ReadAt(block, offset); err != nil {
			return file.Explain(err)
		}
		blocks <- block
	}
	return nil
}
