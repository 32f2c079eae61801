package synth

import (
	"encoding/binary"
	"errors"
	"io"
	"sort"

	"github.com/nlpodyssey/safetensors"
)

// shardBytes is small so that a large model has a shard for every core to write.
const shardBytes = 1 << 30

// packShards cuts tensors into runs of at most shardBytes, or of one tensor.
func packShards(tensors []randomTensor) [][]randomTensor {
	var shards [][]randomTensor
	var room int64
	for _, tensor := range tensors {
		if tensor.size > room {
			shards, room = append(shards, nil), shardBytes
		}
		shards[len(shards)-1] = append(shards[len(shards)-1], tensor)
		room -= tensor.size
	}
	return shards
}

// shard is a safetensors file of random tensors.
type shard struct {
	header  []byte
	tensors []randomTensor
	ends    []int64 // of each tensor, counted from the header's end
}

func newShard(tensors []randomTensor) *shard {
	s := &shard{tensors: tensors}
	entries := object{"__metadata__": object{"format": "pt"}}
	var end int64
	for _, tensor := range tensors {
		info := safetensors.TensorInfo{DType: safetensors.BF16, DataOffsets: [2]uint64{uint64(end), uint64(end + tensor.size)}}
		for _, dim := range tensor.Shape {
			info.Shape = append(info.Shape, uint64(dim))
		}
		entries[tensor.Name] = info
		end += tensor.size
		s.ends = append(s.ends, end)
	}
	text := indented(entries)
	for len(text)%8 != 0 {
		text = append(text, ' ')
	}
	s.header = append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)
	return s
}

func (s *shard) Size() int64 { return int64(len(s.header)) + s.ends[len(s.ends)-1] }

func (s *shard) Close() error { return nil }

func (s *shard) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, errors.New("negative offset")
	}
	if offset < int64(len(s.header)) {
		n = copy(p, s.header[offset:])
	}
	for n < len(p) {
		at := offset + int64(n-len(s.header))
		i := sort.Search(len(s.ends), func(i int) bool { return s.ends[i] > at })
		if i == len(s.ends) {
			return n, io.EOF
		}
		left := s.ends[i] - at
		count := int(min(left, int64(len(p)-n)))
		s.tensors[i].fill(p[n:n+count], s.tensors[i].size-left)
		n += count
	}
	return n, nil
}
