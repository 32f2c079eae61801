package gptq

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"testing"

	"ninferkit/format/quant"
	"ninferkit/internal/calibration"
)

// Whatever sums a stranger's statistics hold, they are refused, or give legal words
// that are nearer to the weights than zeros would be.
func FuzzSums(f *testing.F) {
	const width, text = 20, `{"activations":[{"name":"x","tokens":99,"width":20,"block":64}]}`
	f.Add([]byte{0, 0, 0x80, 0x3F}, []byte{0, 0, 0, 0})
	f.Add([]byte{0xFF, 0xFF, 0x7F, 0x7F}, []byte{0xFF, 0xFF, 0x7F, 0xFF})
	f.Add([]byte{1, 0, 0, 0, 0, 0, 0, 0x7F}, []byte{1, 0, 0, 0})
	sealed := func(data []byte) []byte {
		return binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))
	}
	_, src := gaussian(3 * width)
	f.Fuzz(func(t *testing.T, diagonal, others []byte) {
		if len(diagonal) == 0 || len(others) == 0 {
			return
		}
		var sums []byte
		for i := range width {
			for range 4 * i {
				sums = append(sums, others[len(sums)%len(others)])
			}
			for j := range 4 {
				sums = append(sums, diagonal[(4*i+j)%len(diagonal)])
			}
		}
		data := slices.Concat([]byte("NINFSTAT\x01\x00\x00\x00"), sealed(sums), sealed([]byte(text)), []byte{byte(len(text)), 0, 0, 0})
		file := must(calibration.Open(bytes.NewReader(data), int64(len(data))))
		a, _ := file.Activation("x")
		factors, err := Prepare(file, a)
		if errors.Is(err, calibration.ErrDamaged) {
			return
		}
		stored := make([]byte, must(quant.Q4.Size([]int64{3, width})))
		loss := must(factors.Encode(must(quant.View(quant.Q4, 3, width, stored)), src, quant.DTypeF32))
		if err := quant.Validate(quant.Q4, 3, width, stored); err != nil || !(loss.SquaredError < loss.SquaredValues) {
			t.Errorf("got %v with the loss %+v", err, loss)
		}
	})
}
