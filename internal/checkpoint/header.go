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
	"unicode/utf8"

	"github.com/nlpodyssey/safetensors"

	"ninferkit/internal/ordered"
)

const lengthBytes = 8 // the header's length comes first

var errTooManyTensors = fmt.Errorf("the checkpoint has more than %d tensors; save its experts stacked", maxTensors)

// A Tensor is one tensor of a checkpoint. Its bytes are read only through Data.
type Tensor struct {
	Name  string
	File  string // the shard's name
	DType string // as safetensors spells it: BF16, F32, F8_E4M3, ...
	Shape []int64
	Data  *io.SectionReader
}

// A headerReader holds the headers of one checkpoint to the limits.
type headerReader struct {
	bytes, tensors int64 // so far
}

// readShard returns the tensors of a safetensors file, in the order stored.
// path is for messages only.
func (h *headerReader) readShard(file File, name, path string) ([]*Tensor, error) {
	length, err := headerLength(file, path)
	if err != nil {
		return nil, err
	}
	if h.bytes += length; h.bytes > maxHeaderBytes {
		return nil, fmt.Errorf("%s: the shards' headers take more than %d MB together; remove their metadata", path, maxHeaderBytes/1_000_000)
	}
	header := make([]byte, length)
	if err := readFull(file, header, lengthBytes); err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	entries, err := parseHeader(header, maxTensors-h.tensors)
	if h.tensors += int64(len(entries)); errors.Is(err, errTooManyTensors) {
		return nil, fmt.Errorf("%s: %w", path, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: the safetensors header is damaged: %w; download it again", path, err)
	}
	dataStart := lengthBytes + length
	tensors, end := make([]*Tensor, len(entries)), dataStart
	for i, e := range entries {
		shape, begin, size, err := extent(e.TensorInfo)
		if err == nil && size > 0 && dataStart+begin < end {
			err = errors.New("it overlaps the tensor before it")
		}
		if err != nil {
			return nil, fmt.Errorf("%s: tensor %q: %w; the file is damaged", path, e.name, err)
		}
		end = max(end, dataStart+begin+size)
		tensors[i] = &Tensor{Name: e.name, File: name, DType: e.dtype, Shape: shape, Data: io.NewSectionReader(file, dataStart+begin, size)}
	}
	if end > file.Size() {
		return nil, truncated(path, file.Size(), end)
	}
	return tensors, nil
}

func truncated(path string, have, want int64) error {
	return fmt.Errorf("%s is cut short: it has %d bytes and needs at least %d; download it again", path, have, want)
}

func headerLength(file File, path string) (int64, error) {
	start := make([]byte, min(file.Size(), 32))
	if len(start) < lengthBytes {
		return 0, truncated(path, file.Size(), lengthBytes)
	}
	if err := readFull(file, start, 0); err != nil {
		return 0, fmt.Errorf("reading %s: %w", path, err)
	}
	length := binary.LittleEndian.Uint64(start)
	switch err := CheckNotPointer(start, path); {
	case err != nil:
		return 0, err
	case bytes.HasPrefix(start, []byte("GGUF")):
		return 0, fmt.Errorf("%s holds GGUF data; %s", path, supplySafetensors)
	case length > maxHeaderBytes:
		return 0, fmt.Errorf("%s is not a safetensors file: it starts with %q; download it again", path, start)
	case lengthBytes+int64(length) > file.Size():
		return 0, truncated(path, file.Size(), lengthBytes+int64(length))
	}
	return int64(length), nil
}

// An entry is a tensor as a header describes it.
type entry struct {
	safetensors.TensorInfo
	name, dtype string
}

// parseHeader returns at most so many entries, by offset. It parses one at a
// time, since a tree of the whole header would be fifty times its size.
func parseHeader(header []byte, most int64) (entries []entry, err error) {
	decoder, seen := json.NewDecoder(bytes.NewReader(header)), map[string]bool{}
	if !json.Valid(header) || !utf8.Valid(header) {
		return nil, errors.New("it is not JSON in UTF-8")
	} else if open, _ := decoder.Token(); open != json.Delim('{') {
		return nil, errors.New("it is not a JSON object")
	}
	for decoder.More() {
		var text json.RawMessage
		key, err := decoder.Token()
		if err = cmp.Or(err, decoder.Decode(&text)); err != nil {
			return nil, err
		}
		name, _ := key.(string)
		switch {
		case seen[name]:
			return nil, fmt.Errorf("%q is listed twice", name)
		case name == "__metadata__":
		case len(name)+len(text) > maxEntryBytes:
			return nil, fmt.Errorf("the entry of tensor %.80q is longer than %d bytes", name, maxEntryBytes)
		case int64(len(entries)) >= most:
			return entries, errTooManyTensors
		default:
			e, err := parseEntry(name, text)
			if err != nil {
				return entries, fmt.Errorf("tensor %q: %w", name, err)
			}
			entries = append(entries, e)
		}
		seen[name] = true
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.DataOffsets[0], b.DataOffsets[0]), cmp.Compare(a.name, b.name))
	})
	return entries, nil
}

// parseEntry calls the one-byte floats U8 for the library, which does not know them.
func parseEntry(name string, text []byte) (entry, error) {
	var fields ordered.Object
	if err := fields.UnmarshalJSON(text); err != nil {
		return entry{}, err
	}
	value, _ := fields.Get("dtype")
	dtype, _ := value.(string)
	if strings.HasPrefix(dtype, "F8_") {
		fields.Set("dtype", safetensors.U8.String())
	}
	var metadata safetensors.Metadata
	relabelled, err := ordered.Marshal(ordered.Object{{Key: name, Value: fields}})
	if err = cmp.Or(err, metadata.UnmarshalJSON(relabelled)); err != nil {
		return entry{}, err
	}
	return entry{*metadata.Tensors()[name], name, dtype}, nil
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
