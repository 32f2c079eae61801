package cpu

import "ninferkit/runtime/internal/backend"

const (
	// A block is the part of a product that is finished at one time.
	blockRows    = 64
	blockColumns = 128
	// taskRowUnit keeps tasks on whole cache lines of the result, and each row
	// at a fixed lane of the epilogue's vectors.
	taskRowUnit = 16
	// tasksPerThread trades balance against long runs of sequential reads.
	tasksPerThread = 4
	// minTaskWork, in multiplications, is the least worth handing to another thread.
	minTaskWork = 1 << 16
)

// epilogue says what becomes of a product's sums.
type epilogue int

const (
	store      epilogue = iota // out = w x
	accumulate                 // out += w x
	swiGLU                     // out = silu(w x) * (up x)
)

// NormProject implements [backend.Stages].
func (b *Backend) NormProject(out, x backend.Buffer, norm backend.Norm, w backend.Matrix) {
	b.project(out.(*buffer), store, b.operandOf(x, norm), w.(*matrix), nil)
}

// NormSwiGLU implements [backend.Stages].
func (b *Backend) NormSwiGLU(out, x backend.Buffer, norm backend.Norm, w backend.GatedMatrix) {
	m := w.(*gatedMatrix)
	b.project(out.(*buffer), swiGLU, b.operandOf(x, norm), m.gate, m.up)
}

// AddProjection implements [backend.Stages].
func (b *Backend) AddProjection(x backend.Buffer, w backend.Matrix, in backend.Buffer) {
	b.project(x.(*buffer), accumulate, b.operandOf(in, nil), w.(*matrix), nil)
}

func (b *Backend) operandOf(x backend.Buffer, norm backend.Norm) operand {
	return operand{source: x.(*buffer), norm: normOf(norm), columns: b.columnsOf(x.(*buffer))}
}

// term is a matrix, or the two of a SwiGLU, with the columns that it multiplies.
type term struct {
	weights, up     *matrix
	column, columns int
}

// productJob multiplies the prepared input. A task is a range of a term's rows.
type productJob struct {
	out      *buffer
	terms    []term // of one shape
	epilogue epilogue
	in       *inputJob
	taskRows int
}

// project multiplies every column of x by one matrix, or by the two of a SwiGLU.
func (b *Backend) project(out *buffer, e epilogue, x operand, weights, up *matrix) {
	if b.step.A8 {
		weights, up = weights.underA8(), up.underA8()
	}
	b.product.terms = append(b.product.terms[:0], term{weights, up, 0, x.columns})
	b.projectTerms(out, e, x)
}

// projectTerms computes the terms that have been listed in b.product.
func (b *Backend) projectTerms(out *buffer, e epilogue, x operand) {
	p, shape := &b.product, b.product.terms[0].weights
	if x.columns == 0 {
		return
	}
	if shape.cols != x.source.width {
		// The assembly kernels would read past the input.
		b.fail("a matrix of %d columns cannot multiply a buffer of width %d", shape.cols, x.source.width)
		return
	}
	b.prepareInput(x, p.terms)
	share, columns := ceilDiv(shape.rows*len(p.terms), tasksPerThread*b.pool.size()), x.columns/len(p.terms)
	if columns > panelRows {
		share = min(share, blockRows) // arithmetic is the limit, so balance comes first
	}
	p.out, p.epilogue, p.in = out, e, &b.input
	p.taskRows = roundUp(max(share, ceilDiv(minTaskWork, shape.cols*columns)), taskRowUnit)
	b.pool.run(p, len(p.terms)*ceilDiv(shape.rows, p.taskRows))
}

// block names rows and columns of a product.
type block struct {
	row, rows       int
	column, columns int
}

func (p *productJob) run(w *worker, task int) {
	rows := p.terms[0].weights.rows
	tasks := ceilDiv(rows, p.taskRows)
	t, first := &p.terms[task/tasks], task%tasks*p.taskRows
	end := min(first+p.taskRows, rows)
	for c := 0; c < t.columns; c += blockColumns {
		for row := first; row < end; row += blockRows {
			at := block{row, min(blockRows, end-row), t.column + c, min(blockColumns, t.columns-c)}
			w.multiplyBlock(w.tile.results[:], t.weights, p.in, at)
			if t.up != nil {
				w.multiplyBlock(w.tile.upResults[:], t.up, p.in, at)
			}
			p.finish(w, at)
		}
	}
}

func (p *productJob) finish(w *worker, at block) {
	for c := range at.columns {
		out := p.out.column(at.column + c)[at.row:][:at.rows]
		result := w.tile.results[c*resultStride:][:at.rows]
		switch p.epilogue {
		case store:
			copy(out, result)
		case accumulate:
			w.blend(out, result, 1, 1)
		case swiGLU:
			w.gate(result, result, result)
			w.multiply(out, result, w.tile.upResults[c*resultStride:][:at.rows], 1)
		}
	}
}
