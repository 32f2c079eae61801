package format

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ninferkit/internal/fixture"
)

func TestSummary(t *testing.T) {
	path, contents := filepath.Join(t.TempDir(), "new", "m.ninfer"), sampleContents("hello")
	w := must(Create(path, sample(), WriteOptions{MaxFileBytes: splitLimit}))
	summary := fillAndSeal(t, w, contents)
	check(t, w.Commit())
	check(t, w.Abort())

	hashed := must(os.ReadFile(path))[32:4096]
	for _, object := range contents {
		sum := sha256.Sum256(object)
		hashed = append(hashed, sum[:]...)
	}
	if sum := sha256.Sum256(hashed); summary.ID != ID(sum[:16]) || open(t, path).ID() != summary.ID {
		t.Errorf("the id is %s, want %x", summary.ID, sum[:16])
	}
	if files := snapshot(t, filepath.Dir(path)); len(files) != 4 || len(summary.Files) != 4 {
		t.Fatalf("got files %v and %v, want four", files, summary.Files)
	}
	for _, file := range summary.Files {
		data := must(os.ReadFile(file.Path))
		if file.SHA256 != sha256.Sum256(data) || file.Bytes != int64(len(data)) {
			t.Errorf("%+v does not describe the file", file)
		}
	}
}

// Given NInfer's directory and objects, the writer must give NInfer's files, the id aside.
func TestRewritesUpstreamArtifacts(t *testing.T) {
	for name, limit := range map[string]int64{"dense-a8": 0, "dense-q8": 0, "moe": 0, "dense-sharded": 400_000} {
		t.Run(name, func(t *testing.T) {
			source := fixture.Upstream(t, "upstream", name+".ninfer")
			f := open(t, source)
			var contents [][]byte
			for _, o := range f.Directory().Objects {
				contents = append(contents, must(f.Bytes(o.ID)))
			}
			w := must(Create(filepath.Join(t.TempDir(), name+".ninfer"), *f.Directory(), WriteOptions{MaxFileBytes: limit}))
			summary := fillAndSeal(t, w, contents)
			check(t, w.Commit())
			for _, file := range summary.Files {
				want := must(os.ReadFile(filepath.Join(filepath.Dir(source), filepath.Base(file.Path))))
				if copy(want[16:], summary.ID[:]); !bytes.Equal(must(os.ReadFile(file.Path)), want) {
					t.Errorf("%s differs", filepath.Base(file.Path))
				}
			}
		})
	}
}

// These artifacts hold FP8 and NVFP4 tensors.
func TestUpstreamDirectoriesRoundTrip(t *testing.T) {
	for _, name := range []string{"dense-edits", "dense-nvfp4", "dense-nvfp4-fp8"} {
		path := fixture.Upstream(t, "upstream", name+".ninfer")
		text := must(open(t, path).Directory().MarshalJSON())
		if !bytes.HasPrefix(must(os.ReadFile(path))[headerBytes:], text) {
			t.Errorf("%s: the directory's text changed", name)
		}
	}
}

func TestExistingFilesAreKept(t *testing.T) {
	for _, suffix := range []string{"", ".part-0002", ".json"} {
		for _, when := range []string{"before Create", "before Commit"} {
			t.Run(suffix+" "+when, func(t *testing.T) {
				root := t.TempDir()
				path := filepath.Join(root, "m.ninfer")
				occupy := func(now string) {
					if now == when {
						check(t, os.WriteFile(path+suffix, []byte("mine"), 0o666))
					}
				}
				occupy("before Create")
				w, err := Create(path, sample(), WriteOptions{MaxFileBytes: splitLimit})
				if err == nil {
					if _, err = w.Attach(path + ".json"); err == nil {
						fillAndSeal(t, w, sampleContents("hello"))
						occupy("before Commit")
						err = w.Commit()
					}
					check(t, w.Abort())
				}
				want := map[string]Digest{"m.ninfer" + suffix: sha256.Sum256([]byte("mine"))}
				if got := snapshot(t, root); !errors.Is(err, fs.ErrExist) || !maps.Equal(got, want) {
					t.Errorf("got error %v and files %v", err, got)
				}
			})
		}
	}
}

func TestOverwriteRemovesOnlySurplusParts(t *testing.T) {
	path := writeSample(t, splitLimit)
	for _, suffix := range []string{".part-0004", ".json"} {
		check(t, os.WriteFile(path+suffix, []byte("mine"), 0o666))
	}
	w := sealSample(t, path, "newer", WriteOptions{MaxFileBytes: 16384, Overwrite: true})
	must(io.WriteString(must(w.Attach(path+".json")), "report"))
	check(t, w.Commit())

	want := []string{"m.ninfer", "m.ninfer.json", "m.ninfer.part-0001", "m.ninfer.part-0004"}
	if got := slices.Sorted(maps.Keys(snapshot(t, filepath.Dir(path)))); !slices.Equal(got, want) {
		t.Errorf("got files %v, want %v", got, want)
	}
	if got := string(must(open(t, path).Bytes("r"))) + string(must(os.ReadFile(path+".json"))); got != "newerreport" {
		t.Errorf("the files hold %q", got)
	}
}

func TestOldArtifactSurvivesFailedCommit(t *testing.T) {
	for failing := 1; failing <= 3; failing++ {
		path := writeSample(t, splitLimit)
		check(t, os.WriteFile(path+".json", []byte("old"), 0o666))
		before := snapshot(t, filepath.Dir(path))

		w := sealSample(t, path, "newer", WriteOptions{MaxFileBytes: splitLimit, Overwrite: true})
		must(w.Attach(path + ".json"))
		// A folder in the way stops the commit when it reaches that file.
		check(t, os.Mkdir(strings.TrimSuffix(w.files[failing].Name(), "new")+"old", 0o777))
		wantError(t, w.Commit(), partName(path, failing))
		if diff := cmp.Diff(before, snapshot(t, filepath.Dir(path))); diff != "" {
			t.Errorf("failing at file %d: %s", failing, diff)
		}
	}
}

func TestAbortLeavesNothing(t *testing.T) {
	root := t.TempDir()
	w := sealSample(t, filepath.Join(root, "a", "b", "m.ninfer"), "hello", WriteOptions{MaxFileBytes: splitLimit})
	must(w.Attach(filepath.Join(root, "a", "b", "report")))
	check(t, w.Abort())
	if files := snapshot(t, root); len(files) > 0 || w.Commit() == nil {
		t.Errorf("left %v, or could still commit", files)
	}
}

func TestWriterRefusesMisuse(t *testing.T) {
	root := t.TempDir()
	_, err := Create(root, sample(), WriteOptions{Overwrite: true})
	wantError(t, err, "is a folder")

	w := must(Create(filepath.Join(root, "m.ninfer"), sample(), WriteOptions{}))
	defer func() { check(t, w.Abort()) }()
	_, err = w.WriteAt(make([]byte, 2), 13535)
	wantError(t, err, "outside the payload")
	_, err = w.Seal(t.Context(), make([]Digest, 3), nil)
	wantError(t, err, "0 bytes were written")

	must(w.WriteAt(make([]byte, 5+1088+12000), 0))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = w.Seal(ctx, make([]Digest, 3), nil)
	wantError(t, err, "canceled")
	wantError(t, w.Commit(), "only a sealed artifact")
}
