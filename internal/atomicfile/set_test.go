package atomicfile

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// contents returns what each file under dir holds, and "" for each folder.
func contents(t testing.TB, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(filepath.Join(dir, name)); name != "." {
			files[name] = string(data)
		}
		return err
	}))
	return files
}

func wantContents(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	if got := contents(t, dir); !maps.Equal(got, want) {
		t.Errorf("the folder holds %q, want %q", got, want)
	}
}

var (
	before = map[string]string{"main": "old main", "replaced": "old one", "removed": "old two"}
	after  = map[string]string{"main": "new main", "replaced": "new one", "added": "new two"}
)

// renames is how many it takes to get from before to after: the main file's, two
// for each other new file, and one for the removed one.
const renames = 6

// stage fills a new folder as before, and returns the set that would make it as after.
func stage(t *testing.T) (dir string, set *Set) {
	t.Helper()
	dir = t.TempDir()
	for name, text := range before {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666))
	}
	set, err := Begin(filepath.Join(dir, "main"), Options{Overwrite: true})
	check(t, err)
	for _, name := range []string{"replaced", "added"} {
		_, err := set.Add(filepath.Join(dir, name))
		check(t, err)
	}
	for _, file := range set.files {
		_, err := io.WriteString(file, after[filepath.Base(file.Path)])
		check(t, err)
	}
	check(t, set.Remove(filepath.Join(dir, "removed")))
	return dir, set
}

var errInjected = errors.New("injected")

// interrupt runs work, in which the renames from first to last fail.
func interrupt(first, last int, work func() error) error {
	defer func() { rename = os.Rename }()
	n := 0
	rename = func(from, to string) error {
		if n++; first <= n && n <= last {
			return errInjected
		}
		return os.Rename(from, to)
	}
	return work()
}

// kill leaves the disk as a kill before that rename of a commit would.
func kill(t *testing.T, set *Set, step int) {
	t.Helper()
	if err := interrupt(step, step, set.publish); errors.Is(err, errInjected) != (step <= renames) {
		t.Fatalf("stopping at rename %d gives %v", step, err)
	}
	check(t, set.work.lock.Unlock())
}

func TestAFailedCommitChangesNothing(t *testing.T) {
	for step := 1; step <= renames; step++ {
		dir, set := stage(t)
		if err := interrupt(step, step, set.Commit); !errors.Is(err, errInjected) {
			t.Errorf("failing rename %d gives %v", step, err)
		}
		wantContents(t, dir, before)
	}
}

func TestAKillAtEachRename(t *testing.T) {
	for step := 1; step <= renames+1; step++ {
		t.Run(strconv.Itoa(step), func(t *testing.T) {
			dir, set := stage(t)
			kill(t, set, step)
			main, want := filepath.Join(dir, "main"), before
			if step > renames {
				want = after
			}
			// Each recovery is itself cut short after one rename, until one has no more to do.
			for err := errInjected; err != nil; err = interrupt(2, renames, func() error { return Recover(main) }) {
				if !errors.Is(err, errInjected) {
					t.Fatal(err)
				}
				for name, text := range want {
					if got, err := os.ReadFile(Locate(main, filepath.Join(dir, name))); string(got) != text {
						t.Errorf("a reader of %s finds %q, %v", name, got, err)
					}
				}
			}
			wantContents(t, dir, want)
		})
	}
}

func TestRecoveryKeepsLaterChanges(t *testing.T) {
	dir, set := stage(t)
	kill(t, set, renames)
	want := map[string]string{"main": before["main"], "replaced": "edited since", "added": "edited since", "removed": "made since"}
	for name, text := range want {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666))
	}
	check(t, Recover(filepath.Join(dir, "main")))
	wantContents(t, dir, want)
}

func TestARunningWriterIsLeftAlone(t *testing.T) {
	defer func(usual time.Duration) { patience = usual }(patience)
	patience = 20 * time.Millisecond
	dir, set := stage(t)
	main := filepath.Join(dir, "main")
	for _, err := range []error{Recover(main), Write(main, nil)} {
		if !errors.Is(err, errBusy) || !strings.Contains(err.Error(), main) {
			t.Errorf("a second writer gets %v", err)
		}
	}
	check(t, set.Commit())
	wantContents(t, dir, after)
}

func TestWritersTakeTurns(t *testing.T) {
	const writers, turns = 4, 10
	dir := t.TempDir()
	path := filepath.Join(dir, "tally")
	var group sync.WaitGroup
	for range writers {
		group.Go(func() {
			for range turns {
				if err := Write(path, func(w io.Writer) error {
					tally, _ := os.ReadFile(path)
					_, err := fmt.Fprintf(w, "%s|", tally)
					return err
				}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	wantContents(t, dir, map[string]string{"tally": strings.Repeat("|", writers*turns)})
}

func TestCompanionsStayInTheFolder(t *testing.T) {
	dir, set := stage(t)
	for _, path := range []string{dir + "/../x", dir + "/sub/x", dir + "/..", dir + "/", dir + "/added"} {
		if _, err := set.Add(path); err == nil || set.Remove(path) == nil {
			t.Errorf("%s was taken", path)
		}
	}
	check(t, set.Discard())
	wantContents(t, dir, before)
}

// A workspace may arrive in a stranger's archive.
func TestALinkIsNotFollowed(t *testing.T) {
	for _, name := range []string{".main.ninferkit", ".main.ninferkit/lock"} {
		dir, elsewhere := t.TempDir(), t.TempDir()
		check(t, os.WriteFile(filepath.Join(elsewhere, "mine"), []byte("mine"), 0o666))
		link := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(link), 0o777))
		if err := os.Symlink(elsewhere, link); err != nil {
			t.Skip("this system makes no links:", err)
		}
		if err := Write(filepath.Join(dir, "main"), nil); err == nil || !strings.Contains(err.Error(), "is in the way") {
			t.Errorf("a link at %s gives %v", name, err)
		}
		wantContents(t, elsewhere, map[string]string{"mine": "mine"})
	}
}

// Whatever a journal says, recovery succeeds or says why not, and stays in its folder.
func FuzzJournal(f *testing.F) {
	for _, name := range []string{"part", "../outside", "..", "/outside", ".main.ninferkit"} {
		var text bytes.Buffer
		check(f, gob.NewEncoder(&text).Encode(journal{{Name: "main"}, {Name: name}}))
		f.Add(text.Bytes())
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		root := t.TempDir()
		w := workspaceOf(filepath.Join(root, "folder", "main"))
		check(t, os.MkdirAll(w.path, 0o777))
		for _, path := range []string{w.inside(journalName), w.staged(0), w.aside(1)} {
			check(t, os.WriteFile(path, text, 0o666))
		}
		if err := Recover(w.main); (err == nil) == exists(w.path) {
			t.Errorf("recovery gives %v, and leaves %q", err, contents(t, root))
		}
		if entries, _ := os.ReadDir(root); len(entries) != 1 {
			t.Errorf("beside the folder are %v", entries)
		}
	})
}
