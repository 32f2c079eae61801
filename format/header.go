package format

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"sort"
)

const (
	entryMagic = "NINFER\x00\x03"
	partMagic  = "NINPRT\x00\x03"

	headerBytes      = 32
	payloadAlignment = 4096 // also where the payload of a part starts
	tensorAlignment  = 256
)

var (
	// ErrTruncated marks a file that is shorter than it says it is.
	ErrTruncated = errors.New("the file is cut short")
	// ErrVersion marks an artifact of a container version other than 3.
	ErrVersion = errors.New("unsupported container version")
	// ErrNotFound marks a parameter, resource or object that an artifact lacks.
	ErrNotFound = errors.New("not in the artifact")
)

// An ID ties the files of one artifact together.
type ID [16]byte

// String returns the ID in hexadecimal.
func (id ID) String() string { return hex.EncodeToString(id[:]) }

// A header opens every file.
type header struct {
	magic  string
	number uint64 // the directory's length in an entry, the file's index in a part
	id     ID
}

// parseHeader reads the start of data, as if zeros followed it.
func parseHeader(data []byte) header {
	var b [headerBytes]byte
	copy(b[:], data)
	return header{string(b[:8]), binary.LittleEndian.Uint64(b[8:]), ID(b[16:])}
}

func (h header) bytes() []byte {
	return append(binary.LittleEndian.AppendUint64([]byte(h.magic), h.number), h.id[:]...)
}

// explainMagic says what a file is, given that it is not a version 3 entry.
func explainMagic(data []byte) error {
	startsWith := func(s string) bool { return bytes.HasPrefix(data, []byte(s)) }
	switch {
	case bytes.HasPrefix([]byte(entryMagic), data):
		return truncated(int64(len(data)), headerBytes)
	case startsWith("NINFER\x00\x01"), startsWith("NINFER\x00\x02"):
		return fmt.Errorf("%w %d; bring the file to version 3 with 'convert upgrade OLD --out NEW'", ErrVersion, data[7])
	case startsWith("NINFER\x00"):
		return fmt.Errorf("%w %d; this release reads version 3, so look for a newer one", ErrVersion, data[7])
	case startsWith(partMagic):
		return errors.New("this is one part of a split artifact; name its entry file, the one without .part-NNNN")
	case startsWith("version https://git-lfs"):
		return errors.New("this is a Git LFS pointer, not the artifact; run git lfs pull")
	case startsWith("GGUF"):
		return errors.New("this is a GGUF file, not a .ninfer artifact; convert the model's safetensors checkpoint")
	}
	return errors.New("this is not a .ninfer artifact; make one from a checkpoint with convert")
}

func truncated(have, want int64) error {
	return fmt.Errorf("%w: it has %d bytes and needs at least %d; download or copy it again", ErrTruncated, have, want)
}

func roundUp(n, multiple int64) int64 { return (n + multiple - 1) / multiple * multiple }

// An extent is where one file's segment lies in the payload and in that file.
type extent struct {
	begin, end int64 // in the payload
	start      int64 // in the file
}

func (e extent) fileBytes() int64 { return e.start + e.end - e.begin }

type extents []extent

func newExtents(files []Segment, directoryBytes int) extents {
	list := make(extents, len(files))
	begin, start := int64(0), roundUp(headerBytes+int64(directoryBytes), payloadAlignment)
	for i, s := range files {
		list[i] = extent{begin, begin + s.PayloadBytes, start}
		begin, start = list[i].end, payloadAlignment
	}
	return list
}

// A piece is the share of a payload range that one file holds.
type piece struct {
	file           int
	offset, length int64 // in that file
}

// pieces cuts a range that lies within the payload at file boundaries.
func (list extents) pieces(offset, length int64) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		for i := sort.Search(len(list), func(i int) bool { return list[i].end > offset }); length > 0; i++ {
			e := list[i]
			n := min(length, e.end-offset)
			if !yield(piece{i, e.start + offset - e.begin, n}) {
				return
			}
			offset, length = offset+n, length-n
		}
	}
}
