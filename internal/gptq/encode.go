package gptq

import (
	"math"

	"ninferkit/format/quant"
	"ninferkit/internal/tile"
)

const (
	// stripsAtOnce share each panel of L while it is in the cache.
	stripsAtOnce = 4
	// Adding and subtracting roundingBias rounds to an integer.
	roundingBias = 3 << 22
)

// Encode is [quant.Matrix.Encode] by the method grouped_gptq, for a Q4 to Q8
// matrix as wide as the activation. The loss is that of the weights, which is
// higher than without feedback; it is the error of the output that falls.
func (f *Factors) Encode(dst quant.Matrix, src []byte, t quant.DType) (quant.Loss, error) {
	if _, err := dst.Search(src, t, f.weights); err != nil {
		return quant.Loss{}, err
	}
	rowBytes, width := dst.Cols*t.Size(), len(f.blocks[0].panels)*tile.Size
	all := make([]strip, min(stripsAtOnce, tile.Panels(dst.Rows)))
	for i := range all {
		all[i] = newStrip(dst.Format, width)
	}
	for first := 0; first < dst.Rows; first += stripsAtOnce * tile.Size {
		strips := all[:min(stripsAtOnce, tile.Panels(dst.Rows-first))]
		for _, b := range f.blocks {
			for i := range strips {
				row := first + i*tile.Size
				strips[i].load(b, dst.Slice(row, min(row+tile.Size, dst.Rows)), src[row*rowBytes:], t)
			}
			for p := len(b.panels) - 1; p >= 0; p-- {
				for i := range strips {
					strips[i].round(b, p)
				}
			}
			for i := range strips {
				strips[i].store(b)
			}
		}
	}
	return measure(dst, src, t), nil
}

// A strip is up to 16 rows of one block, with a line for each column.
type strip struct {
	rows      quant.Matrix
	group     int
	low, high float32

	values          []tile.Line       // in the block's order; each becomes its error once it is rounded
	codes           [][tile.Size]int8 // in the order of the matrix
	scales, inverse []tile.Line       // by group
	row             []float32
	rowCodes        []int8
}

func newStrip(format quant.Format, width int) strip {
	group, high := format.GroupSize(), float32(int(1)<<(format.Bits()-1)-1)
	return strip{
		group: group, low: max(-high-1, -math.MaxInt8), high: high,
		values: make([]tile.Line, width), codes: make([][tile.Size]int8, width),
		scales: make([]tile.Line, width/group+1), inverse: make([]tile.Line, width/group+1),
		row: make([]float32, width), rowCodes: make([]int8, width),
	}
}

func (s *strip) load(b block, rows quant.Matrix, src []byte, t quant.DType) {
	s.rows = rows
	clear(s.values)
	clear(s.scales)
	clear(s.inverse)
	for r := range rows.Rows {
		t.Widen(s.row[:len(b.order)], src[(r*rows.Cols+b.first)*t.Size():])
		for k, col := range b.order {
			s.values[k][r] = s.row[col]
		}
		for g := 0; g*s.group < len(b.order); g++ {
			if scale := rows.GroupScale(r, b.first/s.group+g); scale > 0 {
				s.scales[g][r], s.inverse[g][r] = scale, 1/scale
			}
		}
	}
}

// round rounds the columns of one panel, after those of all later panels.
func (s *strip) round(b block, p int) {
	var feedback tile.Tile
	first, panel := p*tile.Size, b.panels[p]
	feedback.AddProduct(panel[tile.Size:], s.values[first+tile.Size:])
	for j := min(tile.Size, len(b.order)-first) - 1; j >= 0; j-- {
		col := b.order[first+j]
		values, codes, scales, inverse := &s.values[first+j], &s.codes[col], &s.scales[col/s.group], &s.inverse[col/s.group]
		for r := range values {
			code := float32((values[r] + feedback[j][r]) * inverse[r])
			if !(code >= s.low) {
				code = s.low
			} else if code > s.high {
				code = s.high
			}
			code = float32(code+roundingBias) - roundingBias
			codes[r] = int8(code)
			values[r] -= float32(code * scales[r])
		}
		feedback.AddProduct(panel[j:j+1], s.values[first+j:])
	}
}

// store writes the codes of each row, unless feedback has moved its weights by
// more than a step in the mean. Such a row leans on the statistics too hard, and
// keeps the codes of the search. Verifying an artifact relies on this bound.
func (s *strip) store(b block) {
	var moved, allowed tile.Line
	for k, col := range b.order {
		values, scales := &s.values[k], &s.scales[col/s.group]
		for r := range values {
			moved[r] += float32(values[r] * values[r])
			allowed[r] += float32(scales[r] * scales[r])
		}
	}
	codes := s.rowCodes[:len(b.order)]
	for r := range s.rows.Rows {
		if moved[r] <= allowed[r] {
			for col := range codes {
				codes[col] = s.codes[col][r]
			}
			s.rows.SetCodes(r, b.first/s.group, codes)
		}
	}
}

func measure(m quant.Matrix, src []byte, t quant.DType) (loss quant.Loss) {
	source, stored := make([]float32, m.Cols), make([]float32, m.Cols)
	for row := range m.Rows {
		t.Widen(source, src[row*m.Cols*t.Size():])
		m.DecodeRow(stored, row)
		for i, x := range source {
			e := math.Abs(float64(x) - float64(stored[i]))
			loss.SquaredError += float64(e * e)
			loss.SquaredValues += float64(float64(x) * float64(x))
			if e > loss.MaxError {
				loss.MaxError = e
			}
		}
	}
	return loss
}
