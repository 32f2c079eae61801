package checkpoint

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/fixture/budget"
)

type memoryFile struct{ *strings.Reader }

func (memoryFile) Close() error { return nil }

// memoryStore fails a test that asks it for a name outside.
type memoryStore struct {
	t     testing.TB
	files files
}

func (m memoryStore) Names() ([]string, error) { return slices.Sorted(maps.Keys(m.files)), nil }

func (m memoryStore) Open(name string) (File, error) {
	if !filepath.IsLocal(name) || strings.Contains(name, `\`) {
		m.t.Errorf("%q was opened", name)
	}
	if content, ok := m.files[name]; ok {
		return memoryFile{strings.NewReader(content)}, nil
	}
	return nil, fs.ErrNotExist
}

func load(t testing.TB, contents files) (*Checkpoint, error) {
	c := OpenStore("m", memoryStore{t, contents})
	_, err := c.Load(t.Context(), []string{"a"})
	return c, err
}

// FuzzShard wants every accepted tensor to have bytes of its own, and values if it has a known form.
func FuzzShard(f *testing.F) {
	f.Add(`{"a":{"dtype":"BF16","shape":[1,2],"data_offsets":[0,4]},"__metadata__":{"k":"v"}}`, "1234", int8(0))
	f.Add(`{"a":{"dtype":"F8_E4M3","shape":[2,2],"data_offsets":[0,4]},"a_scale":{"dtype":"BF16","shape":[2,1],"data_offsets":[4,8]}}`, "12345678", int8(0))
	f.Add(`{"a_packed":{"dtype":"U8","shape":[1,32],"data_offsets":[0,32]},"a_scale":{"dtype":"F8_E4M3","shape":[1,4],"data_offsets":[32,36]},`+
		`"a_global_scale":{"dtype":"F32","shape":[],"data_offsets":[36,40]}}`, strings.Repeat("8", 40), int8(0))
	f.Fuzz(func(t *testing.T, header, data string, lie int8) {
		length := binary.LittleEndian.AppendUint64(nil, uint64(len(header)+int(lie)))
		c, err := load(t, files{singleName: string(length) + header + data})
		if err != nil {
			return
		}
		var total int64
		for _, tensors := range c.tensors {
			for _, tensor := range tensors {
				n, _ := io.Copy(io.Discard, io.NewSectionReader(tensor.Data, 0, tensor.Data.Size()))
				if total += n; n != tensor.Data.Size() || total > int64(len(data)-int(lie)) {
					t.Fatalf("tensor %q was accepted, but lacks bytes or shares them", tensor.Name)
				}
				if n > 0 { // no config gives an empty shape
					checkValues(t, c, tensor)
				}
			}
		}
	})
}

func checkValues(t *testing.T, c *Checkpoint, tensor *Tensor) {
	shape := slices.Clone(tensor.Shape)
	name, packed := strings.CutSuffix(tensor.Name, "_packed")
	if packed && len(shape) > 0 {
		shape[len(shape)-1] *= 2
	}
	w, err := c.Weight(name, shape)
	if err != nil {
		return
	}
	want := int64(w.DType.Size())
	for _, dim := range shape {
		want *= dim
	}
	if n, err := io.Copy(io.Discard, io.NewSectionReader(w.Values, 0, w.Values.Size())); err == nil && n != want {
		t.Errorf("%q of shape %v has %d bytes of %s", name, shape, n, w.DType)
	}
}

func FuzzIndex(f *testing.F) {
	f.Add(twoShards)
	f.Add(`{"weight_map":{"a":"./x/../1.safetensors","b":"1.safetensors"}}`)
	f.Add("\ufeff" + `{"weight_map":{"a":"..\\x","b":"/x"}}`)
	f.Fuzz(func(t *testing.T, index string) {
		c, err := load(t, files{IndexName: index, "1.safetensors": shardOf("a"), "2.safetensors": shardOf("b")})
		if err != nil {
			return
		}
		if a, err := c.Tensor("a"); err != nil || a.File != "1.safetensors" {
			t.Errorf("the index was believed over the headers: %v, %v", a, err)
		}
	})
}

func listOf(item string, count int) string {
	var text bytes.Buffer
	for i := range count {
		fmt.Fprintf(&text, ","+item, i)
	}
	return text.String()[1:]
}

const emptyTensor = `"t%d":{"dtype":"U8","shape":[0],"data_offsets":[0,0]}`

func TestHostileCheckpointsAreRefusedCheaply(t *testing.T) {
	if !budget.Capped(t, 128<<20) {
		return
	}
	for want, contents := range map[string]files{
		"longer than 1024 bytes":    {singleName: rawShard(`{"a":{"shape":[`+strings.Repeat("0,", 2<<20)+`0]}}`, "")},
		"more than 524288 tensors":  {IndexName: `{"weight_map":{` + strings.Repeat(`"":"",`, maxTensors+1)},
		"at most 4096 are read":     {IndexName: `{"weight_map":{` + listOf(`"%d":"%[1]d"`, maxShards+1) + "}}"},
		"shards were not checked":   {IndexName: `{"weight_map":{` + listOf(`"%d":"%[1]d"`, maxShards) + "}}"},
		"is not a safetensors file": {singleName: "\xff\xff\xff\xff\x00\x00\x00\x00{}"},
		"needs at least 83886088":   {singleName: "\x00\x00\x00\x05\x00\x00\x00\x00{}"},
	} {
		if _, err := load(t, contents); err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 2000 {
			t.Errorf("got %.300v, want %q", err, want)
		}
	}
	for _, name := range []string{ConfigName, IndexName} {
		dir := writeFiles(t, files{ConfigName: "{}", name: ""})
		if err := os.Truncate(filepath.Join(dir, name), 200<<20); err != nil {
			t.Fatal(err)
		}
		c := OpenStore("m", folder(dir))
		_, err := c.Config(t.Context())
		if err == nil {
			_, err = c.Load(t.Context(), nil)
		}
		if err == nil || !strings.Contains(err.Error(), name+" is too long") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestLimitsCoverAllShards(t *testing.T) {
	shard := memoryFile{strings.NewReader(shardOf("a", "b"))}
	for want, h := range map[string]headerReader{"524288 tensors": {tensors: maxTensors - 1}, "100 MB together": {bytes: maxHeaderBytes - 1}} {
		if _, err := h.readShard(shard, "x", "x"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// loading has as many tensors at 1x as the 27B model.
func loading(t testing.TB) func(int) func() {
	return func(scale int) func() {
		contents := files{
			IndexName:  `{"weight_map":{` + listOf(`"t%d":"`+singleName+`"`, 1200*scale) + "}}",
			singleName: rawShard("{"+listOf(emptyTensor, 1200*scale)+"}", ""),
		}
		return func() {
			if _, err := load(t, contents); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestMemoryGrowsInProportion(t *testing.T) { budget.Proportional(t, loading(t)) }
func BenchmarkScaleLoad(b *testing.B)          { budget.Scale(b, loading(b)) }
