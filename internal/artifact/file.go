package artifact

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"ninferkit/format"
	"ninferkit/internal/atomicfile"
)

// A File is an open artifact that is read piece by piece, so that a pass over
// all of it takes little memory. It is safe for concurrent use.
type File struct {
	*Index
	Name   string
	Stored *format.File

	mu     sync.Mutex
	opened []io.Closer
}

// A Blob is one file of an artifact, wherever it is kept.
type Blob interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

// Open opens an artifact on a disk.
func Open(path string) (*File, error) {
	entry, err := OpenBlob(path)
	if err != nil {
		return nil, err
	}
	return New(path, entry, func(part string) (Blob, error) {
		return OpenBlob(atomicfile.Locate(path, filepath.Join(filepath.Dir(path), part)))
	})
}

// New opens the artifact that begins with entry. It takes over the closing of
// entry and of the parts, even if it fails.
func New(name string, entry Blob, openPart func(name string) (Blob, error)) (*File, error) {
	f := &File{Name: name}
	var err error
	f.Stored, err = format.NewReader(name, f.adopt(entry), func(name string) (*io.SectionReader, error) {
		part, err := openPart(name)
		if err != nil {
			return nil, err
		}
		return f.adopt(part), nil
	})
	if err != nil {
		return nil, errors.Join(err, entry.Close())
	}
	f.Index = NewIndex(f.Stored.Directory())
	return f, nil
}

func (f *File) adopt(b Blob) *io.SectionReader {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.opened = append(f.opened, b)
	return io.NewSectionReader(b, 0, b.Size())
}

// Close closes the artifact's files.
func (f *File) Close() error {
	err := f.Stored.Close()
	for _, c := range f.opened {
		err = errors.Join(err, c.Close())
	}
	return err
}

type diskBlob struct {
	*os.File
	size int64
}

func (b diskBlob) Size() int64 { return b.size }

// OpenBlob opens a regular file.
func OpenBlob(path string) (Blob, error) {
	info, err := os.Stat(path) // opening a named pipe would block
	if err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, openErr := os.Open(path)
	if openErr != nil {
		return nil, openErr
	} else if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return diskBlob{file, info.Size()}, nil
}
