package format

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"ninferkit/internal/atomicfile"
)

// A File is an open artifact, safe for concurrent use. The bytes it hands out
// are read-only and valid until Close. The files of one that [Open] returned are
// mapped into memory, so nothing may shorten them meanwhile; replacing them by
// a rename is safe.
type File struct {
	path     string
	id       ID
	layout   Layout
	objects  objectIndex
	bindings map[string]*Binding
	extents  extents
	openPart func(name string) (*source, error)

	mu      sync.Mutex
	sources []*source         // each file, once it was needed; nil after Close
	copies  map[string][]byte // the objects that could not be handed out in place
}

// Open opens an artifact by its entry file. A part is opened when an object in
// it is first used, so the parts of unused components may be absent.
func Open(path string) (*File, error) {
	entry, err := mapSource(path)
	if err != nil {
		return nil, err
	}
	return newFile(path, entry, func(name string) (*source, error) {
		return mapSource(atomicfile.Locate(path, filepath.Join(filepath.Dir(path), name)))
	})
}

// NewReader opens an artifact that is read piece by piece, such as one on a
// server. It reads the directory and nothing else. Errors call the artifact
// name. When a part is first needed, openPart is given its file name, which has
// no folder; calls do not overlap. It may be nil if there is no way to reach
// parts. Closing the readers is left to the caller.
func NewReader(name string, entry *io.SectionReader, openPart func(name string) (*io.SectionReader, error)) (*File, error) {
	return newFile(name, &source{SectionReader: entry}, func(name string) (*source, error) {
		if openPart == nil {
			return nil, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
		}
		part, err := openPart(name)
		return &source{SectionReader: part}, err
	})
}

func newFile(path string, entry *source, openPart func(string) (*source, error)) (*File, error) {
	f := &File{path: path, openPart: openPart, objects: objectIndex{}, bindings: map[string]*Binding{}, copies: map[string][]byte{}}
	if err := f.readEntry(entry); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), unmap(entry.mapped))
	}
	f.sources = make([]*source, len(f.extents))
	f.sources[0] = entry
	d := f.Directory()
	for i, o := range d.Objects {
		f.objects[o.ID] = &d.Objects[i]
	}
	for i, b := range d.Bindings {
		f.bindings[b.Name] = &d.Bindings[i]
	}
	return f, nil
}

func (f *File) readEntry(entry *source) error {
	front, err := entry.front()
	if err != nil {
		return err
	}
	h := parseHeader(front)
	switch {
	case h.magic != entryMagic:
		return explainMagic(front)
	case h.number > maxDirectoryBytes:
		return fmt.Errorf("the header is damaged, or the directory too large: it announces %d bytes, and the limit is %d; download or convert the file again",
			h.number, maxDirectoryBytes)
	case headerBytes+int64(h.number) > entry.Size():
		return truncated(entry.Size(), headerBytes+int64(h.number))
	}
	f.layout.Text = make([]byte, h.number)
	if err := entry.fill(f.layout.Text, headerBytes); err != nil {
		return err
	}
	d := f.Directory()
	if err := d.UnmarshalJSON(f.layout.Text); err != nil {
		return fmt.Errorf("%w; the file is damaged, so download or convert it again", err)
	}
	name := filepath.Base(f.path)
	if slices.ContainsFunc(d.Files, func(s Segment) bool { return s.Path == name }) {
		return errors.New("the entry file has the name of one of its parts; rename it")
	}
	f.id, f.extents = h.id, newExtents(d.Files, int(h.number))
	return entry.checkLength(f.extents[0])
}

// ID returns the artifact's identifier.
func (f *File) ID() ID { return f.id }

// Directory returns the artifact's directory, which the caller must not change.
func (f *File) Directory() *Directory { return &f.layout.Directory }

// Layout returns the directory with its stored text. The caller must not change it.
func (f *File) Layout() *Layout { return &f.layout }

// Close releases the artifact's memory.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	var err error
	for _, s := range f.sources {
		if s != nil {
			err = errors.Join(err, unmap(s.mapped))
		}
	}
	f.sources, f.copies = nil, nil
	return err
}

// source returns one file, opening and checking it on first use. The caller holds f.mu.
func (f *File) source(index int) (*source, error) {
	if f.sources == nil {
		return nil, fmt.Errorf("%s: %w", f.path, fs.ErrClosed)
	}
	if f.sources[index] != nil {
		return f.sources[index], nil
	}
	name := f.Directory().Files[index].Path
	part, err := f.openPart(name)
	if err != nil {
		return nil, fmt.Errorf("%s is split, and needs all its parts beside it under their original names: %w", f.path, err)
	}
	if err := f.checkPart(part, index); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", filepath.Join(filepath.Dir(f.path), name), err), unmap(part.mapped))
	}
	f.sources[index] = part
	return part, nil
}

func (f *File) checkPart(part *source, index int) error {
	front, err := part.front()
	if err != nil {
		return err
	}
	if len(front) == headerBytes && parseHeader(front) != (header{partMagic, uint64(index), f.id}) {
		return fmt.Errorf("this is not part %d of %s; take all the files from the same conversion", index, f.path)
	}
	return part.checkLength(f.extents[index])
}
