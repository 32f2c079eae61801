package cpu

import "ninferkit/format/quant"

const (
	// A panel is a few rows of weights, unpacked once for all the columns of a
	// block. Its 16 KiB stay in the first-level cache while the columns pass.
	panelRows   = 8
	panelCodes  = 1024 // per row, when they are integers
	panelFloats = 512  // per row, when they are FP32
	panelScales = panelCodes / 32

	// streamColumns is the widest block for which panels do not repay their cost.
	streamColumns = 4
	// streamFloatColumns is that for BF16, which streams one column at a time.
	streamFloatColumns = 2

	// lanes is the number of partial sums that make up one result.
	lanes = 8
	// resultStride leaves room for the unused rows of a run's last panel.
	resultStride = blockRows + widestA8Panel
)

// codePanel holds quantized weights, in the order of their run's form.
type codePanel struct {
	codes  [panelRows][panelCodes]int16
	scales [panelRows][panelScales]float32
}

// floatPanel holds decoded weights.
type floatPanel [panelRows][panelFloats]float32

// partialSums are one column's running sums for the rows of a panel.
type partialSums [panelRows][lanes]float32

// productScratch is a worker's memory for products.
type productScratch struct {
	codes              codePanel
	floats             floatPanel
	a8                 a8Panel
	sums               [blockColumns]partialSums            // zero between panels
	results, upResults [blockColumns * resultStride]float32 // [column, row]
}

// multiplyBlock computes a block of m * in into dst [columns, resultStride].
func (w *worker) multiplyBlock(dst []float32, m *matrix, in *inputJob, at block) {
	for i := range m.runs {
		r := &m.runs[i]
		row, end := max(at.row, r.first), min(at.row+at.rows, r.first+r.Rows)
		if row >= end {
			continue
		}
		if r.form == tiledA8 {
			w.multiplyA8(dst[row-at.row:], r, in, block{row - r.first, end - row, at.column, at.columns})
			continue
		}
		row += w.streamRows(dst[row-at.row:], r, in, block{row - r.first, end - row, at.column, at.columns})
		for ; row < end; row += panelRows {
			panel := block{row - r.first, min(panelRows, end-row), at.column, at.columns}
			if r.form == floats {
				w.sumFloatPanels(r, in, panel)
			} else {
				w.sumCodePanels(r, in, panel)
			}
			w.fold(dst[row-at.row:], w.tile.sums[:at.columns])
		}
	}
}

// streamRows multiplies a few columns by weights as they stream from memory, with
// the same result as panels give. It returns how many of the rows it could do.
func (w *worker) streamRows(dst []float32, r *run, in *inputJob, at block) int {
	switch {
	case w.streamCodes == nil:
	case r.form != floats && at.columns <= streamColumns:
		base, high, scales := r.planes(at.row, 0)
		groups := in.stride / r.form.groupSize()
		w.streamCodes[r.Format][at.columns-1](dst[:at.rows], base, high, scales,
			in.codes[r.form][at.column*in.stride:][:in.stride], in.scales[r.form][at.column*groups:][:groups], w.scratch)
		return at.rows
	case r.Format == quant.BF16 && r.Cols%lanes == 0 && at.columns <= streamFloatColumns:
		rows := at.rows / panelRows * panelRows
		for c := range at.columns {
			w.streamBF16(dst[c*resultStride:][:rows], r.Base[at.row*r.rowBytes.base:], in.values[(at.column+c)*in.stride:][:r.Cols])
		}
		return rows
	}
	return 0
}

// sumCodePanels adds the products of up to panelRows rows to the partial sums.
func (w *worker) sumCodePanels(r *run, in *inputJob, at block) {
	panel, size, unpack := &w.tile.codes, r.form.groupSize(), w.unpack[r.Format]
	for col := 0; col < r.Cols; col += panelCodes {
		groups := ceilDiv(min(panelCodes, r.Cols-col), size)
		for i := range at.rows {
			base, high, scales := r.planes(at.row+i, col)
			unpack(panel.codes[i][:], panel.scales[i][:groups], base, high, scales, panelRows*r.rowBytes.base)
		}
		first := at.column*in.stride + col
		// The next rows are fetched in the order in which they are stored.
		next := (at.row+panelRows)*r.rowBytes.base + col/columnPadding*r.unitBytes.base*panelRows
		w.sumCodes[r.form](w.tile.sums[:at.columns], panel, groups, in.codes[r.form][first:], in.scales[r.form][first/size:],
			in.stride, r.Base[min(next, len(r.Base)-1):])
	}
}

// sumFloatPanels is sumCodePanels for weights that are decoded to FP32.
func (w *worker) sumFloatPanels(r *run, in *inputJob, at block) {
	panel := &w.tile.floats
	for col := 0; col < r.Cols; col += panelFloats {
		n := min(panelFloats, r.Cols-col)
		padded := roundUp(n, lanes)
		for i := range at.rows {
			w.widenRow(panel[i][:n], r, at.row+i, col)
			clear(panel[i][n:padded])
		}
		w.sumFloats(w.tile.sums[:at.columns], panel, padded, in.values[at.column*in.stride+col:], in.stride)
	}
}

// widenRow decodes the values of a row from a column on.
func (k *kernels) widenRow(dst []float32, r *run, row, col int) {
	ahead := panelRows * r.rowBytes.base
	switch {
	case r.Format == quant.BF16:
		k.widenBF16(dst, r.Base[row*r.rowBytes.base+2*col:], ahead)
	case k.widenSmall == nil || !k.widenSmall(dst, r, row, col, ahead):
		r.piece(row, col, len(dst)).DecodeRow(dst, 0)
	}
}
