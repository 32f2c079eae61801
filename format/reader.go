package format

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// maxDirectoryBytes bounds the memory that parsing takes. The directory of a
// large mixture of experts is a few percent of this.
const maxDirectoryBytes = 256 << 20

// A File is an open artifact, safe for concurrent use. The bytes it hands out
// are read-only and valid until Close. Its files are mapped into memory, so
// nothing may shorten them meanwhile; replacing them by a rename is safe.
type File struct {
	path      string
	id        ID
	directory Directory
	objects   objectIndex
	bindings  map[string]*Binding
	extents   extents

	mu     sync.Mutex
	mapped [][]byte          // each file, once it was needed; nil after Close
	joined map[string][]byte // copies of the objects that cross a file boundary
}

// Open opens an artifact by its entry file. A part is opened when an object in
// it is first used, so the parts of unused components may be absent.
func Open(path string) (*File, error) {
	data, err := mapPath(path)
	if err != nil {
		return nil, err
	}
	f := &File{path: path, objects: objectIndex{}, bindings: map[string]*Binding{}, joined: map[string][]byte{}}
	if err := f.readEntry(data); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), unmap(data))
	}
	f.mapped = make([][]byte, len(f.extents))
	f.mapped[0] = data
	for i, o := range f.directory.Objects {
		f.objects[o.ID] = &f.directory.Objects[i]
	}
	for i, b := range f.directory.Bindings {
		f.bindings[b.Name] = &f.directory.Bindings[i]
	}
	return f, nil
}

func (f *File) readEntry(data []byte) error {
	h := parseHeader(data)
	switch {
	case h.magic != entryMagic:
		return explainMagic(data)
	case h.number > maxDirectoryBytes:
		return fmt.Errorf("the header is damaged: it announces a directory of %d bytes; download or convert the file again", h.number)
	case headerBytes+h.number > uint64(len(data)):
		return truncated(len(data), headerBytes+h.number)
	}
	if err := f.directory.UnmarshalJSON(data[headerBytes:][:h.number]); err != nil {
		return fmt.Errorf("%w; the file is damaged, so download or convert it again", err)
	}
	name := filepath.Base(f.path)
	if slices.ContainsFunc(f.directory.Files, func(s Segment) bool { return s.Path == name }) {
		return errors.New("the entry file has the name of one of its parts; rename it")
	}
	f.id, f.extents = h.id, newExtents(f.directory.Files, int(h.number))
	return checkLength(data, f.extents[0])
}

func checkLength(data []byte, e extent) error {
	switch surplus := int64(len(data)) - e.fileBytes(); {
	case surplus < 0:
		return truncated(len(data), uint64(e.fileBytes()))
	case surplus > 0:
		return fmt.Errorf("the file has %d bytes more than its directory lists; download or copy it again", surplus)
	}
	return nil
}

// ID returns the artifact's identifier.
func (f *File) ID() ID { return f.id }

// Directory returns the artifact's directory, which the caller must not change.
func (f *File) Directory() *Directory { return &f.directory }

// Close releases the artifact's memory.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	var err error
	for _, data := range f.mapped {
		err = errors.Join(err, unmap(data))
	}
	f.mapped, f.joined = nil, nil
	return err
}

// Bytes returns the stored bytes of an object. Only an object that crosses a
// file boundary is copied, and only once.
func (f *File) Bytes(id string) ([]byte, error) {
	o := f.objects[id]
	if o == nil {
		return nil, fmt.Errorf("%s: object %q is %w", f.path, id, ErrNotFound)
	}
	if err := o.checkStorage(); err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if data, ok := f.joined[id]; ok {
		return data, nil
	}
	var pieces [][]byte
	for p := range f.extents.pieces(o.Offset, o.Bytes) {
		data, err := f.file(p.file)
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, data[p.offset:][:p.length:p.length])
	}
	if len(pieces) == 1 {
		return pieces[0], nil
	}
	f.joined[id] = slices.Concat(pieces...)
	return f.joined[id], nil
}

// file returns the whole of one file, mapping it on first use.
func (f *File) file(index int) ([]byte, error) {
	if f.mapped == nil {
		return nil, fmt.Errorf("%s: %w", f.path, fs.ErrClosed)
	}
	if f.mapped[index] != nil {
		return f.mapped[index], nil
	}
	path := filepath.Join(filepath.Dir(f.path), f.directory.Files[index].Path)
	data, err := mapPath(path)
	if err != nil {
		return nil, fmt.Errorf("%s is split, and needs all its parts beside it under their original names: %w", f.path, err)
	}
	if len(data) >= headerBytes && parseHeader(data) != (header{partMagic, uint64(index), f.id}) {
		err = fmt.Errorf("this is not part %d of %s; take all the files from the same conversion", index, f.path)
	} else {
		err = checkLength(data, f.extents[index])
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), unmap(data))
	}
	f.mapped[index] = data
	return data, nil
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
