package pipeline

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ninferkit/format"
	"ninferkit/internal/checkpoint"
	"ninferkit/internal/fixture"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// tiny returns the options that convert the tiny model into a new folder.
func tiny(t *testing.T, recipe string, components ...string) Options {
	return Options{
		Model: fixture.Path(t, "models", "tiny-dense"), Recipe: recipe, Components: components,
		Out: filepath.Join(t.TempDir(), "m.ninfer"),
	}
}

func convert(t *testing.T, options Options) (*Report, *format.File) {
	t.Helper()
	report, err := Convert(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	file := must(format.Open(options.Out))
	t.Cleanup(func() { file.Close() })
	return report, file
}

// wantError checks that err says each of these things.
func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v\nwant %q", err, part)
		}
	}
}

func writeTemp(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

// folderContents returns the files in a folder, hidden ones included.
func folderContents(dir string) map[string]string {
	contents := map[string]string{}
	for _, entry := range must(os.ReadDir(dir)) {
		contents[entry.Name()] = string(must(os.ReadFile(filepath.Join(dir, entry.Name()))))
	}
	return contents
}

type testTensor struct {
	DType   string   `json:"dtype"`
	Shape   []int64  `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
	data    []byte
}

// variant is a copy of the tiny checkpoint that a test may change.
type variant struct {
	files   map[string]string
	tensors map[string]*testTensor
}

const textPrefix = "model.language_model."

func newVariant(t *testing.T) *variant { return variantOf(t, "tiny-dense") }

func variantOf(t *testing.T, model string) *variant {
	dir := fixture.Path(t, "models", model)
	v := &variant{folderContents(dir), map[string]*testTensor{}}
	maps.DeleteFunc(v.files, func(name, _ string) bool { return strings.Contains(name, ".safetensors") })
	c := must(checkpoint.Open(dir))
	defer c.Close()
	must(c.Load(t.Context(), nil))
	for _, name := range c.TensorNames() {
		tensor := must(c.Tensor(name))
		v.tensors[name] = &testTensor{DType: tensor.DType, Shape: tensor.Shape, data: must(io.ReadAll(tensor.Data))}
	}
	return v
}

func (v *variant) dropTensors(prefix string) {
	maps.DeleteFunc(v.tensors, func(name string, _ *testTensor) bool { return strings.HasPrefix(name, prefix) })
}

func (v *variant) replace(file, old, with string) {
	if !strings.Contains(v.files[file], old) {
		panic(file + " does not contain " + old)
	}
	v.files[file] = strings.Replace(v.files[file], old, with, 1)
}

// save writes the checkpoint as one safetensors file, and returns its folder.
func (v *variant) save(t *testing.T) string {
	var data []byte
	for _, name := range slices.Sorted(maps.Keys(v.tensors)) {
		tensor := v.tensors[name]
		tensor.Offsets = [2]int64{int64(len(data)), int64(len(data) + len(tensor.data))}
		data = append(data, tensor.data...)
	}
	header := must(json.Marshal(v.tensors))
	dir := filepath.Dir(writeTemp(t, "model.safetensors", string(slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header, data))))
	for name, content := range v.files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}
