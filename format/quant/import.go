package quant

import (
	"encoding/binary"
	"fmt"
	"math"
)

// Words are encoded rows as a quantized checkpoint holds them: each plane row
// after row, the NVFP4 scales too.
type Words struct {
	Base, High, Scales []byte
}

// Import fills the planes of m with words of its own format, changing none. It
// is NInfer's method import_encoded. The first row that holds a word the format
// forbids is reported by a [*WordError].
func (m Matrix) Import(w Words) error {
	base, high, scales := m.Format.codec().rowBytes(m.Cols)
	if len(w.Base) != m.Rows*base || len(w.High) != m.Rows*high || len(w.Scales) != m.Rows*scales {
		return fmt.Errorf("planes of %d, %d and %d bytes are not a %s matrix of %d by %d",
			len(w.Base), len(w.High), len(w.Scales), m.Format, m.Rows, m.Cols)
	}
	copy(m.Base, w.Base)
	copy(m.High, w.High)
	if m.Format != NVFP4 {
		copy(m.Scales, w.Scales)
		return m.validate()
	}
	for row := range m.Rows {
		for g := 0; g < scales; g += tileGroups {
			copy(m.Scales[m.blockScaleIndex(row, g):], w.Scales[row*scales+g:][:tileGroups])
		}
	}
	return m.validate()
}

// Assemble returns the stored tensor that holds w. Only NVFP4 has a divisor.
func Assemble(f Format, rows, cols int, w Words, divisor float32) ([]byte, error) {
	size, err := f.Size([]int64{int64(rows), int64(cols)})
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	if f == NVFP4 {
		binary.LittleEndian.PutUint32(data[size-divisorBytes:], math.Float32bits(divisor))
	}
	m, err := View(f, rows, cols, data)
	if err != nil {
		return nil, err
	}
	return data, m.Import(w)
}
