package peer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
)

// Numbers that the GGUF format fixes.
const (
	ggufVersion   = 3
	ggufAlignment = 32
	valueUint32   = 4
	valueFloat32  = 6
	valueString   = 8
	tensorFP32    = 0
	tensorBF16    = 30
)

// Settings are a GGUF file's keys. A value is an int, a float64 or a string.
type Settings map[string]any

// Tensor is a tensor of a GGUF file.
type Tensor struct {
	Name  string
	Shape []int64 // outermost first
	FP32  bool    // otherwise BF16
	Data  *io.SectionReader
}

type ggufHeader []byte

func (h *ggufHeader) uint32(v uint32) { *h = binary.LittleEndian.AppendUint32(*h, v) }
func (h *ggufHeader) uint64(v int64)  { *h = binary.LittleEndian.AppendUint64(*h, uint64(v)) }

func (h *ggufHeader) string(s string) {
	h.uint64(int64(len(s)))
	*h = append(*h, s...)
}

func (h *ggufHeader) setting(key string, value any) {
	h.string(key)
	switch v := value.(type) {
	case int:
		h.uint32(valueUint32)
		h.uint32(uint32(v))
	case float64:
		h.uint32(valueFloat32)
		h.uint32(math.Float32bits(float32(v)))
	default:
		h.uint32(valueString)
		h.string(fmt.Sprint(v))
	}
}

func (h *ggufHeader) tensor(t Tensor, offset int64) {
	h.string(t.Name)
	h.uint32(uint32(len(t.Shape)))
	for _, n := range slices.Backward(t.Shape) {
		h.uint64(n)
	}
	if t.FP32 {
		h.uint32(tensorFP32)
	} else {
		h.uint32(tensorBF16)
	}
	h.uint64(offset)
}

func padding(size int64) []byte { return make([]byte, -size&(ggufAlignment-1)) }

// WriteGGUF writes a GGUF file. It syncs it, so that writing it back does not fall
// into a timed run.
func WriteGGUF(path string, settings Settings, tensors []Tensor) error {
	h := ggufHeader("GGUF")
	h.uint32(ggufVersion)
	h.uint64(int64(len(tensors)))
	h.uint64(int64(len(settings)))
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		h.setting(key, settings[key])
	}
	var offset int64
	var data []io.Reader
	for _, t := range tensors {
		size := t.Data.Size()
		h.tensor(t, offset)
		data = append(data, t.Data, bytes.NewReader(padding(size)))
		offset += size + int64(len(padding(size)))
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	header := bytes.NewReader(append(h, padding(int64(len(h)))...))
	_, err = io.Copy(file, io.MultiReader(header, io.MultiReader(data...)))
	return errors.Join(err, file.Sync(), file.Close())
}
