package checkpoint

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// A Store holds the files of one checkpoint. Names use forward slashes.
type Store interface {
	// Names lists the files at the top level.
	Names() ([]string, error)
	// Open opens a file. The error for an absent one wraps [io/fs.ErrNotExist].
	Open(name string) (File, error)
}

// A File is an open file of a [Store]. It is safe for concurrent use.
type File interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

// A Remote is a checkpoint whose files are copied to a folder on demand.
type Remote interface {
	// Dir is the folder that holds the files fetched so far.
	Dir() string
	// Names lists the files at the top level, fetched or not.
	Names() []string
	// Fetch copies those of the named files that exist.
	Fetch(ctx context.Context, names ...string) error
}

// folder is the Store of a directory. It follows symbolic links, as the Hub's
// cache is made of them.
type folder string

func (f folder) Names() ([]string, error) {
	entries, err := os.ReadDir(string(f))
	var names []string
	for _, entry := range entries {
		if !entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func (f folder) Open(name string) (File, error) {
	return OpenFile(filepath.Join(string(f), filepath.FromSlash(name)))
}

type diskFile struct {
	*os.File
	size int64
}

func (f diskFile) Size() int64 { return f.size }

// OpenFile opens a regular file. It refuses a pipe or device, which could
// block for ever.
func OpenFile(path string) (File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return diskFile{file, info.Size()}, nil
}
