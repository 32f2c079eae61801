package calibration

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/fixture/budget"
)

// frame makes a file of one block and a directory with the right checksums, which
// a fuzzer would not find by itself.
func frame(block []byte, text string) []byte {
	sealed := func(data []byte) []byte {
		return binary.LittleEndian.AppendUint32(slices.Clone(data), crc32.Checksum(data, castagnoli))
	}
	return binary.LittleEndian.AppendUint32(slices.Concat([]byte("NINFSTAT\x01\x00\x00\x00"), sealed(block), sealed([]byte(text))), uint32(len(text)))
}

// What a file lists fits into it, and a block that is handed out is as Block promises.
func FuzzOpen(f *testing.F) {
	f.Add(make([]byte, 12), `{"activations":[{"name":"a","tokens":2,"width":2,"block":64}]}`, false)
	f.Add([]byte{0, 0, 0x80, 0xBF}, `{"activations":[{"name":"a","tokens":1,"width":1,"block":8192}]}`, false)
	f.Add(store(f, small(1, 2)), "", true)
	f.Fuzz(func(t *testing.T, data []byte, text string, raw bool) {
		if !raw {
			data = frame(data, text)
		}
		file, err := Open(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			return
		}
		for name, e := range file.entries {
			if e.Width > len(data) {
				t.Fatalf("%d bytes hold %+v", len(data), e)
			}
			for block := range e.Blocks() {
				sums, err := file.Block(name, block)
				if _, n := e.Columns(block); err == nil && (len(sums) != n*(n+1)/2 || sums[0] < 0 || math.IsInf(float64(slices.Max(sums)), 0) || math.IsNaN(float64(slices.Max(sums)))) {
					t.Errorf("block %d of %+v is %v", block, e, sums)
				} else if err != nil && !errors.Is(err, ErrDamaged) {
					t.Error(err)
				}
			}
		}
	})
}

// A tail is a long file of zeros between a header and a last word.
type tail struct {
	size   int64
	length uint32
}

func (f tail) ReadAt(p []byte, offset int64) (int, error) {
	if clear(p); offset == 0 {
		copy(p, "NINFSTAT\x01")
	} else if offset == f.size-4 {
		binary.LittleEndian.PutUint32(p, f.length)
	}
	return len(p), nil
}

func TestLimitsRefuseInLittleMemory(t *testing.T) {
	if !budget.Capped(t, 64<<20) {
		return
	}
	for _, length := range []uint32{16<<20 + 1, math.MaxUint32} {
		if _, err := Open(tail{1 << 40, length}, 1<<40); err == nil || !strings.Contains(err.Error(), "limit of 16777216") {
			t.Errorf("a directory of %d bytes gives %v", length, err)
		}
	}
	for _, sizes := range []string{`"width":16777217,"block":64`, `"width":9000,"block":8256`, `"width":16777216,"block":8192`} {
		data := frame(nil, `{"activations":[{"name":"a","tokens":1,`+sizes+`}]}`)
		if _, err := Open(bytes.NewReader(data), int64(len(data))); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s gives %v", sizes, err)
		}
	}
}

// storeAndRead takes about as many activations at scale 1 as Qwen3.6-27B has.
func storeAndRead(t testing.TB) func(scale int) func() {
	return func(scale int) func() {
		all := make([]*Sums, 260*scale)
		for i := range all {
			all[i] = NewSums(fmt.Sprint(i), 16)
			all[i].Add(make([]float32, 16))
		}
		return func() {
			data := store(t, all...)
			file, err := Open(bytes.NewReader(data), int64(len(data)))
			for i := 0; err == nil && i < len(all); i++ {
				_, err = file.Block(all[i].Name, 0)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestFilesTakeProportionalMemory(t *testing.T) { budget.Proportional(t, storeAndRead(t)) }

func BenchmarkScaleStatistics(b *testing.B) { budget.Scale(b, storeAndRead(b)) }
