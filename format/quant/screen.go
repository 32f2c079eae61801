package quant

import "bytes"

// plainlyLegal reports whether a row of a grouped format is legal without a look
// at its codes, as nearly all are: it has no padding, every scale is positive
// and finite, and no Q8 code is -128. Narrower codes are legal in any pattern.
func (c codec) plainlyLegal(row Matrix) bool {
	if row.Cols != row.PaddedCols() || c.bits == 8 && bytes.IndexByte(row.Base, 0x80) >= 0 {
		return false
	}
	for g := range row.Cols / c.group {
		if scale := row.scaleWord(g); scale == 0 || scale >= fp16Infinity {
			return false
		}
	}
	return true
}
