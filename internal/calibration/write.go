package calibration

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"math"
)

// A file is the magic and the version, each block with its checksum, the
// directory with its checksum, and the directory's length.
const (
	magic       = "NINFSTAT"
	version     = 1
	wordBytes   = 4
	headerBytes = len(magic) + wordBytes
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// directory lists the activations in the order of their blocks.
type directory struct {
	Activations []Activation `json:"activations"`
}

// A Writer streams statistics into a file, one activation at a time.
type Writer struct {
	out       io.Writer
	directory directory
	names     map[string]bool
	pending   []byte // written before the next section
}

// NewWriter returns a writer of a new file.
func NewWriter(out io.Writer) *Writer {
	return &Writer{out: out, names: map[string]bool{}, pending: binary.LittleEndian.AppendUint32([]byte(magic), version)}
}

// Write stores one activation, after which its sums may be dropped. One that
// saw no token is left out.
func (w *Writer) Write(s *Sums) error {
	if s.Tokens == 0 {
		return nil
	} else if w.names[s.Name] {
		return fmt.Errorf("the statistics of %s were written already", s.Name)
	}
	for block := range s.Blocks() {
		start := len(w.pending)
		_, n := s.Columns(block)
		for i := range n {
			for j := range i + 1 {
				sum := s.at(block, i, j)
				if !finite(sum) {
					return fmt.Errorf("the activation %s overflowed or is not a number; check the artifact with convert verify", s.Name)
				}
				w.pending = binary.LittleEndian.AppendUint32(w.pending, math.Float32bits(sum))
			}
		}
		w.seal(start)
		if err := w.flush(); err != nil {
			return err
		}
	}
	w.names[s.Name], w.directory.Activations = true, append(w.directory.Activations, s.Activation)
	return nil
}

// Close completes the file. It does not close the underlying writer.
func (w *Writer) Close() error {
	text, err := json.Marshal(w.directory)
	if err != nil {
		return err
	}
	w.pending = append(w.pending, text...)
	w.seal(len(w.pending) - len(text))
	w.pending = binary.LittleEndian.AppendUint32(w.pending, uint32(len(text)))
	return w.flush()
}

func (w *Writer) seal(start int) {
	w.pending = binary.LittleEndian.AppendUint32(w.pending, crc32.Checksum(w.pending[start:], castagnoli))
}

func (w *Writer) flush() error {
	_, err := w.out.Write(w.pending)
	w.pending = w.pending[:0]
	return err
}

func finite(x float32) bool { return x >= -math.MaxFloat32 && x <= math.MaxFloat32 }
