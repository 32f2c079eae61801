package cpu

import (
	"errors"
	"math"

	"ninferkit/runtime/internal/backend"
)

const (
	// columnPadding is the multiple to which quantized rows are padded.
	columnPadding = 128
	// inputTaskValues is the least work worth handing to another thread.
	inputTaskValues = 8192
)

// NewNorm implements [backend.Memory].
func (b *Backend) NewNorm(spec backend.NormSpec) (backend.Norm, error) {
	if len(spec.Weight) == 0 {
		return nil, errors.New("a norm needs a weight")
	}
	return &spec, nil
}

// normalize sets dst to norm(x), or to x if the norm has no weight.
func (k *kernels) normalize(dst, x []float32, norm *backend.NormSpec) {
	if norm == nil || norm.Weight == nil {
		copy(dst, x)
		return
	}
	meanSquare := float64(k.dot(x, x)) / float64(len(x))
	k.multiply(dst[:len(x)], x, norm.Weight[:len(x)], float32(1/math.Sqrt(meanSquare+float64(norm.Eps))))
}

// inputJob normalizes the input of a product and converts it, once for all
// rows, to each form that the product's runs need. A task is a few columns.
type inputJob struct {
	source  *buffer
	norm    *backend.NormSpec
	columns int
	perTask int
	needs   [formCount]bool

	stride int                  // the width, padded with zeros
	values []float32            // [columns, stride]
	codes  [formCount][]int16   // [columns, stride]
	scales [formCount][]float32 // [columns, stride / group size]
}

// reserveInput makes room for the input of m.
func (b *Backend) reserveInput(m *matrix) error {
	in, columns, stride := &b.input, max(b.limits.Columns, b.limits.Outputs), roundUp(m.cols, columnPadding)
	err := grow(&b.arena, &in.values, columns, stride)
	for _, r := range m.runs {
		if err == nil && r.form != floats {
			groups := stride / r.form.groupSize()
			err = errors.Join(
				grow(&b.arena, &in.codes[r.form], columns, stride),
				grow(&b.arena, &in.scales[r.form], columns, groups),
				b.pool.growScratch(&b.arena, groups))
		}
	}
	return err
}

// prepareInput readies norm(x) for products with the given matrices.
func (b *Backend) prepareInput(x *buffer, norm *backend.NormSpec, matrices ...*matrix) {
	in := &b.input
	in.source, in.norm, in.columns = x, norm, b.columnsOf(x)
	in.stride = roundUp(x.width, columnPadding)
	in.perTask = ceilDiv(inputTaskValues, in.stride)
	in.needs = [formCount]bool{}
	for _, m := range matrices {
		for i := range m.runs {
			in.needs[m.runs[i].form] = true
		}
	}
	b.pool.run(in, ceilDiv(in.columns, in.perTask))
}

func (in *inputJob) run(w *worker, task int) {
	for c := task * in.perTask; c < min((task+1)*in.perTask, in.columns); c++ {
		values := in.values[c*in.stride:][:in.stride]
		w.normalize(values, in.source.column(c), in.norm)
		clear(values[in.source.width:])
		for f := groups64; f < formCount; f++ {
			if in.needs[f] {
				groups := in.stride / f.groupSize()
				w.quantize[f](in.codes[f][c*in.stride:][:in.stride], in.scales[f][c*groups:][:groups], values)
			}
		}
	}
}
