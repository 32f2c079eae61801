package calibration

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
)

// ErrDamaged marks a file of statistics that is cut short or altered.
var ErrDamaged = errors.New("the statistics are damaged; copy them again, or run serve calibrate again")

const (
	maxWidth          = 1 << 24
	maxBlock          = 8192
	maxDirectoryBytes = 16 << 20 // some 150,000 activations
)

// A File is a file of statistics. It is safe for concurrent use.
type File struct {
	data    io.ReaderAt
	entries map[string]entry
}

type entry struct {
	Activation
	offset int64
}

func sectionBytes(n int) int64 { return int64(Triangle(n)+1) * wordBytes }

// Open checks a file's directory. Blocks are read and checked when asked for.
func Open(data io.ReaderAt, size int64) (*File, error) {
	var header [headerBytes]byte
	if _, err := data.ReadAt(header[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	} else if string(header[:len(magic)]) != magic {
		return nil, errors.New("this is not a file of statistics; make one with serve calibrate")
	} else if v := binary.LittleEndian.Uint32(header[len(magic):]); v != version {
		return nil, fmt.Errorf("the statistics have version %d, and this program reads version %d; update it", v, version)
	}
	f := &File{data: data, entries: map[string]entry{}}
	listed, end, err := f.readDirectory(size)
	if err != nil {
		return nil, err
	}
	offset := int64(headerBytes)
	for _, a := range listed.Activations {
		_, repeated := f.entries[a.Name]
		if repeated || a.Tokens < 1 || a.Width < 1 || a.Width > maxWidth || a.Block < 1 || a.Block > maxBlock || a.Block%blockMultiple != 0 {
			return nil, fmt.Errorf("the entry of %.200q is repeated or out of range (up to %d columns in blocks of up to %d): %w", a.Name, maxWidth, maxBlock, ErrDamaged)
		}
		f.entries[a.Name] = entry{a, offset}
		_, last := a.Columns(a.Blocks() - 1)
		offset += int64(a.Blocks()-1)*sectionBytes(a.Block) + sectionBytes(last)
	}
	if offset != end {
		return nil, fmt.Errorf("the blocks should end at byte %d, not %d: %w", offset, end, ErrDamaged)
	}
	return f, nil
}

func (f *File) readDirectory(size int64) (listed directory, start int64, err error) {
	var word [wordBytes]byte
	if _, err := io.ReadFull(io.NewSectionReader(f.data, size-wordBytes, wordBytes), word[:]); err != nil {
		return listed, 0, err
	}
	length := int64(binary.LittleEndian.Uint32(word[:]))
	if start = size - 2*wordBytes - length; start < int64(headerBytes) {
		return listed, 0, fmt.Errorf("there is no directory at the end: %w", ErrDamaged)
	} else if length > maxDirectoryBytes {
		return listed, 0, fmt.Errorf("the directory has %d bytes, above the limit of %d: %w", length, maxDirectoryBytes, ErrDamaged)
	}
	text, err := f.section(start, length+wordBytes)
	if err == nil && json.Unmarshal(text, &listed) != nil {
		err = fmt.Errorf("the directory cannot be parsed: %w", ErrDamaged)
	}
	return listed, start, err
}

// section reads bytes that end with their checksum, and returns them without it.
func (f *File) section(offset, size int64) ([]byte, error) {
	data := make([]byte, size)
	if _, err := io.ReadFull(io.NewSectionReader(f.data, offset, size), data); err != nil {
		return nil, err
	}
	data, sum := data[:size-wordBytes], binary.LittleEndian.Uint32(data[size-wordBytes:])
	if crc32.Checksum(data, castagnoli) != sum {
		return nil, fmt.Errorf("the bytes from %d on fail their checksum: %w", offset, ErrDamaged)
	}
	return data, nil
}

// Activation describes the named activation, if the file has it.
func (f *File) Activation(name string) (Activation, bool) {
	e, ok := f.entries[name]
	return e.Activation, ok
}

// Block returns the sums of one block, laid out as [Triangle] says. All are
// finite, and none on the diagonal is negative.
func (f *File) Block(name string, block int) ([]float32, error) {
	e, ok := f.entries[name]
	if !ok || block < 0 || block >= e.Blocks() {
		return nil, fmt.Errorf("the statistics have no block %d of %s", block, name)
	}
	_, n := e.Columns(block)
	data, err := f.section(e.offset+int64(block)*sectionBytes(e.Block), sectionBytes(n))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	sums, sound := make([]float32, Triangle(n)), true
	for i := range sums {
		sums[i] = math.Float32frombits(binary.LittleEndian.Uint32(data[wordBytes*i:]))
		sound = sound && finite(sums[i])
	}
	for i := range n {
		sound = sound && sums[Triangle(i)+i] >= 0
	}
	if !sound {
		return nil, fmt.Errorf("%s holds a value that is no sum of products: %w", name, ErrDamaged)
	}
	return sums, nil
}
