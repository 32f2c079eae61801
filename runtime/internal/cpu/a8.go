package cpu

import (
	"unsafe"

	"ninferkit/format/quant"
)

// Products under A8 have a path of their own. A panel's rows are transposed, so that
// each lane of a vector is one row and meets four codes of a column at a time.
const (
	a8Columns     = 4 // in a tile of the input
	widestA8Panel = 32
	a8PanelGroups = 256 // of all rows together: 16 KiB of codes
	a8GroupWords  = 16
	// transposedRows is how many rows are unpacked and transposed at once.
	transposedRows = 8
	a8RowGroups    = a8PanelGroups / (2 * transposedRows) // the most in a row of a panel
)

// a8Group is 64 values of a column. Only assembly reads and writes it.
type a8Group struct {
	_ [64]int8 // the even values' codes, then the odd ones'
	_ float32  // their scale
	// What undoes the offset that makes weights unsigned, apart for the first and the
	// second pair of every four codes: for Q4, then for Q5's even and odd values.
	_ [3][2]int16
}

// a8Panel holds weights as words of four codes, which only pass through float32.
type a8Panel struct {
	codes  [a8PanelGroups * a8GroupWords]float32 // [groups, words, rows]
	scales [a8PanelGroups]float32                // [groups, rows]

	rowCodes  [transposedRows][a8RowGroups * a8GroupWords]float32
	rowScales [transposedRows][a8RowGroups]float32
}

// a8Kernels give the sums that form.sumCodes gives for the form a8.
type a8Kernels struct {
	panelRows int
	// quantize writes the groups of x to every a8Columns-th a8Group from dst on.
	quantize func(dst *byte, x []float32)
	// transpose sets dst[i*dstStride+r] = src[r*srcStride+i] for transposedRows rows of
	// n words, a multiple of 4.
	transpose func(dst, src *float32, dstStride, srcStride, n int)
	q4, q5    a8Format
}

type a8Format struct {
	// unpack is an unpackFunc whose codes are unsigned, in the order of an a8Group.
	unpack func(codes []byte, scales []float32, base, high, halves []byte, ahead int)
	// sum adds a panel times tiles of columns to dst [columns, resultStride].
	sum func(dst *float32, tiles int, codes, scales *float32, groups int, x *byte, tileBytes int)
}

// a8Form returns the form in which these kernels take inputs of 8 bits.
func (k *kernels) a8Form() form {
	if k.a8 != nil {
		return tiledA8
	}
	return a8
}

// a8Bytes returns the start of a group of a column.
func (in *inputJob) a8Bytes(c, group int) *byte {
	groups := in.stride / tiledA8.groupSize()
	return (*byte)(unsafe.Pointer(&in.tiles[(c/a8Columns*groups+group)*a8Columns+c%a8Columns]))
}

// multiplyA8 computes a block of a run into dst [columns, resultStride]. It fills
// whole tiles of columns and whole panels of rows.
func (w *worker) multiplyA8(dst []float32, r *run, in *inputJob, at block) {
	k, panel, format := w.a8, &w.tile.a8, &w.a8.q4
	if r.Format == quant.Q5 {
		format = &k.q5
	}
	tiles, groups, chunk := ceilDiv(at.columns, a8Columns), in.stride/tiledA8.groupSize(), a8PanelGroups/k.panelRows
	for c := range tiles * a8Columns {
		clear(dst[c*resultStride:][:roundUp(at.rows, k.panelRows)])
	}
	tileBytes := groups * a8Columns * int(unsafe.Sizeof(a8Group{}))
	// A chunk of the input stays in cache while all the block's panels meet it.
	for first := 0; first < groups; first += chunk {
		n, ahead := min(chunk, groups-first), chunk*groupBytes
		if first+n == groups {
			ahead = blockRows*r.rowBytes.base - first*groupBytes
		}
		for row := 0; row < at.rows; row += k.panelRows {
			w.fillA8Panel(format, r, block{at.row + row, min(k.panelRows, at.rows-row), first, n}, ahead)
			format.sum(&dst[row], tiles, &panel.codes[0], &panel.scales[0], n, in.a8Bytes(at.column, first), tileBytes)
		}
	}
}

// fillA8Panel unpacks a block whose columns are groups.
func (w *worker) fillA8Panel(format *a8Format, r *run, at block, ahead int) {
	k, p := w.a8, &w.tile.a8
	for first := 0; first < at.rows; first += transposedRows {
		for i := range min(transposedRows, at.rows-first) {
			base, high, halves := r.planes(at.row+first+i, at.column*tiledA8.groupSize())
			codes := unsafe.Slice((*byte)(unsafe.Pointer(&p.rowCodes[i])), unsafe.Sizeof(p.rowCodes[i]))
			format.unpack(codes, p.rowScales[i][:at.columns], base, high, halves, ahead)
		}
		k.transpose(&p.codes[first], &p.rowCodes[0][0], k.panelRows, len(p.rowCodes[0]), at.columns*a8GroupWords)
		k.transpose(&p.scales[first], &p.rowScales[0][0], k.panelRows, a8RowGroups, roundUp(at.columns, 4))
	}
}

// spinA8 multiplies an empty panel for a few milliseconds, and returns the
// operations done.
func (w *worker) spinA8() int {
	const rounds = 1 << 12
	w.tile.a8 = a8Panel{}
	clear(w.tile.results[:])
	x, groups := make([]byte, a8RowGroups*a8Columns*unsafe.Sizeof(a8Group{})), a8PanelGroups/w.a8.panelRows
	for range rounds {
		w.a8.q4.sum(&w.tile.results[0], 1, &w.tile.a8.codes[0], &w.tile.a8.scales[0], groups, &x[0], 0)
	}
	return 2 * rounds * a8Columns * a8PanelGroups * tiledA8.groupSize()
}
