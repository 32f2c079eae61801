package cpu

import (
	"errors"
	"math"

	"ninferkit/runtime/internal/backend"
)

type vector struct{ values []float32 }

// NewVector implements [backend.Memory].
func (b *Backend) NewVector(values []float32) (backend.Vector, error) {
	if len(values) == 0 {
		return nil, errors.New("a vector needs values")
	}
	return &vector{values}, b.pool.growScratch(&b.arena, len(values))
}

// pointwiseJob is the state of a stage that is cheap for each column. A task is a
// column.
type pointwiseJob struct {
	out, x *buffer

	offset int
	norm   *backend.NormSpec

	bias       *vector // may be nil
	activation backend.Activation

	coefficients *buffer
	convolution  backend.Convolution
	columns      []column
}

// The pointwise stages, each a [job].
type (
	normalizeJob pointwiseJob
	activateJob  pointwiseJob
	convolveJob  pointwiseJob
)

// Normalize implements [backend.Stages].
func (b *Backend) Normalize(out backend.Buffer, offset int, x backend.Buffer, norm backend.Norm) {
	b.pointwise = pointwiseJob{out: out.(*buffer), x: x.(*buffer), offset: offset, norm: normOf(norm)}
	b.pool.run((*normalizeJob)(&b.pointwise), b.columnsOf(b.pointwise.x))
}

func (j *normalizeJob) run(w *worker, c int) {
	w.normalize(j.out.column(c)[j.offset:], j.x.column(c), j.norm)
}

// Activate implements [backend.Stages].
func (b *Backend) Activate(out, x backend.Buffer, bias backend.Vector, f backend.Activation) {
	b.pointwise = pointwiseJob{out: out.(*buffer), x: x.(*buffer), activation: f}
	b.pointwise.bias, _ = bias.(*vector)
	b.pool.run((*activateJob)(&b.pointwise), b.columnsOf(b.pointwise.x))
}

func (j *activateJob) run(w *worker, c int) {
	out := j.out.column(c)[:j.x.width]
	copy(out, j.x.column(c))
	if j.bias != nil {
		w.blend(out, j.bias.values[:len(out)], 1, 1)
	}
	switch j.activation {
	case backend.Identity:
	case backend.GELUTanh:
		geluTanh(w, out)
	case backend.GELUErf:
		for i, v := range out {
			out[i] = v / 2 * float32(math.Erfc(-float64(v)/math.Sqrt2))
		}
	}
}

// geluTanh relies on (1 + tanh(y)) / 2 = sigmoid(2y).
func geluTanh(w *worker, x []float32) {
	const slope = 2 * math.Sqrt2 / math.SqrtPi
	for len(x) > 0 {
		by := w.tile.results[:min(len(x), blockColumns*blockRows)]
		part := x[:len(by)]
		w.multiply(by, part, part, slope*0.044715)
		w.multiply(by, by, part, 1)
		w.blend(by, part, 1, slope)
		w.gate(part, part, by)
		x = x[len(by):]
	}
}

// Convolve implements [backend.Stages].
func (b *Backend) Convolve(out, x, coefficients backend.Buffer, c backend.Convolution) {
	b.pointwise = pointwiseJob{out: out.(*buffer), x: x.(*buffer), coefficients: coefficients.(*buffer), convolution: c, columns: b.columns}
	b.pool.run((*convolveJob)(&b.pointwise), len(b.columns))
}

func (j *convolveJob) run(w *worker, c int) {
	spec, width := &j.convolution, j.x.width
	out, kernel := j.out.column(c)[:width], w.scratch[:width]
	if !spec.Add {
		clear(out)
	}
	for tap := range min(spec.Taps, j.columns[c].offset+1) {
		dynamic := j.coefficients.column(c)[spec.Offset+tap*ceilDiv(width, spec.GroupSize):]
		for i, base := range spec.Base.(*vector).values[tap*width:][:width] {
			kernel[i] = base + dynamic[i/spec.GroupSize]
		}
		w.multiplyAdd(out, kernel, j.x.column(c-tap))
	}
}
