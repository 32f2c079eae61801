package checkpoint

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type files = map[string]string

func rawShard(header, data string) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + data
}

// shardOf returns a shard in which each tensor's bytes are its own name.
func shardOf(names ...string) string {
	entries, data := []string{`"__metadata__":null`}, ""
	for _, name := range names {
		entries = append(entries, fmt.Sprintf(`%q:{"dtype":"U8","shape":[%d],"data_offsets":[%d,%d]}`, name, len(name), len(data), len(data)+len(name)))
		data += name
	}
	return rawShard("{"+strings.Join(entries, ",")+"}", data)
}

func writeFiles(t *testing.T, contents files) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range contents {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func readTensor(t *testing.T, path, name string) (string, error) {
	c, err := Open(path)
	if err != nil {
		return "", err
	}
	defer c.Close()
	if _, err := c.Load(t.Context(), []string{name}); err != nil {
		return "", err
	}
	tensor, err := c.Tensor(name)
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(tensor.Data)
	return string(data), err
}

const twoShards = `{"weight_map":{"a":"1.safetensors","b":"2.safetensors"}}`

func TestFindsATensor(t *testing.T) {
	indexed := files{IndexName: twoShards, "1.safetensors": shardOf("a"), "2.safetensors": shardOf("b", "c"), singleName: shardOf("model.b", "mtp.x")}
	tests := []struct {
		name               string
		files              files
		entry, ask, stored string
	}{
		{"one file", files{singleName: shardOf("a", "b")}, "", "b", "b"},
		{"a named file", files{"x.safetensors": shardOf("a"), singleName: "junk"}, "x.safetensors", "a", "a"},
		{"the index wins over the single file", indexed, "", "b", "b"},
		{"a named index", indexed, IndexName, "a", "a"},
		{"in a shard but not in the index", indexed, "", "c", "c"},
		{"in a file that the index omits", indexed, "", "mtp.x", "mtp.x"},
		{"shards without an index", files{"model.safetensors-1-of-2.safetensors": shardOf("a"), "model.safetensors-2-of-2.safetensors": shardOf("b"), "._x.safetensors": "junk"}, "", "b", "b"},
		{"text under a shorter prefix", files{singleName: shardOf("model.norm")}, "", "model.language_model.norm", "model.norm"},
		{"text under a repeated prefix", files{singleName: shardOf("model.language_model.language_model.norm")}, "", "model.norm", "model.language_model.language_model.norm"},
		{"vision under the text's prefix", files{singleName: shardOf("model.language_model.visual.x")}, "", "model.visual.x", "model.language_model.visual.x"},
		{"vision with no prefix", files{singleName: shardOf("visual.x")}, "", "model.visual.x", "visual.x"},
		{"saved from a compiled model", files{singleName: shardOf("_orig_mod.model.norm")}, "", "model.norm", "_orig_mod.model.norm"},
		{"an index saved on Windows", files{IndexName: "\ufeff" + `{"weight_map":{"a":"1.safetensors"}}` + "\r\n", "1.safetensors": shardOf("a")}, "", "a", "a"},
		{"beside an FP8 tensor", files{singleName: rawShard(`{"f":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[0,1]},"a":{"dtype":"U8","shape":[],"data_offsets":[1,2]}}`, "fa")}, "", "a", "a"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got, err := readTensor(t, filepath.Join(writeFiles(t, tt.files), tt.entry), tt.ask); got != tt.stored || err != nil {
				t.Errorf("got %q, %v; want %q", got, err, tt.stored)
			}
		})
	}
}

func TestExplainsABadCheckpoint(t *testing.T) {
	single := func(content string) files { return files{singleName: content} }
	entry := func(shape, offsets string) string {
		return fmt.Sprintf(`{"dtype":"BF16","shape":[%s],"data_offsets":[%s]}`, shape, offsets)
	}
	whole := shardOf("a", "bcd")
	tests := []struct {
		name  string
		files files
		want  string
	}{
		{"cut in the data", single(whole[:len(whole)-1]), fmt.Sprintf("it has %d bytes and needs at least %d", len(whole)-1, len(whole))},
		{"cut in the header", single(whole[:20]), "is cut short"},
		{"empty", single(""), "is cut short"},
		{"LFS pointer", single("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"},
		{"an error page", single("<!DOCTYPE html><html>"), "is not a safetensors file"},
		{"header not JSON", single(rawShard("{oops", "")), "header is damaged"},
		{"entry not an object", single(rawShard(`{"a":3}`, "")), `tensor "a"`},
		{"unknown dtype", single(rawShard(`{"a":{"dtype":"Q4","shape":[1],"data_offsets":[0,1]}}`, "x")), "Q4"},
		{"repeated name", single(rawShard(`{"a":`+entry("1", "0,2")+`,"a":`+entry("1", "2,4")+`}`, "xxxx")), "header is damaged"},
		{"size disagrees with shape", single(rawShard(`{"a":`+entry("2", "0,2")+`}`, "xx")), `tensor "a": its shape [2] takes 4 bytes`},
		{"shape overflows", single(rawShard(`{"a":`+entry("4294967296,4294967296", "0,0")+`}`, "")), "too large"},
		{"offsets overflow", single(rawShard(`{"a":`+entry("1", "18446744073709551613,18446744073709551615")+`}`, "")), "its offsets are"},
		{"overlap", single(rawShard(`{"a":`+entry("2", "0,4")+`,"b":`+entry("1", "2,4")+`}`, "xxxx")), `tensor "b": it overlaps`},
		{"first of two missing shards", files{IndexName: twoShards}, "1.safetensors is missing"},
		{"second of two missing shards", files{IndexName: twoShards}, "2.safetensors is missing"},
		{"shard above the folder", files{IndexName: `{"weight_map":{"a":"../x.safetensors"}}`}, "not inside its folder"},
		{"shard at an absolute path", files{IndexName: `{"weight_map":{"a":"/x.safetensors"}}`}, "not inside its folder"},
		{"shard that is a folder", files{IndexName: `{"weight_map":{"a":"."}}`}, "not a regular file"},
		{"index without a map", files{IndexName: `{}`}, "no weight_map"},
		{"two tensors for one role", single(shardOf("a", "model.a")), "stand for one tensor"},
		{"tensor absent", single(shardOf("b")), `no such tensor "a"`},
		{"GGUF", files{"model.gguf": "GGUF"}, "a GGUF model; supply"},
		{"GPTQ", single(shardOf("a", "b.qweight")), `GPTQ or AWQ integers, as its tensor "b.qweight" shows`},
		{"bitsandbytes", single(shardOf("a", "b.weight.quant_state.bitsandbytes__nf4")), "bitsandbytes"},
		{"ModelOpt", single(shardOf("a", "b.weight_scale_2")), "ModelOpt"},
		{"an adapter inside the model", single(shardOf("a", "b.lora_A.default.weight")), "has not been merged"},
		{"a bare adapter", files{"adapter_model.safetensors": shardOf("b")}, "a LoRA adapter; merge it"},
		{"pickle", files{"pytorch_model.bin": ""}, "pickled"},
		{"no weights", files{}, "has no safetensors files"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if _, err := readTensor(t, writeFiles(t, tt.files), "a"); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got %v, want %q", err, tt.want)
			}
		})
	}
}

func TestFollowsSymbolicLinks(t *testing.T) {
	blobs, snapshot := writeFiles(t, files{"blob": shardOf("a")}), t.TempDir()
	if err := os.Symlink(filepath.Join(blobs, "blob"), filepath.Join(snapshot, singleName)); err != nil {
		t.Skip("this system makes no symbolic links:", err)
	}
	if got, err := readTensor(t, snapshot, "a"); got != "a" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestExplainsBadTextFiles(t *testing.T) {
	c := OpenStore("m", folder(writeFiles(t, files{"adapter_config.json": "{}", "tokenizer.json": "version https://git-lfs.github.com/spec/v1\n"})))
	if _, err := c.Config(t.Context()); !errors.Is(err, os.ErrNotExist) || !strings.Contains(err.Error(), "LoRA") {
		t.Errorf("config of an adapter: %v", err)
	}
	if _, err := c.ReadFile(t.Context(), "tokenizer.json", MaxTextBytes); err == nil || !strings.Contains(err.Error(), "m/tokenizer.json is a Git LFS pointer") {
		t.Errorf("tokenizer that was not downloaded: %v", err)
	}
}

type fakeRemote struct {
	dir   string
	files files
}

func (r fakeRemote) Dir() string     { return r.dir }
func (r fakeRemote) Names() []string { return slices.Sorted(maps.Keys(r.files)) }

func (r fakeRemote) Fetch(_ context.Context, names ...string) (err error) {
	for _, name := range names {
		err = errors.Join(err, os.WriteFile(filepath.Join(r.dir, name), []byte(r.files[name]), 0o666))
	}
	return err
}

func TestFetchesOnlyTheShardsNeeded(t *testing.T) {
	remote := fakeRemote{t.TempDir(), files{IndexName: twoShards, "1.safetensors": shardOf("a"), "2.safetensors": shardOf("b"), "other.safetensors": ""}}
	c := OpenRemote("org/name", remote)
	defer c.Close()
	if _, err := c.Load(t.Context(), []string{"model.b"}); err != nil {
		t.Fatal(err)
	}
	if fetched, _ := folder(remote.dir).Names(); !slices.Equal(fetched, []string{"2.safetensors", IndexName}) {
		t.Errorf("fetched %v", fetched)
	}
	if names := c.TensorNames(); !slices.Equal(names, []string{"a", "b"}) {
		t.Errorf("tensors %v, want those of both shards", names)
	}
}

func TestFetchesTheShardOfAScale(t *testing.T) {
	remote := fakeRemote{t.TempDir(), files{
		IndexName:       `{"weight_map":{"a.weight":"1.safetensors","a.weight_scale_inv":"2.safetensors"}}`,
		"1.safetensors": shardOf("a.weight"), "2.safetensors": shardOf("a.weight_scale_inv"),
	}}
	c := OpenRemote("org/name", remote)
	defer c.Close()
	if _, err := c.Load(t.Context(), []string{"a.weight"}); err != nil || !c.Has("a.weight_scale_inv") {
		t.Errorf("the scale was not loaded; error %v", err)
	}
}

func TestFetchesNoShardIfATensorIsMissing(t *testing.T) {
	remote := fakeRemote{t.TempDir(), files{IndexName: twoShards, "1.safetensors": shardOf("a"), "2.safetensors": shardOf("b")}}
	missing, err := OpenRemote("org/name", remote).Load(t.Context(), []string{"a", "mtp.x"})
	if fetched, _ := folder(remote.dir).Names(); err != nil || !slices.Equal(missing, []string{"mtp.x"}) || !slices.Equal(fetched, []string{IndexName}) {
		t.Errorf("missing %v, error %v, fetched %v", missing, err, fetched)
	}
}
