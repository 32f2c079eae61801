package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"ninferkit/internal/checkpoint"
)

// Numbers that the GGUF format fixes.
const (
	ggufVersion   = 3
	ggufAlignment = 32
	valueUint32   = 4
	valueFloat32  = 6
	valueString   = 8
	tensorBF16    = 30
)

type ggufHeader []byte

func (h *ggufHeader) uint32(v uint32) { *h = binary.LittleEndian.AppendUint32(*h, v) }
func (h *ggufHeader) uint64(v int64)  { *h = binary.LittleEndian.AppendUint64(*h, uint64(v)) }

func (h *ggufHeader) string(s string) {
	h.uint64(int64(len(s)))
	*h = append(*h, s...)
}

func padding(size int64) []byte { return make([]byte, -size&(ggufAlignment-1)) }

// writeGGUF writes BF16 tensors as a file that llama-quantize accepts. It is not
// a model that runs: the quantizer looks only for a known architecture's settings.
func writeGGUF(w io.Writer, tensors []*checkpoint.Tensor) error {
	settings := []struct {
		key        string
		kind, bits uint32
	}{
		{"llama.block_count", valueUint32, 1},
		{"llama.context_length", valueUint32, 4096},
		{"llama.embedding_length", valueUint32, 5120},
		{"llama.attention.head_count", valueUint32, 40},
		{"llama.attention.layer_norm_rms_epsilon", valueFloat32, math.Float32bits(1e-6)},
	}
	h := ggufHeader("GGUF")
	h.uint32(ggufVersion)
	h.uint64(int64(len(tensors)))
	h.uint64(int64(1 + len(settings)))
	h.string("general.architecture")
	h.uint32(valueString)
	h.string("llama")
	for _, s := range settings {
		h.string(s.key)
		h.uint32(s.kind)
		h.uint32(s.bits)
	}
	var offset int64
	var data []io.Reader
	for i, t := range tensors {
		size := t.Data.Size()
		h.tensor(fmt.Sprintf("blk.0.tensor%d.weight", i), t, offset)
		data = append(data, t.Data, bytes.NewReader(padding(size)))
		offset += size + int64(len(padding(size)))
	}
	if _, err := w.Write(append(h, padding(int64(len(h)))...)); err != nil {
		return err
	}
	_, err := io.Copy(w, io.MultiReader(data...))
	return err
}

// tensor lists dimensions innermost first. All but matrices become vectors,
// which llama-quantize copies as convert does.
func (h *ggufHeader) tensor(name string, t *checkpoint.Tensor, offset int64) {
	dimensions := []int64{t.Data.Size() / 2}
	if len(t.Shape) == 2 {
		dimensions = []int64{t.Shape[1], t.Shape[0]}
	}
	h.string(name)
	h.uint32(uint32(len(dimensions)))
	for _, n := range dimensions {
		h.uint64(n)
	}
	h.uint32(tensorBF16)
	h.uint64(offset)
}
