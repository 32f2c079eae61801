package format

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// staging holds hidden files that get their real names all together or not at all.
type staging struct {
	overwrite bool
	rename    func(from, to string) error // gives a file its real name
	files     []*stagedFile               // the first is published last
	folders   []string                    // those that were made for the files, outermost first
}

func newStaging(overwrite bool) staging {
	if overwrite {
		return staging{overwrite: true, rename: os.Rename}
	}
	return staging{rename: renameNew}
}

type stagedFile struct {
	*os.File
	path      string // its real name
	displaced string // where the file that had this name waits meanwhile
	published bool
}

func hiddenName(path, suffix string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+"."+rand.Text()[:8]+suffix)
}

func (s *staging) add(path string) (*stagedFile, error) {
	if err := s.checkDestination(path); err != nil {
		return nil, err
	}
	f := &stagedFile{path: path}
	if err := s.makeFolder(filepath.Dir(path)); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var err error
	if f.File, err = os.OpenFile(hiddenName(path, ".tmp"), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
		return nil, f.explain(err)
	}
	s.files = append(s.files, f)
	return f, nil
}

func (s *staging) checkDestination(path string) error {
	info, err := os.Lstat(path)
	switch {
	case path == "" || os.IsPathSeparator(path[len(path)-1]):
		return fmt.Errorf("%q is not the name of a file; add one, such as model.ninfer", path)
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type()&^fs.ModeSymlink != 0:
		return fmt.Errorf("%s is a folder or a device; name a file to write", path)
	case !s.overwrite:
		return fmt.Errorf("%s: %w", path, fs.ErrExist)
	}
	return nil
}

func (s *staging) makeFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || path == filepath.Dir(path) {
		return err
	}
	if err := s.makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	s.folders = append(s.folders, path)
	return os.MkdirAll(path, 0o777)
}

// explain restates an error under the name that the user knows.
func (f *stagedFile) explain(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	} else if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		err = linkErr.Err
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("writing %s: %w; free some space or write to another disk", f.path, err)
	}
	return fmt.Errorf("writing %s: %w", f.path, err)
}

func (f *stagedFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	return n, f.explain(err)
}

// publish gives every file its name. After a failure, discard undoes it.
func (s *staging) publish() error {
	for _, f := range s.files {
		if err := f.Sync(); err != nil {
			return f.explain(err)
		}
		if err := f.Close(); err != nil {
			return f.explain(err)
		}
	}
	for i, f := range slices.Backward(s.files) {
		if err := s.checkDestination(f.path); err != nil {
			return err
		}
		// Nothing can fail after the last rename, so that one replaces its file in a single step.
		if s.overwrite && i > 0 {
			if err := f.displace(); err != nil {
				return f.explain(err)
			}
		}
		if err := s.rename(f.Name(), f.path); err != nil {
			return f.explain(err)
		}
		f.published = true
	}
	syncFolder(filepath.Dir(s.files[0].path))
	for _, f := range s.files {
		if f.displaced != "" {
			_ = os.Remove(f.displaced) // the new files are whole even if this fails
		}
	}
	s.files, s.folders = nil, nil
	return nil
}

// displace moves aside the file, if any, that has f's real name.
func (f *stagedFile) displace() error {
	aside := hiddenName(f.path, ".old")
	switch err := os.Rename(f.path, aside); {
	case err == nil:
		f.displaced = aside
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	return nil
}

// renameNew renames a file unless the new name is taken. On a file system
// without hard links it relies on the caller's having just looked.
func renameNew(from, to string) error {
	err := os.Link(from, to)
	switch {
	case err == nil:
		_ = os.Remove(from) // only a second name for the published file
		return nil
	case errors.Is(err, fs.ErrExist):
		return err
	}
	return os.Rename(from, to)
}

// syncFolder makes renames durable on the systems that can sync a folder.
func syncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
}

// discard removes all that was made and puts back all that was displaced.
func (s *staging) discard() (err error) {
	for _, f := range s.files {
		_ = f.Close() // it may be closed already, and its contents no longer matter
		if f.published {
			err = errors.Join(err, os.Remove(f.path))
		} else {
			err = errors.Join(err, os.Remove(f.Name()))
		}
		if f.displaced != "" {
			err = errors.Join(err, os.Rename(f.displaced, f.path))
		}
	}
	for _, folder := range slices.Backward(s.folders) {
		_ = os.Remove(folder) // fails, rightly, if someone else has put a file there
	}
	s.files, s.folders = nil, nil
	return err
}
