package quant_test

import (
	"bytes"
	"math"
	"testing"

	"ninferkit/format/quant"
)

// Any bytes decode. Those that are legal are imported unchanged and, where the
// format's range ensures it, give finite values.
func FuzzStoredWords(f *testing.F) {
	formats := []quant.Format{quant.Q4, quant.Q5, quant.Q6, quant.Q8, quant.FP8, quant.NVFP4}
	for i := range formats {
		f.Add(uint8(i), uint8(1), uint8(127), []byte{0})
		f.Add(uint8(i), uint8(3), uint8(127), []byte{0x31, 0x3C})
		f.Add(uint8(i), uint8(0), uint8(40), []byte{0x80, 0x7F, 0xFF})
	}
	f.Fuzz(func(t *testing.T, kind, lastRow, lastCol uint8, pattern []byte) {
		format, rows, cols := formats[int(kind)%len(formats)], int(lastRow%8)+1, int(lastCol)+1
		if format == quant.NVFP4 {
			rows, cols = quant.TileRows, 64
		}
		size, _ := format.Size([]int64{int64(rows), int64(cols)})
		data := make([]byte, size)
		m, err := quant.View(format, rows, cols, data)
		if err != nil || len(pattern) == 0 {
			return
		}
		for _, plane := range [][]byte{m.Base, m.High, m.Scales, data[size-4:]} {
			copy(plane, bytes.Repeat(pattern, len(plane)/len(pattern)+1))
		}
		m, _ = quant.View(format, rows, cols, data)
		legal, values := quant.Validate(format, rows, cols, data) == nil, make([]float32, cols)
		grouped := format.Layout() == quant.Q4.Layout()
		for row := range rows {
			m.DecodeRow(values, row)
			for _, x := range values {
				if legal && (math.IsNaN(float64(x)) || grouped && math.IsInf(float64(x), 0)) {
					t.Fatalf("legal words give %v", x)
				}
			}
		}
		if legal && format != quant.NVFP4 { // whose scales are imported in another order
			imported, err := quant.Assemble(format, rows, cols, quant.Words{Base: m.Base, High: m.High, Scales: m.Scales}, 0)
			if err != nil || !bytes.Equal(imported, data) {
				t.Errorf("importing changes the words: %v", err)
			}
		}
	})
}
