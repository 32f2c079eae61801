package measure

import (
	"errors"
	"fmt"
	"math"
	"os"
	"unsafe"

	"ninferkit/internal/cli"
)

// A spill is a temporary file that holds the logits of a run of tokens, as a ring.
// It is safe for concurrent use.
type spill struct {
	file     *os.File
	unlinked bool
	rows     int
	rowBytes int64
}

func newSpill(maxBytes int64, vocabulary int) (*spill, error) {
	s := &spill{rowBytes: 4 * int64(vocabulary)}
	if s.rows = int(min(maxBytes/s.rowBytes, math.MaxInt32)); s.rows < 1 {
		return nil, fmt.Errorf("--max-spill must hold one token's logits, which take %s", cli.FormatSize(s.rowBytes))
	}
	var err error
	if s.file, err = os.CreateTemp("", "ninferkit-logits-*"); err != nil {
		return nil, spillError(err)
	}
	// Where an open file can lose its name, not even a kill leaves it behind.
	s.unlinked = os.Remove(s.file.Name()) == nil
	return s, nil
}

func (s *spill) store(index int, logits []float32) error {
	_, err := s.file.WriteAt(bytesOf(logits), s.offset(index))
	return spillError(err)
}

func (s *spill) load(index int, logits []float32) error {
	_, err := s.file.ReadAt(bytesOf(logits), s.offset(index))
	return spillError(err)
}

func (s *spill) offset(index int) int64 { return int64(index%s.rows) * s.rowBytes }

func (s *spill) close() error {
	err := s.file.Close()
	if s.unlinked {
		return err
	}
	return errors.Join(err, os.Remove(s.file.Name()))
}

func spillError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("keeping the reference's logits: %w; lower --max-spill, or set TMPDIR to a folder with more room", err)
}

func bytesOf(values []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 4*len(values))
}
