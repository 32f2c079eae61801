package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
)

// A Set is a main file and its companions in one folder, which get their names
// all together or not at all. Defer [Set.Discard], write the files, and call
// [Set.Commit].
type Set struct {
	options  Options
	work     *workspace // nil once committed or discarded
	files    []*File    // the main one first
	removals []string   // names
	names    map[string]bool
	folders  []string // those that were made for the files, outermost first
}

// A File is written under a hidden name. Its set syncs and closes it.
type File struct {
	*os.File
	Path string // the name that it will have
}

// Options adjust [Begin].
type Options struct {
	Overwrite   bool // otherwise a name that is taken gives [fs.ErrExist]
	MakeFolders bool
}

// Begin starts a set whose main file goes to path. It fails if another set has
// that main file, and is not done with it in a few seconds.
func Begin(path string, options Options) (*Set, error) {
	if _, name := filepath.Split(path); !isName(name) {
		return nil, fmt.Errorf("%q is a folder, not the name of a file; add one, such as model.ninfer", path)
	}
	s := &Set{options: options, names: map[string]bool{}}
	if err := s.begin(path); err != nil {
		return nil, errors.Join(err, s.Discard())
	}
	return s, nil
}

func (s *Set) begin(path string) (err error) {
	// Before the workspace, which must not be made beside a device.
	if err := checkKind(path); err != nil {
		return err
	}
	if s.options.MakeFolders {
		if err := s.makeFolder(filepath.Dir(path)); err != nil {
			return explain(path, err)
		}
	}
	if s.work, err = acquire(path); err != nil {
		return err
	}
	_, err = s.Add(path)
	return err
}

func (s *Set) makeFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || path == filepath.Dir(path) {
		return err
	}
	if err := s.makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	s.folders = append(s.folders, path)
	return os.MkdirAll(path, 0o777)
}

// Main returns the file that [Begin] was given.
func (s *Set) Main() *File { return s.files[0] }

// Add begins a companion, which must be in the main file's folder.
func (s *Set) Add(path string) (*File, error) {
	if _, err := s.claim(path); err != nil {
		return nil, err
	}
	if err := s.checkDestination(path); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(s.work.staged(len(s.files)), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, explain(path, err)
	}
	s.files = append(s.files, &File{file, path})
	return s.files[len(s.files)-1], nil
}

// Remove makes Commit remove a companion of the main file that it replaces.
func (s *Set) Remove(path string) error {
	name, err := s.claim(path)
	if err == nil {
		s.removals = append(s.removals, name)
	}
	return err
}

func (s *Set) claim(path string) (name string, err error) {
	folder, name := filepath.Split(path)
	switch {
	case s.work == nil:
		return "", explain(path, fs.ErrClosed)
	case !isName(name) || filepath.Clean(folder) != filepath.Clean(s.work.folder):
		return "", fmt.Errorf("%s is not a file beside %s", path, s.work.main)
	case s.names[name]:
		return "", fmt.Errorf("two of the files to write are both %s", path)
	}
	s.names[name] = true
	return name, nil
}

func (s *Set) checkDestination(path string) error {
	if err := checkKind(path); err != nil {
		return err
	}
	if !s.options.Overwrite && exists(path) {
		return fmt.Errorf("%s: %w", path, fs.ErrExist)
	}
	return nil
}

func checkKind(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("cannot write %s: it is a folder or a device; name a regular file", path)
	}
	return nil
}

// Commit gives the files their names. If it fails, whatever had those names
// before is back in place.
func (s *Set) Commit() error {
	if s.work == nil {
		return fs.ErrClosed
	}
	if err := s.publish(); err != nil {
		return errors.Join(err, s.Discard())
	}
	s.folders = nil
	_ = s.Discard() // the new files are whole even if this fails, and the next writer tries again
	return nil
}

func (s *Set) publish() error {
	var changes journal
	for _, f := range s.files {
		c, err := f.finish()
		if err != nil {
			return f.Explain(err)
		}
		changes = append(changes, c)
	}
	for _, name := range s.removals {
		changes = append(changes, change{Name: name, Removed: true})
	}
	for _, f := range s.files {
		if err := s.checkDestination(f.Path); err != nil {
			return err
		}
	}
	return changes.apply(s.work)
}

func (f *File) finish() (change, error) {
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return change{}, err
	}
	info, err := os.Stat(f.Name()) // Windows settles the time on closing
	if err != nil {
		return change{}, err
	}
	return change{Name: filepath.Base(f.Path), Stamp: stampOf(info)}, nil
}

// Discard removes every file and folder that the set made. After Commit, or a
// second time, it does nothing.
func (s *Set) Discard() (err error) {
	if s.work != nil {
		for _, f := range s.files {
			_ = f.Close() // it may be closed already, and its contents no longer matter
		}
		err = s.work.clear()
		s.work.release()
	}
	for _, folder := range slices.Backward(s.folders) {
		_ = os.Remove(folder) // fails, rightly, if someone else has put a file there
	}
	s.work, s.folders = nil, nil
	return err
}

func (f *File) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	return n, f.Explain(err)
}

// Explain restates an error of the hidden file under the name that the user knows.
func (f *File) Explain(err error) error { return explain(f.Path, err) }

func explain(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	} else if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		err = linkErr.Err
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("cannot write %s: %w; free some space or write to another disk", path, err)
	case runtime.GOOS == "windows" && errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("cannot write %s, which a program such as serve may have open: %w", path, err)
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}
