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
	b.prepareInput(x.(*buffer), norm.(*backend.NormSpec), w.(*matrix))
	b.project(productJob{out: out.(*buffer), weights: w.(*matrix), epilogue: store})
}

// NormSwiGLU implements [backend.Stages].
func (b *Backend) NormSwiGLU(out, x backend.Buffer, norm backend.Norm, w backend.GatedMatrix) {
	m := w.(*gatedMatrix)
	b.prepareInput(x.(*buffer), norm.(*backend.NormSpec), m.gate, m.up)
	b.project(productJob{out: out.(*buffer), weights: m.gate, up: m.up, epilogue: swiGLU})
}

// AddProjection implements [backend.Stages].
func (b *Backend) AddProjection(x backend.Buffer, w backend.Matrix, in backend.Buffer) {
	b.prepareInput(in.(*buffer), nil, w.(*matrix))
	b.project(productJob{out: x.(*buffer), weights: w.(*matrix), epilogue: accumulate})
}

// productJob multiplies the prepared input. A task is a range of rows.
type productJob struct {
	out         *buffer
	weights, up *matrix
	epilogue    epilogue
	in          *inputJob
	taskRows    int
}

func (b *Backend) project(p productJob) {
	p.in = &b.input
	if p.in.columns == 0 {
		return
	}
	if p.weights.cols != p.in.source.width {
		// The assembly kernels would read past the input.
		b.fail("a matrix of %d columns cannot multiply a buffer of width %d", p.weights.cols, p.in.source.width)
		return
	}
	share := ceilDiv(p.weights.rows, tasksPerThread*b.pool.size())
	if p.in.columns > panelRows {
		share = min(share, blockRows) // arithmetic is the limit, so balance comes first
	}
	p.taskRows = roundUp(max(share, ceilDiv(minTaskWork, p.weights.cols*p.in.columns)), taskRowUnit)
	b.product = p
	b.pool.run(&b.product, ceilDiv(p.weights.rows, p.taskRows))
}

// block names rows and columns of a product.
type block struct {
	row, rows       int
	column, columns int
}

func (p *productJob) run(w *worker, task int) {
	end := min((task+1)*p.taskRows, p.weights.rows)
	for c := 0; c < p.in.columns; c += blockColumns {
		for row := task * p.taskRows; row < end; row += blockRows {
			at := block{row, min(blockRows, end-row), c, min(blockColumns, p.in.columns-c)}
			w.multiplyBlock(w.tile.results[:], p.weights, p.in, at)
			if p.up != nil {
				w.multiplyBlock(w.tile.upResults[:], p.up, p.in, at)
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
