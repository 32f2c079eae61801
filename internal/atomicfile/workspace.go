package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"
)

const (
	workspaceSuffix = ".ninferkit"
	lockName        = "lock"
	journalName     = "journal"
)

// patience outlasts a writer of a small file, and a killed process's exit.
var patience = 5 * time.Second

var errBusy = errors.New("another process is writing it; wait for that, or choose another name")

// A workspace is the hidden folder in which a set is written. What is in it
// has fixed names, so that nothing found there can lead elsewhere.
type workspace struct {
	main   string // the path of the set's main file
	folder string // that of main, with its separator
	path   string
	lock   *flock.Flock
}

func workspaceOf(main string) *workspace {
	// Joining would drop "link/..", which the system does not.
	folder, name := filepath.Split(main)
	return &workspace{main: main, folder: folder, path: folder + "." + name + workspaceSuffix}
}

func (w *workspace) inside(name string) string { return w.path + string(filepath.Separator) + name }
func (w *workspace) staged(i int) string       { return w.inside(strconv.Itoa(i) + ".new") }
func (w *workspace) aside(i int) string        { return w.inside(strconv.Itoa(i) + ".old") }

// Recover undoes and removes what a killed writer of path has left, as [Begin]
// does. It is for a caller that looks at the destination long before it writes.
func Recover(path string) error {
	if !exists(workspaceOf(path).path) {
		return nil
	}
	w, err := acquire(path)
	if err == nil {
		w.release()
	}
	return err
}

// acquire returns the workspace of a main file, locked and empty.
func acquire(main string) (*workspace, error) {
	w := workspaceOf(main)
	err := w.tryLock()
	for deadline := time.Now().Add(patience); errors.Is(err, errBusy) && time.Now().Before(deadline); err = w.tryLock() {
		time.Sleep(5 * time.Millisecond)
	}
	if err != nil {
		return nil, explain(main, err)
	}
	if err := w.clear(); err != nil {
		w.release()
		return nil, err
	}
	return w, nil
}

func (w *workspace) tryLock() error {
	err := os.Mkdir(w.path, 0o777)
	made := err == nil
	if errors.Is(err, fs.ErrExist) {
		err = w.checkFound()
	}
	if err != nil {
		return err
	}
	w.lock = flock.New(w.inside(lockName), flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))
	locked, err := w.lock.TryLock()
	switch _, unopened := errors.AsType[*fs.PathError](err); {
	case errors.Is(err, fs.ErrNotExist), err == nil && !locked:
		return errBusy
	case unopened && made:
		_ = os.Remove(w.path) // the first error is the one to report
		return err
	case err != nil && made:
		return nil // on a file system without locks, having made the folder must do
	case err != nil:
		return fmt.Errorf("%w (if there is none, delete %s, which cannot be locked: %s)", errBusy, w.path, err.Error())
	}
	// The last holder may have removed the file since it was opened.
	held, _ := w.lock.Stat()
	if named, err := os.Stat(w.lock.Path()); err != nil || !os.SameFile(held, named) {
		_ = w.lock.Unlock()
		return errBusy
	}
	return nil
}

// checkFound refuses what has the workspace's name but is no work of this user's.
func (w *workspace) checkFound() error {
	info, err := os.Lstat(w.path)
	if err != nil {
		return errBusy // its writer has just finished
	}
	lock, err := os.Lstat(w.inside(lockName))
	if !info.IsDir() || planted(w.path, info) || err == nil && !lock.Mode().IsRegular() {
		return fmt.Errorf("%s is in the way; delete it, or choose another name", w.path)
	}
	return nil
}

// clear undoes an unfinished commit, and only then removes all but the lock.
func (w *workspace) clear() error {
	if err := w.readJournal().undo(w); err != nil {
		return fmt.Errorf("the earlier files of %s wait in %s and cannot be put back: %w", w.main, w.path, err)
	}
	// The journal goes first, as it would be misread without the files.
	if err := os.RemoveAll(w.inside(journalName)); err != nil {
		return err
	}
	entries, err := os.ReadDir(w.path)
	for _, entry := range entries {
		if entry.Name() != lockName {
			err = errors.Join(err, os.RemoveAll(w.inside(entry.Name())))
		}
	}
	return err
}

// release gives up the lock, and removes the workspace unless it holds files or
// the next writer has entered it.
func (w *workspace) release() {
	// Unix must remove the lock's file while holding it. Windows refuses to remove
	// an open file, which makes it safe to do afterwards.
	err := os.Remove(w.lock.Path())
	_ = w.lock.Unlock()
	if err != nil {
		_ = os.Remove(w.lock.Path())
	}
	_ = os.Remove(w.path)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
