package format

import (
	"fmt"
	"io"
)

// Bytes returns the stored bytes of an object. They are copied, once, if the
// object crosses a file boundary or the artifact came from [NewReader].
func (f *File) Bytes(id string) ([]byte, error) {
	stored, err := f.Section(id)
	if err != nil {
		return nil, err
	}
	if data := f.inMemory(f.objects[id]); data != nil {
		return data, nil
	}
	data := make([]byte, stored.Size())
	if _, err := stored.ReadAt(data, 0); err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if first := f.copies[id]; first != nil {
		return first, nil
	} else if f.copies != nil {
		f.copies[id] = data
	}
	return data, nil
}

// inMemory returns an object's bytes if they are at hand, and otherwise nil.
func (f *File) inMemory(o *Object) []byte {
	f.mu.Lock()
	defer f.mu.Unlock()
	for p := range f.extents.pieces(o.Offset, o.Bytes) {
		if s, err := f.source(p.file); err == nil && s.mapped != nil && p.length == o.Bytes {
			return s.mapped[p.offset:][:p.length:p.length]
		}
	}
	return f.copies[o.ID]
}

// Section returns a reader of an object's stored bytes. Unlike [File.Bytes], it
// keeps nothing in memory.
func (f *File) Section(id string) (*io.SectionReader, error) {
	o := f.objects[id]
	if o == nil {
		return nil, fmt.Errorf("%s: object %q is %w", f.path, id, ErrNotFound)
	}
	if err := o.checkStorage(); err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	for p := range f.extents.pieces(o.Offset, o.Bytes) {
		if _, err := f.lockedSource(p.file); err != nil {
			return nil, err
		}
	}
	return io.NewSectionReader(payload{f}, o.Offset, o.Bytes), nil
}

// Raw returns a reader of one whole file, header included, by its index in
// [Directory.Files]. It must not be used after Close.
func (f *File) Raw(index int) (*io.SectionReader, error) {
	if index < 0 || index >= len(f.extents) {
		return nil, fmt.Errorf("%s: file %d is %w", f.path, index, ErrNotFound)
	}
	s, err := f.lockedSource(index)
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(s, 0, s.Size()), nil
}

func (f *File) lockedSource(index int) (*source, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.source(index)
}

// A payload reads the address space that the files of an artifact form.
type payload struct{ file *File }

// ReadAt relies on the SectionReader around it to keep reads in range.
func (r payload) ReadAt(p []byte, offset int64) (n int, err error) {
	for piece := range r.file.extents.pieces(offset, int64(len(p))) {
		s, err := r.file.lockedSource(piece.file)
		if err != nil {
			return n, err
		}
		if err := s.fill(p[n:][:piece.length], piece.offset); err != nil {
			return n, fmt.Errorf("%s: %w", r.file.path, err)
		}
		n += int(piece.length)
	}
	return n, nil
}
