package checkpoint

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/nlpodyssey/safetensors"

	"ninferkit/internal/ordered"
)

const (
	lengthBytes    = 8           // the header's length comes first
	maxHeaderBytes = 100_000_000 // the format's own limit
)

// A Tensor is one tensor of a checkpoint. Its bytes are read only through Data.
type Tensor struct {
	Name  string
	File  string // the shard's name
	DType string // as safetensors spells it: BF16, F32, F8_E4M3, ...
	Shape []int64
	Data  *io.SectionReader
}

// readShard returns the tensors of a safetensors file, in the order stored.
// path is for messages only.
func readShard(file File, name, path string) ([]*Tensor, error) {
	header, err := readHeader(file, path)
	if err != nil {
		return nil, err
	}
	infos, dtypes, err := parseHeader(header)
	if err != nil {
		return nil, fmt.Errorf("%s: the safetensors header is damaged: %w", path, err)
	}
	dataStart := int64(lengthBytes + len(header))
	var tensors []*Tensor
	end := dataStart
	for _, info := range infos {
		shape, begin, size, err := extent(info.TensorInfo)
		if err == nil && size > 0 && dataStart+begin < end {
			err = errors.New("it overlaps the tensor before it")
		}
		if err != nil {
			return nil, fmt.Errorf("%s: tensor %q: %w; the file is damaged", path, info.Name, err)
		}
		end = max(end, dataStart+begin+size)
		tensors = append(tensors, &Tensor{
			Name: info.Name, File: name, DType: dtypes[info.Name], Shape: shape,
			Data: io.NewSectionReader(file, dataStart+begin, size),
		})
	}
	if end > file.Size() {
		return nil, truncated(path, file.Size(), end)
	}
	return tensors, nil
}

func truncated(path string, have, want int64) error {
	return fmt.Errorf("%s is cut short: it has %d bytes and needs at least %d; download it again", path, have, want)
}

func readHeader(file File, path string) ([]byte, error) {
	start := make([]byte, min(file.Size(), 32))
	if len(start) < lengthBytes {
		return nil, truncated(path, file.Size(), lengthBytes)
	}
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, file.Size()), start); err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	length := binary.LittleEndian.Uint64(start)
	switch {
	case isLFSPointer(start):
		return nil, lfsError(path)
	case bytes.HasPrefix(start, []byte("GGUF")):
		return nil, fmt.Errorf("%s holds GGUF data; %s", path, supplySafetensors)
	case length > maxHeaderBytes:
		return nil, fmt.Errorf("%s is not a safetensors file: it starts with %q; download it again", path, start)
	case lengthBytes+int64(length) > file.Size():
		return nil, truncated(path, file.Size(), lengthBytes+int64(length))
	}
	header := make([]byte, length)
	if _, err := io.ReadFull(io.NewSectionReader(file, lengthBytes, int64(length)), header); err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return header, nil
}

// parseHeader returns a header's tensors by offset, and each one's dtype.
//
// The library lets a repeated name pass and fails a whole file on one FP8
// tensor. So it gets a header that has been parsed strictly, in which the
// one-byte floats are called U8.
func parseHeader(header []byte) ([]safetensors.NamedTensorInfo, map[string]string, error) {
	var entries ordered.Object
	if err := entries.UnmarshalJSON(header); err != nil {
		return nil, nil, err
	}
	entries = slices.DeleteFunc(entries, func(m ordered.Member) bool { return m.Key == "__metadata__" })
	dtypes := make(map[string]string, len(entries))
	for _, entry := range entries {
		fields, ok := entry.Value.(ordered.Object)
		if !ok {
			return nil, nil, fmt.Errorf("tensor %q is not described by an object", entry.Key)
		}
		dtype, _ := fields.Get("dtype")
		dtypes[entry.Key], _ = dtype.(string)
		if strings.HasPrefix(dtypes[entry.Key], "F8_") {
			fields.Set("dtype", safetensors.U8.String())
		}
	}
	relabelled, err := ordered.Marshal(entries)
	if err != nil {
		return nil, nil, err
	}
	var metadata safetensors.Metadata
	if err := json.Unmarshal(relabelled, &metadata); err != nil {
		return nil, nil, err
	}
	var infos []safetensors.NamedTensorInfo
	for name, info := range metadata.Tensors() {
		infos = append(infos, safetensors.NamedTensorInfo{Name: name, TensorInfo: *info})
	}
	slices.SortFunc(infos, func(a, b safetensors.NamedTensorInfo) int {
		return cmp.Or(cmp.Compare(a.TensorInfo.DataOffsets[0], b.TensorInfo.DataOffsets[0]), cmp.Compare(a.Name, b.Name))
	})
	return infos, dtypes, nil
}

// extent checks a tensor's offsets against its shape, which the library does
// only for a file that is held in memory.
func extent(info safetensors.TensorInfo) (shape []int64, begin, size int64, err error) {
	const limit = math.MaxInt64 / 2 // leaves room to add the header's length
	want := info.DType.Size()
	for _, dim := range info.Shape {
		var overflow uint64
		if overflow, want = bits.Mul64(want, dim); overflow != 0 || dim > limit {
			return nil, 0, 0, fmt.Errorf("its shape %v is too large", info.Shape)
		}
		shape = append(shape, int64(dim))
	}
	first, last := info.DataOffsets[0], info.DataOffsets[1]
	if last < first || last > limit || last-first != want {
		return nil, 0, 0, fmt.Errorf("its shape %v takes %d bytes but its offsets are %d..%d", info.Shape, want, first, last)
	}
	return shape, int64(first), int64(want), nil
}
