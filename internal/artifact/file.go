package artifact

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"ninferkit/format"
	"ninferkit/internal/atomicfile"
)

// A File is an open artifact that is read piece by piece, so that a pass over
// all of it takes little memory. It is safe for concurrent use.
type File struct {
	*Index
	Name   string
	Stored *format.File

	entry Blob
	parts map[string]Blob // those that were opened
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
	f := &File{Name: name, entry: entry, parts: map[string]Blob{}}
	var err error
	// The reader asks for one part at a time, and asks again for one that it has refused.
	f.Stored, err = format.NewReader(name, io.NewSectionReader(entry, 0, entry.Size()), func(name string) (*io.SectionReader, error) {
		if f.parts[name] == nil {
			part, err := openPart(name)
			if err != nil {
				return nil, err
			}
			f.parts[name] = part
		}
		return io.NewSectionReader(f.parts[name], 0, f.parts[name].Size()), nil
	})
	if err != nil {
		return nil, errors.Join(err, entry.Close())
	}
	f.Index = NewIndex(f.Stored.Directory())
	return f, nil
}

// Close closes the artifact's files.
func (f *File) Close() error {
	errs := []error{f.Stored.Close(), f.entry.Close()}
	for _, part := range f.parts {
		errs = append(errs, part.Close())
	}
	return errors.Join(errs...)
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
