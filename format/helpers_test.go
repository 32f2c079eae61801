package format

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ninferkit/format/quant"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want %q", err, text)
	}
}

// sampleText is the directory of sample, written out from the format's rules.
const sampleText = `{"components":{"text":{"config":{"eps":1e-06},"resources":{"tokenizer.json":"r"},` +
	`"proposal":{"domain":"indexed","rows":2}},"mtp":{"config":{},"target":"text"}},"objects":[` +
	`{"id":"r","encoding":"raw_bytes_v1","offset":0,"bytes":5,"kind":"resource"},` +
	`{"id":"q","shape":[4,130],"format":"q8_g32_fp16","layout":"row_split_k128_v1","offset":256,"bytes":1088,"kind":"tensor"},` +
	`{"id":"f","shape":[30,100],"format":"fp32","layout":"contiguous_le_v1","offset":1536,"bytes":12000,"kind":"tensor"}],` +
	`"bindings":{"whole":{"object":"q"},"floats":{"object":"f"},` +
	`"stacked":{"parts":[{"object":"q","range":[260,520]},{"object":"f","range":[7,137]}]},` +
	`"ragged":{"parts":[{"object":"q","range":[128,258]}]}},` +
	`"uses":[{"parameter":"whole","input":"x","activation_policy":"AllowA8","auxiliaries":{"divisor":{"object":"f"}}},` +
	`{"parameter":"whole","input":"y"}],` +
	`"metadata":{"name":"é<>"},"provenance":{},"files":[{"path":null,"payload_bytes":13536}]}`

func sample() Directory {
	return Directory{
		Components: []Component{
			{Name: "text", Config: json.RawMessage(`{"eps": 0.000001}`), Resources: []Resource{{"tokenizer.json", "r"}}, Proposal: &Proposal{2}},
			{Name: "mtp", Target: "text"},
		},
		Objects: []Object{
			NewResource("r", 5),
			must(NewTensor("q", quant.Q8, []int64{4, 130})),
			must(NewTensor("f", quant.FP32, []int64{30, 100})),
		},
		Bindings: []Binding{
			{Name: "whole", Object: "q"},
			{Name: "floats", Object: "f"},
			{Name: "stacked", Parts: []Part{{"q", 260, 520}, {"f", 7, 137}}},
			{Name: "ragged", Parts: []Part{{"q", 128, 258}}},
		},
		Uses: []Use{
			{Parameter: "whole", Input: "x", Policy: AllowA8, Auxiliaries: []Binding{{Name: "divisor", Object: "f"}}},
			{Parameter: "whole", Input: "y"},
		},
		Metadata: json.RawMessage(`{"name":"\u00e9<>"}`),
	}
}

// splitLimit cuts the sample into four files, through object "f".
const splitLimit = 8192

// sampleQ returns the values of object "q". Every group holds 127, so Q8 stores them exactly.
func sampleQ() []float32 {
	values := make([]float32, 4*130)
	for i := range values {
		if values[i] = float32(i%101 - 50); i%130%32 == 0 {
			values[i] = 127
		}
	}
	return values
}

func sampleF() []float32 {
	values := make([]float32, 3000)
	for i := range values {
		values[i] = float32(i) / 4
	}
	return values
}

func sampleContents(resource string) [][]byte {
	q := must(quant.Quantize(quant.Q8, 4, 130, sampleQ()))
	return [][]byte{[]byte(resource), append(bytes.Clone(q.Base), q.Scales...), must(quant.Quantize(quant.FP32, 30, 100, sampleF())).Base}
}

func fillAndSeal(t testing.TB, w *Writer, contents [][]byte) Summary {
	t.Helper()
	var digests []Digest
	for i, o := range w.Layout().Directory.Objects {
		must(w.WriteAt(contents[i], o.Offset))
		digests = append(digests, sha256.Sum256(contents[i]))
	}
	return must(w.Seal(t.Context(), digests, nil))
}

// sealSample leaves the sample, with five bytes of resource, ready to commit.
func sealSample(t testing.TB, path, resource string, options WriteOptions) *Writer {
	t.Helper()
	w := must(Create(path, sample(), options))
	t.Cleanup(func() { check(t, w.Abort()) })
	fillAndSeal(t, w, sampleContents(resource))
	return w
}

func writeSample(t testing.TB, limit int64) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "m.ninfer")
	check(t, sealSample(t, path, "hello", WriteOptions{MaxFileBytes: limit}).Commit())
	return path
}

func open(t *testing.T, path string) *File {
	t.Helper()
	f, err := Open(path)
	check(t, err)
	t.Cleanup(func() { check(t, f.Close()) })
	return f
}

// snapshot returns the digest of every file, hidden ones too, and every folder under root.
func snapshot(t *testing.T, root string) map[string]Digest {
	t.Helper()
	files := map[string]Digest{}
	check(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && name != "." {
			if files[name] = (Digest{}); !entry.IsDir() {
				files[name] = sha256.Sum256(must(os.ReadFile(filepath.Join(root, name))))
			}
		}
		return err
	}))
	return files
}
