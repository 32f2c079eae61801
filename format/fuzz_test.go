package format

import (
	"bytes"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func section(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// useAll reads all that an artifact lists.
func useAll(t *testing.T, file *File) {
	for _, o := range file.Directory().Objects {
		if data, err := file.Bytes(o.ID); err == nil && int64(len(data)) != o.Bytes {
			t.Errorf("%q has %d of its %d bytes", o.ID, len(data), o.Bytes)
		}
	}
	for _, b := range file.Directory().Bindings {
		values, valuesErr := file.Values(b.Name)
		if _, err := file.Rows(b.Name, len(values)/130, 130); err == nil && valuesErr != nil {
			t.Errorf("%q has rows but no values: %v", b.Name, valuesErr)
		}
	}
}

// A directory that is accepted is written and read back unchanged, and names no
// part outside the folder. All that it lists can be used.
func FuzzDirectory(f *testing.F) {
	f.Add(sampleText)
	f.Add(strings.Replace(sampleText, "q8_g32_fp16", "q5_g64_fp16", 1))
	f.Add(strings.Replace(sampleText, `13536}`, `13536},{"path":"..a","payload_bytes":1}`, 1))
	data := must(os.ReadFile(writeSample(f, 0)))
	f.Fuzz(func(t *testing.T, text string) {
		var d, again Directory
		if d.UnmarshalJSON([]byte(text)) != nil {
			return
		}
		written := must(d.MarshalJSON())
		if err := again.UnmarshalJSON(written); err != nil || !bytes.Equal(written, must(again.MarshalJSON())) {
			t.Errorf("%s is not read back: %v", written, err)
		}
		for _, part := range d.Files[1:] {
			if path := filepath.Join("folder", part.Path); filepath.Dir(path) != "folder" || strings.Contains(part.Path, `\`) {
				t.Errorf("a part lies at %q", path)
			}
		}
		copy(data[headerBytes:payloadAlignment], text+strings.Repeat(" ", payloadAlignment))
		if file, err := NewReader("m", section(data), nil); err == nil {
			useAll(t, file)
		}
	})
}

// A damage overwrites bytes of one file, and changes its length.
type damage struct {
	file   uint8
	at     uint16
	patch  []byte
	growth int16
}

// checkDamage demands that an object has the bytes that lie in its place, and that no
// part is read unless its header and its length are the ones that the entry implies.
func checkDamage(t *testing.T, sound [][]byte, d damage) {
	files, hit := slices.Clone(sound), int(d.file)%len(sound)
	files[hit] = make([]byte, max(len(sound[hit])+int(d.growth), 0))
	copy(files[hit], sound[hit])
	copy(files[hit][min(int(d.at), len(files[hit])):], d.patch)
	file, err := NewReader("m.ninfer", section(files[0]), func(name string) (*io.SectionReader, error) {
		for i := 1; i < len(files); i++ {
			if name == partName("m.ninfer", i) {
				return section(files[i]), nil
			}
		}
		return nil, fs.ErrNotExist
	})
	if err != nil {
		if hit > 0 {
			t.Errorf("a part's damage stops the opening: %v", err)
		}
		return
	}
	useAll(t, file)
	if hit == 0 {
		return
	}
	got, err := file.Bytes("f") // it has bytes in every file
	if framed := d.growth == 0 && bytes.HasPrefix(files[hit], sound[hit][:headerBytes]); framed != (err == nil) {
		t.Fatalf("%+v gives %v", d, err)
	}
	var payload []byte
	for _, data := range files {
		payload = append(payload, data[min(payloadAlignment, len(data)):]...)
	}
	if err == nil && !bytes.Equal(got, payload[1536:]) {
		t.Errorf("%+v gives other bytes than the files hold", d)
	}
}

func splitSample(t testing.TB) [][]byte {
	path := writeSample(t, splitLimit)
	files := [][]byte{must(os.ReadFile(path))}
	for i := 1; i <= 3; i++ {
		files = append(files, must(os.ReadFile(partName(path, i))))
	}
	return files
}

func FuzzSplitArtifact(f *testing.F) {
	f.Add(uint8(0), uint16(8), []byte{0xFF, 0x03}, int16(0))
	f.Add(uint8(0), uint16(900), []byte("9"), int16(0))
	f.Add(uint8(2), uint16(8), []byte{1}, int16(0))
	f.Add(uint8(3), uint16(5000), []byte{1}, int16(-1))
	sound := splitSample(f)
	f.Fuzz(func(t *testing.T, file uint8, at uint16, patch []byte, growth int16) {
		checkDamage(t, sound, damage{file, at, patch, growth})
	})
}

func TestRandomDamage(t *testing.T) {
	sound, random := splitSample(t), rand.New(rand.NewPCG(1, 2))
	for range 500 {
		checkDamage(t, sound, damage{
			file: uint8(random.IntN(4)), at: uint16(random.IntN(1 << random.IntN(14))), patch: []byte{byte(random.IntN(128))},
			growth: int16(random.IntN(4) / 3 * (random.IntN(9000) - 8500)),
		})
	}
}
