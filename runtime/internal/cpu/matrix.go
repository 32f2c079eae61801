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
	formCount
)

// forms lists the formats of weights, with the form that each takes off the exact path.
var forms = map[quant.Format]form{
	quant.BF16: floats, quant.FP32: floats, quant.Q4: groups64, quant.Q5: groups64, quant.Q6: groups64, quant.Q8: groups32,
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

// matrix is a stack of runs.
type matrix struct {
	runs       []run
	rows, cols int
}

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
	return m, b.reserveInput(m)
}

// newRun checks the planes' sizes, on which the assembly kernels rely.
func (b *Backend) newRun(part quant.Matrix, first int) (run, error) {
	natural, ok := forms[part.Format]
	if !ok {
		return run{}, fmt.Errorf("the CPU backend cannot multiply by weights of format %s", part.Format)
	}
	row, rowErr := sizesOf(part.Format, part.Cols)
	unit, unitErr := sizesOf(part.Format, columnPadding)
	if err := errors.Join(rowErr, unitErr); err != nil {
		return run{}, err
	}
	if part.Rows < 1 || len(part.Base)/part.Rows < row.base || len(part.High)/part.Rows < row.high || len(part.Scales)/part.Rows < row.scales {
		return run{}, fmt.Errorf("its bytes do not hold a %d x %d matrix of format %s", part.Rows, part.Cols, part.Format)
	}
	if b.exact {
		natural = floats
	}
	return run{part, first, natural, row, unit}, nil
}

func sizesOf(format quant.Format, cols int) (planeSizes, error) {
	p, err := format.Planes([]int64{1, int64(cols)})
	return planeSizes{int(p.Base.RowBytes), int(p.High.RowBytes), int(p.Scales.RowBytes)}, err
}

// Embed implements [backend.Stages].
func (b *Backend) Embed(x backend.Buffer, table backend.Matrix) {
	m := table.(*matrix)
	for i, c := range b.columns {
		token := int(c.span.Tokens[c.offset])
		at := slices.IndexFunc(m.runs, func(r run) bool { return r.first <= token && token < r.first+r.Rows })
		if at < 0 {
			b.fail("token %d is not among the %d rows of the embedding", token, m.rows)
			return
		}
		m.runs[at].DecodeRow(x.(*buffer).column(i), token-m.runs[at].first)
	}
}
