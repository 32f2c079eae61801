package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
)

// A source is one file of an artifact.
type source struct {
	*io.SectionReader
	mapped []byte // the same bytes, if they are in memory
}

// front returns the header, or as much of it as the file has.
func (s *source) front() ([]byte, error) {
	front := make([]byte, min(s.Size(), headerBytes))
	return front, s.fill(front, 0)
}

// fill reads all of p, from a range that the file's length is known to include.
func (s *source) fill(p []byte, offset int64) error {
	switch n, err := s.ReadAt(p, offset); {
	case n == len(p):
		return nil
	case err == nil, errors.Is(err, io.EOF):
		return truncated(offset+int64(n), s.Size())
	default:
		return err
	}
}

func (s *source) checkLength(e extent) error {
	switch surplus := s.Size() - e.fileBytes(); {
	case surplus < 0:
		return truncated(s.Size(), e.fileBytes())
	case surplus > 0:
		return fmt.Errorf("the file has %d bytes more than its directory lists; download or copy it again", surplus)
	}
	return nil
}

func mapSource(path string) (*source, error) {
	data, err := mapPath(path)
	return &source{io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), data}, err
}

// mapPath maps a whole file for reading; an empty file gives nil.
func mapPath(path string) ([]byte, error) {
	// Opening a named pipe would block, so look first.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file; name a .ninfer file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return nil, err
	}
	data, err := mapFile(file, int(min(info.Size(), math.MaxInt)))
	if err != nil {
		return nil, &fs.PathError{Op: "mmap", Path: path, Err: err}
	}
	return data, nil
}

func unmap(data []byte) error {
	if data == nil {
		return nil
	}
	return unmapFile(data)
}
