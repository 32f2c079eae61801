package atomicfile

import (
	"bytes"
	"encoding/gob"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// maxJournalBytes has room for 10,000 files of the longest name.
const maxJournalBytes = 4 << 20

// A journal lists what a commit changes, the main file first.
//
// No system renames several files in one step. So each old companion moves into
// the workspace and the new one takes its place, and last the main file is
// replaced. That rename is the commit: until then the journal undoes the others.
type journal []change

type change struct {
	Name    string
	Removed bool  // no new file takes the name
	Stamp   stamp // of the new file
}

// A stamp survives a rename, but not an edit or a replacement.
type stamp struct{ Bytes, Modified int64 }

func stampOf(info fs.FileInfo) stamp { return stamp{info.Size(), info.ModTime().UnixNano()} }

// rename is a variable so that tests can fail or stop at each step.
var rename = os.Rename

func (j journal) apply(w *workspace) error {
	if len(j) > 1 {
		if err := j.write(w); err != nil {
			return explain(w.main, err)
		}
	}
	for i, c := range slices.Backward(j) {
		path := w.folder + c.Name
		if i > 0 {
			if err := rename(path, w.aside(i)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return explain(path, err)
			}
		}
		if !c.Removed {
			if err := rename(w.staged(i), path); err != nil {
				return explain(path, err)
			}
		}
	}
	syncFolder(w.folder + ".")
	return nil
}

func (j journal) write(w *workspace) error {
	file, err := os.Create(w.inside(journalName))
	if err != nil {
		return err
	}
	defer syncFolder(w.path)
	// Unlike JSON, gob keeps a name that is not UTF-8.
	return errors.Join(gob.NewEncoder(file).Encode(j), file.Sync(), file.Close())
}

// syncFolder makes names durable on the systems that can sync a folder.
func syncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
}

// readJournal returns the journal of a commit that is under way or was cut
// short, and otherwise nil. Nothing is renamed before the journal is whole.
func (w *workspace) readJournal() journal {
	info, err := os.Lstat(w.inside(journalName))
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxJournalBytes || !exists(w.staged(0)) {
		return nil
	}
	data, _ := os.ReadFile(w.inside(journalName))
	var j journal
	if gob.NewDecoder(bytes.NewReader(data)).Decode(&j) != nil || slices.ContainsFunc(j, func(c change) bool { return !isName(c.Name) }) {
		return nil
	}
	return j
}

func isName(name string) bool {
	return filepath.IsLocal(name) && name != "." && name == filepath.Base(name)
}

// undo retraces the renames, so it may itself be cut short and repeated. It
// leaves alone any file that someone has changed or put there since.
func (j journal) undo(w *workspace) error {
	for i := 1; i < len(j); i++ {
		path := w.folder + j[i].Name
		if j.placed(w, i) {
			if err := rename(path, w.staged(i)); err != nil {
				return err
			}
		}
		if exists(w.aside(i)) && !exists(path) {
			if err := rename(w.aside(i), path); err != nil {
				return err
			}
		}
	}
	return nil
}

// placed reports whether the new file of a change has its name.
func (j journal) placed(w *workspace, i int) bool {
	info, err := os.Lstat(w.folder + j[i].Name)
	return err == nil && !j[i].Removed && !exists(w.staged(i)) && stampOf(info) == j[i].Stamp
}

// Locate returns where to read a companion of the file that is now at main. That
// is at its path, unless a commit moved it aside and was killed before its end.
func Locate(main, companion string) string {
	w := workspaceOf(main)
	j := w.readJournal()
	i := slices.IndexFunc(j, func(c change) bool { return filepath.Clean(w.folder+c.Name) == filepath.Clean(companion) })
	if i > 0 && w.checkFound() == nil && exists(w.aside(i)) && (!exists(companion) || j.placed(w, i)) {
		return w.aside(i)
	}
	return companion
}
