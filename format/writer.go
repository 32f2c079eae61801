package format

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"sync/atomic"

	"ninferkit/internal/atomicfile"
)

// WriteOptions adjust [Create].
type WriteOptions struct {
	MaxFileBytes int64 // as in [Arrange]
	Overwrite    bool  // replace existing files; otherwise they give fs.ErrExist
	KeepOffsets  bool  // leave each object at the offset that it has; the gaps are zero
}

// A Writer writes one artifact into a hidden folder beside its destination.
//
// Defer [Writer.Abort], fill every object through [Writer.WriteAt], then call
// [Writer.Seal] and [Writer.Commit]. WriteAt and ReadAt are safe for concurrent
// use with each other; nothing else is.
type Writer struct {
	path    string
	layout  *Layout
	extents extents
	set     *atomicfile.Set
	files   []*output // in the order of the directory
	written atomic.Int64
	sealed  bool
}

// Create begins the artifact that [Arrange] makes of d, with its entry file at
// path. It creates missing folders. An occupied destination, and on Linux a
// lack of space, is reported now rather than after the work. So is another
// Writer that is still at work on path; what a killed one left is cleared.
func Create(path string, d Directory, options WriteOptions) (*Writer, error) {
	layout, err := arrange(d, filepath.Base(path), options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	w := &Writer{path: path, layout: layout, extents: newExtents(layout.Directory.Files, len(layout.Text))}
	if w.set, err = atomicfile.Begin(path, atomicfile.Options{Overwrite: options.Overwrite, MakeFolders: true}); err != nil {
		return nil, err
	}
	if err := w.createFiles(); err != nil {
		return nil, errors.Join(err, w.Abort())
	}
	return w, nil
}

func (w *Writer) createFiles() (err error) {
	for i, e := range w.extents {
		file := w.set.Main()
		if i > 0 {
			if file, err = w.set.Add(partName(w.path, i)); err != nil {
				return err
			}
		}
		out, err := newOutput(file, e.fileBytes())
		if err != nil {
			return file.Explain(err)
		}
		w.files = append(w.files, out)
	}
	return nil
}

// Layout returns what is being written. The caller must not change it.
func (w *Writer) Layout() *Layout { return w.layout }

// Attach begins a further file in the artifact's folder, such as a report, that
// is published or discarded together with it. It may be written until Commit.
func (w *Writer) Attach(path string) (io.Writer, error) {
	file, err := w.set.Add(path)
	if err != nil {
		return nil, err
	}
	return file, nil
}

// WriteAt writes p at an offset of the payload. Every byte of every object must
// be written once, and nothing else.
func (w *Writer) WriteAt(p []byte, offset int64) (int, error) {
	if w.sealed {
		return 0, fmt.Errorf("%s: the artifact is already sealed", w.path)
	}
	n, err := w.transfer(p, offset, (*output).WriteAt)
	w.written.Add(int64(n))
	return n, err
}

// ReadAt reads back what was written at an offset of the payload.
func (w *Writer) ReadAt(p []byte, offset int64) (int, error) {
	return w.transfer(p, offset, (*output).ReadAt)
}

func (w *Writer) transfer(p []byte, offset int64, move func(*output, []byte, int64) (int, error)) (int, error) {
	if len(w.files) == 0 {
		return 0, fmt.Errorf("%s: %w", w.path, fs.ErrClosed)
	}
	if payload := w.extents[len(w.extents)-1].end; offset < 0 || int64(len(p)) > payload-offset {
		return 0, fmt.Errorf("%s: %d bytes at offset %d lie outside the payload of %d", w.path, len(p), offset, payload)
	}
	done := 0
	for piece := range w.extents.pieces(offset, int64(len(p))) {
		n, err := move(w.files[piece.file], p[done:][:piece.length], piece.offset)
		if done += n; err != nil {
			return done, w.files[piece.file].Explain(err)
		}
	}
	return done, nil
}

// Commit gives the sealed files their names, the entry file last, and removes
// the parts that a replaced artifact had beyond the new one's. If it fails, the
// earlier files are back in place. If the process is killed meanwhile, [Open]
// still finds them, and the next [Create] puts them back.
func (w *Writer) Commit() error {
	if !w.sealed || len(w.files) == 0 {
		return fmt.Errorf("%s: only a sealed artifact can be committed, and only once", w.path)
	}
	var errs []error
	for _, path := range surplusParts(w.path, len(w.files)) {
		errs = append(errs, w.set.Remove(path))
	}
	if err := errors.Join(append(errs, w.releaseFiles())...); err != nil {
		return errors.Join(err, w.Abort())
	}
	return w.set.Commit()
}

// Abort removes every file and folder that the Writer made. After Commit, or a
// second time, it does nothing.
func (w *Writer) Abort() error { return errors.Join(w.releaseFiles(), w.set.Discard()) }

func (w *Writer) releaseFiles() (err error) {
	for _, out := range w.files {
		err = errors.Join(err, out.release())
	}
	w.files = nil
	return err
}

// surplusParts lists the parts, from index first on, of the artifact that is
// now at path. A file counts only if its header shows that it belongs to it.
func surplusParts(path string, first int) []string {
	entry := peekHeader(path)
	var parts []string
	for i := first; entry.magic == entryMagic && peekHeader(partName(path, i)) == (header{partMagic, uint64(i), entry.id}); i++ {
		parts = append(parts, partName(path, i))
	}
	return parts
}

// peekHeader returns the zero header for a file that cannot be read.
func peekHeader(path string) header {
	data, err := mapPath(path)
	if err != nil {
		return header{}
	}
	defer func() { _ = unmap(data) }()
	return parseHeader(data)
}
