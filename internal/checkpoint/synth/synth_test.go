package synth

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"ninferkit/internal/checkpoint"
	"ninferkit/internal/fixture"
	"ninferkit/internal/tokenizer"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fromFixture(t testing.TB, seed uint64, folder ...string) *Checkpoint {
	return must(Open(fixture.Path(t, folder...), seed))
}

func load(t testing.TB, store *Checkpoint) *checkpoint.Checkpoint {
	t.Helper()
	c := checkpoint.OpenStore("synth", store)
	if _, err := c.Load(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	return c
}

func tensorBytes(c *checkpoint.Checkpoint, name string) []byte {
	data := must(c.Tensor(name)).Data
	return must(io.ReadAll(io.NewSectionReader(data, 0, data.Size())))
}

func TestFullSizeModel(t *testing.T) {
	c := load(t, fromFixture(t, 0, "configs", "qwen3.6-27b"))

	t.Run("has the published tensors", func(t *testing.T) {
		packed := must(os.ReadFile(fixture.Path(t, "configs", "qwen3.6-27b", "tensors.json.gz")))
		var want map[string]struct{ Shape []int64 }
		if err := json.NewDecoder(must(gzip.NewReader(bytes.NewReader(packed)))).Decode(&want); err != nil {
			t.Fatal(err)
		}
		if got := len(c.TensorNames()); got != len(want) {
			t.Errorf("%d tensors, want %d", got, len(want))
		}
		for name, info := range want {
			if got := must(c.Tensor(name)); got.Name != name || !slices.Equal(got.Shape, info.Shape) {
				t.Errorf("%s %v, want %s %v", got.Name, got.Shape, name, info.Shape)
			}
		}
	})

	t.Run("has a tokenizer with the published ids", func(t *testing.T) {
		tok := must(tokenizer.Load(must(c.ReadFile(t.Context(), "tokenizer.json", checkpoint.MaxTokenizerBytes)), must(c.ReadFile(t.Context(), "tokenizer_config.json", checkpoint.MaxTextBytes))))
		if tok.Count() != 248077 {
			t.Errorf("%d tokens, want 248077", tok.Count())
		}
		if got, want := tok.Encode("<|endoftext|><|im_end|><|image_pad|>"), []int32{248044, 248046, 248056}; !slices.Equal(got, want) {
			t.Errorf("added tokens are %v, want %v", got, want)
		}
		text := "the quick brown fox, \"naïve\" \\ 你好\x00\n"
		if ids := tok.Encode(text); tok.Decode(ids) != text || len(ids) >= len(text) {
			t.Errorf("%q became %v and then %q", text, ids, tok.Decode(ids))
		}
	})
}

func TestWeightsAreBellShaped(t *testing.T) {
	data := tensorBytes(load(t, fromFixture(t, 1, "models", "tiny-dense")), "model.layers.0.linear_attn.in_proj_qkv.weight")
	var moments [5]float64
	for pair := range slices.Chunk(data, 2) {
		value := float64(math.Float32frombits(uint32(binary.LittleEndian.Uint16(pair)) << 16))
		for power := range moments {
			moments[power] += math.Pow(value*math.Sqrt(128), float64(power)) // 128 inputs, so unit gain
		}
	}
	for power, want := range []float64{1, 0, 1, 0, 3} {
		if got := moments[power] / moments[0]; math.Abs(got-want) > 0.05*max(want, 1) {
			t.Errorf("moment %d is %.3f, and a standard normal's is %v", power, got, want)
		}
	}
}

func TestRowsDoNotRepeat(t *testing.T) {
	c := load(t, fromFixture(t, 1, "models", "tiny-dense"))
	seen := map[string]bool{}
	for _, name := range []string{"lm_head.weight", "model.layers.0.mlp.up_proj.weight", "model.layers.1.mlp.up_proj.weight"} {
		for row := range slices.Chunk(tensorBytes(c, name), 2*128) {
			if seen[string(row)] {
				t.Fatalf("%s repeats a row", name)
			}
			seen[string(row)] = true
		}
	}
}

func TestTheSeedDecidesTheWeights(t *testing.T) {
	head := func(seed uint64) []byte {
		return tensorBytes(load(t, fromFixture(t, seed, "models", "tiny-dense")), "lm_head.weight")
	}
	if first := head(1); !bytes.Equal(first, head(1)) || bytes.Equal(first, head(2)) {
		t.Error("want equal weights for equal seeds only")
	}
}

func TestStoredFilesEqualTheStreamedOnes(t *testing.T) {
	c, dir := fromFixture(t, 3, "models", "tiny-dense"), filepath.Join(t.TempDir(), "new")
	if err := c.Write(t.Context(), dir, nil); err != nil {
		t.Fatal(err)
	}
	for _, name := range must(c.Names()) {
		stored, file := must(os.ReadFile(filepath.Join(dir, name))), must(c.Open(name))
		var streamed bytes.Buffer
		must(io.CopyBuffer(struct{ io.Writer }{&streamed}, io.NewSectionReader(file, 0, file.Size()), make([]byte, 1237)))
		if !bytes.Equal(streamed.Bytes(), stored) {
			t.Errorf("%s differs when read in odd pieces", name)
		}
		tail := max(0, file.Size()-1500)
		if err := iotest.TestReader(io.NewSectionReader(file, tail, file.Size()-tail), stored[tail:]); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	if err := c.Write(t.Context(), dir, nil); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("writing over a checkpoint: %v", err)
	}
}

func TestAnInterruptedWriteLeavesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	parent := t.TempDir()
	err := fromFixture(t, 0, "models", "tiny-dense").Write(ctx, filepath.Join(parent, "new"), func(int64, int64) { cancel() })
	if left := must(os.ReadDir(parent)); !errors.Is(err, context.Canceled) || len(left) > 0 {
		t.Errorf("error %v, left %v", err, left)
	}
}

func BenchmarkRead(b *testing.B) {
	data := must(load(b, fromFixture(b, 0, "configs", "qwen3.6-27b")).Tensor("lm_head.weight")).Data
	buffer := make([]byte, 1<<20)
	b.SetBytes(int64(len(buffer)))
	for i := int64(0); b.Loop(); i++ {
		must(data.ReadAt(buffer, i%2000<<20))
	}
}
