package cpu

import (
	"errors"
	"fmt"
	"slices"

	"ninferkit/format/quant"
	"ninferkit/runtime/internal/backend"
)

// form is the way in which activations meet a run of weights.
type form int

const (
	floats   form = iota // FP32, for direct formats and for the exact path
	groups64             // 16-bit integers in nibble order, for Q4, Q5 and Q6
	groups32             // 16-bit integers in natural order, for Q8
	a8                   // 8-bit integers in nibble order, for Q4 and Q5 under [backend.Step.A8]
	tiledA8              // the same integers as [a8Group]s, where there are kernels for them
	formCount
)

// forms lists the formats of weights, with the form that each takes off the exact path.
var forms = map[quant.Format]form{
	quant.BF16: floats, quant.FP32: floats, quant.FP8: floats, quant.NVFP4: floats,
	quant.Q4: groups64, quant.Q5: groups64, quant.Q6: groups64, quant.Q8: groups32,
}

// groupSize returns the number of integers that share a scale.
func (f form) groupSize() int {
	if f == groups32 {
		return 32
	}
	return 64
}

// run is a range of a matrix's rows that share a format.
type run struct {
	quant.Matrix
	first int // row of the stacked matrix
	form  form
	// The bytes that a row takes in each plane, and those of columnPadding columns.
	rowBytes, unitBytes planeSizes
}

type planeSizes struct{ base, high, scales int }

// planes returns the stored bytes from a row and column on. The column is a
// multiple of columnPadding.
func (r *run) planes(row, col int) (base, high, scales []byte) {
	units := col / columnPadding
	return r.Base[row*r.rowBytes.base+units*r.unitBytes.base:],
		r.High[row*r.rowBytes.high+units*r.unitBytes.high:],
		r.Scales[row*r.rowBytes.scales+units*r.unitBytes.scales:]
}

// piece returns n values of a row as a matrix of their own. The first column is a
// multiple of columnPadding.
func (r *run) piece(row, col, n int) quant.Matrix {
	piece := r.Slice(row, row+1)
	units := col / columnPadding
	piece.Cols, piece.Base, piece.High = n, piece.Base[units*r.unitBytes.base:], piece.High[units*r.unitBytes.high:]
	if r.Format == quant.NVFP4 {
		units *= quant.TileRows
	}
	if r.Format != quant.FP8 {
		piece.Scales = piece.Scales[units*r.unitBytes.scales:]
	}
	return piece
}

// matrix is a stack of runs.
type matrix struct {
	runs       []run
	rows, cols int
	a8         *matrix // what it is under [backend.Step.A8], if that is allowed
}

// underA8 returns the matrix to use in a step that asks for A8. m may be nil.
func (m *matrix) underA8() *matrix {
	if m == nil || m.a8 == nil {
		return m
	}
	return m.a8
}

// AllowA8 implements [backend.Memory].
func (b *Backend) AllowA8(w any) error {
	switch w := w.(type) {
	case *gatedMatrix:
		return errors.Join(b.AllowA8(w.gate), b.AllowA8(w.up))
	case *matrix:
		w.a8 = &matrix{runs: slices.Clone(w.runs), rows: w.rows, cols: w.cols}
		for i, r := range w.runs {
			if r.Format == quant.Q4 || r.Format == quant.Q5 {
				w.a8.runs[i].form = b.kernels.a8Form()
			}
		}
		return b.reserveInput(w.a8.runs, b.widestStep())
	}
	return fmt.Errorf("A8 applies to matrices, not to %T", w)
}

func (b *Backend) widestStep() int { return max(b.limits.Columns, b.limits.Outputs) }

type gatedMatrix struct{ gate, up *matrix }

// NewMatrix implements [backend.Memory].
func (b *Backend) NewMatrix(rows []quant.Matrix) (backend.Matrix, error) {
	return b.stack(rows)
}

// NewGatedMatrix implements [backend.Memory].
func (b *Backend) NewGatedMatrix(gate, up []quant.Matrix) (backend.GatedMatrix, error) {
	g, err := b.stack(gate)
	if err != nil {
		return nil, fmt.Errorf("gate: %w", err)
	}
	u, err := b.stack(up)
	if err != nil {
		return nil, fmt.Errorf("up: %w", err)
	}
	if g.rows != u.rows || g.cols != u.cols {
		return nil, fmt.Errorf("gate is %d x %d but up is %d x %d", g.rows, g.cols, u.rows, u.cols)
	}
	return &gatedMatrix{g, u}, nil
}

func (b *Backend) stack(parts []quant.Matrix) (*matrix, error) {
	if len(parts) == 0 {
		return nil, errors.New("a matrix needs at least one run of rows")
	}
	m := &matrix{cols: parts[0].Cols}
	for i, part := range parts {
		if part.Cols != m.cols {
			return nil, fmt.Errorf("run %d has %d columns but the first has %d", i, part.Cols, m.cols)
		}
		r, err := b.newRun(part, m.rows)
		if err != nil {
			return nil, fmt.Errorf("run %d: %w", i, err)
		}
		m.runs = append(m.runs, r)
		m.rows += part.Rows
	}
	return m, b.reserveInput(m.runs, b.widestStep())
}

// newRun checks the planes' sizes, on which the assembly kernels rely.
func (b *Backend) newRun(part quant.Matrix, first int) (run, error) {
	natural, ok := forms[part.Format]
	if !ok {
		return run{}, fmt.Errorf("the CPU backend cannot multiply by weights of format %s", part.Format)
	}
	rows := part.Rows // in the plane of scales
	if part.Format == quant.NVFP4 {
		rows = roundUp(part.TileOffset+part.Rows, quant.TileRows)
	}
	if _, err := part.Format.Planes([]int64{int64(rows), int64(part.Cols)}); err != nil {
		return run{}, err
	}
	row := sizesOf(part.Format, part.Cols)
	if part.Rows < 1 || len(part.Base)/part.Rows < row.base || len(part.High)/part.Rows < row.high || len(part.Scales)/rows < row.scales {
		return run{}, fmt.Errorf("its bytes do not hold a %d x %d matrix of format %s", part.Rows, part.Cols, part.Format)
	}
	if b.exact {
		natural = floats
	}
	return run{part, first, natural, row, sizesOf(part.Format, columnPadding)}, nil
}

func sizesOf(format quant.Format, cols int) (s planeSizes) {
	s.base, s.high, s.scales = format.RowBytes(cols)
	return s
}

// Embed implements [backend.Stages].
func (b *Backend) Embed(x backend.Buffer, table backend.Matrix) {
	m := table.(*matrix)
	for i, c := range b.columns {
		token := int(c.span.Tokens[c.offset])
		if token == backend.Injected {
			continue
		}
		at := slices.IndexFunc(m.runs, func(r run) bool { return r.first <= token && token < r.first+r.Rows })
		if at < 0 {
			b.fail("token %d is not among the %d rows of the embedding", token, m.rows)
			return
		}
		m.runs[at].DecodeRow(x.(*buffer).column(i), token-m.runs[at].first)
	}
}
