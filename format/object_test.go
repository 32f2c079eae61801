package format

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// A remote serves the files of a folder, and counts the bytes that are read.
type remote struct {
	dir  string
	read int
	keep int // if not 0, reads end at this offset, whatever length was announced
}

type readerFunc func([]byte, int64) (int, error)

func (f readerFunc) ReadAt(p []byte, offset int64) (int, error) { return f(p, offset) }

func (r *remote) open(name string) (*io.SectionReader, error) {
	data, err := os.ReadFile(filepath.Join(r.dir, name))
	return io.NewSectionReader(readerFunc(func(p []byte, offset int64) (int, error) {
		r.read += len(p)
		if r.keep > 0 {
			return bytes.NewReader(data[:r.keep]).ReadAt(p, offset)
		}
		return bytes.NewReader(data).ReadAt(p, offset)
	}), 0, int64(len(data))), err
}

func TestNewReaderReadsOnlyWhatIsAskedFor(t *testing.T) {
	r := &remote{dir: filepath.Dir(writeSample(t, splitLimit))}
	f := must(NewReader("m.ninfer", must(r.open("m.ninfer")), r.open))
	if r.read != payloadAlignment {
		t.Errorf("opening read %d bytes, want the %d before the payload", r.read, payloadAlignment)
	}
	if got := must(f.Resource("text", "tokenizer.json")); string(got) != "hello" || r.read != payloadAlignment+len(got) {
		t.Errorf("resource %q, after reading %d bytes", got, r.read)
	}
	if !slices.Equal(must(f.Values("floats")), sampleF()) {
		t.Error("the values of an object that crosses three files differ")
	}
}

func TestSectionsGiveTheID(t *testing.T) {
	path := writeSample(t, splitLimit)
	f := open(t, path)
	var digests []Digest
	for _, o := range f.Directory().Objects {
		digests = append(digests, sha256.Sum256(must(io.ReadAll(must(f.Section(o.ID))))))
	}
	if got := f.Layout().ID(digests); got != f.ID() {
		t.Errorf("derived id %s, stored id %s", got, f.ID())
	}
	if !bytes.Equal(must(io.ReadAll(must(f.Raw(2)))), must(os.ReadFile(partName(path, 2)))) {
		t.Error("Raw(2) is not the second part")
	}
	if _, err := f.Raw(4); !errors.Is(err, ErrNotFound) {
		t.Errorf("Raw(4) of four files: %v", err)
	}
}

func TestNewReaderFaults(t *testing.T) {
	r := &remote{dir: filepath.Dir(writeSample(t, splitLimit))}
	f := must(NewReader("m.ninfer", must(r.open("m.ninfer")), nil))
	if _, err := f.Section("f"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("no way to reach parts: %v", err)
	}
	r.keep = payloadAlignment + 2
	if _, err := f.Bytes("r"); !errors.Is(err, ErrTruncated) {
		t.Errorf("a file that shrinks after opening: %v", err)
	}
	section := must(f.Section("r"))
	check(t, f.Close())
	if _, err := io.ReadAll(section); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("reading after Close: %v", err)
	}
}

func TestKeepOffsets(t *testing.T) {
	d, path := sample(), filepath.Join(t.TempDir(), "m.ninfer")
	d.Objects[0].Offset, d.Objects[1].Offset, d.Objects[2].Offset = 3, 1024, 8192
	w := must(Create(path, d, WriteOptions{KeepOffsets: true}))
	fillAndSeal(t, w, sampleContents("hello"))
	check(t, w.Commit())
	if f := open(t, path); f.Directory().Objects[2].Offset != 8192 || !slices.Equal(must(f.Values("floats")), sampleF()) {
		t.Errorf("objects %v", f.Directory().Objects)
	}
	for offset, complaint := range map[int64]string{2048: "before the previous one ends", 8200: "multiple of 256", 1 << 62: "cannot have"} {
		d.Objects[2].Offset = offset
		_, err := Create(path+"2", d, WriteOptions{KeepOffsets: true})
		wantError(t, err, complaint)
	}
}
