package artifact

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ninferkit/format"
	"ninferkit/format/quant"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// writeRandom writes a split artifact whose parameter "p" is a tensor of random bytes.
func writeRandom(t *testing.T, f quant.Format, shape []int64) string {
	object, path := must(format.NewTensor("o", f, shape)), filepath.Join(t.TempDir(), "m.ninfer")
	w := must(format.Create(path, format.Directory{
		Components: []format.Component{{Name: "text"}}, Objects: []format.Object{object}, Bindings: []format.Binding{{Name: "p", Object: "o"}},
	}, format.WriteOptions{MaxFileBytes: 200_000}))
	data := make([]byte, object.Bytes)
	must(rand.NewChaCha8([32]byte{}).Read(data))
	must(w.WriteAt(data, 0))
	must(w.Seal(t.Context(), make([]format.Digest, 1), nil))
	if err := w.Commit(); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestBlocksDecodeAsTheWholeTensorDoes(t *testing.T) {
	for f, shape := range map[quant.Format][]int64{
		quant.BF16: {3, 1000, 200}, quant.Q4: {3000, 200}, quant.Q5: {3000, 200}, quant.Q6: {2, 300_000},
		quant.Q8: {3000, 200}, quant.FP8: {3000, 200}, quant.NVFP4: {3072, 192},
	} {
		t.Run(string(f), func(t *testing.T) {
			file := must(Open(writeRandom(t, f, shape)))
			defer file.Close()
			piece := file.Pieces("p")[0]
			piece.Begin, piece.End = 1001, piece.End-777 // neither is at the edge of a row
			var r Reader
			var got []float32
			for p := range piece.Blocks() {
				block := must(r.Read(file, p))
				got = append(got, r.Decode(block)[block.Skip:][:p.End-p.Begin]...)
			}
			want := must(file.Stored.Values("p"))[piece.Begin:piece.End]
			if !slices.EqualFunc(got, want, func(a, b float32) bool { return math.Float32bits(a) == math.Float32bits(b) }) {
				t.Error("the values differ")
			}
			if len(r.values) >= len(want) {
				t.Errorf("a block has %d of the %d values", len(r.values), len(want))
			}
		})
	}
}

func TestPrintableDisarmsEscapes(t *testing.T) {
	var text strings.Builder
	if must(Printable(&text).Write([]byte("\x1b[2Jé\t\r\n"))); text.String() != "?[2Jé\t?\n" {
		t.Errorf("got %q", &text)
	}
}
