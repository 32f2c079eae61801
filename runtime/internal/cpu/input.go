package cpu

import (
	"errors"
	"fmt"
	"math"

	"ninferkit/runtime/internal/backend"
)

const (
	// columnPadding is the multiple to which quantized rows are padded.
	columnPadding = 128
	// groupBytes is what a group of integers takes in the base plane.
	groupBytes = 32
	// inputTaskValues is the least work worth handing to another thread.
	inputTaskValues = 8192
)

// NewNorm implements [backend.Memory].
func (b *Backend) NewNorm(spec backend.NormSpec) (backend.Norm, error) {
	if len(spec.Weight) == 0 {
		return nil, errors.New("a norm needs a weight")
	}
	if spec.Bias != nil && len(spec.Bias) != len(spec.Weight) {
		return nil, fmt.Errorf("a norm of %d weights cannot have %d biases", len(spec.Weight), len(spec.Bias))
	}
	return &spec, nil
}

// normOf returns what NewNorm made, or nil for no norm.
func normOf(norm backend.Norm) *backend.NormSpec {
	if norm == nil {
		return nil
	}
	return norm.(*backend.NormSpec)
}

// normalize sets dst to norm(x), or to x if the norm has no weight.
func (k *kernels) normalize(dst, x []float32, norm *backend.NormSpec) {
	if norm == nil || norm.Weight == nil {
		copy(dst, x)
		return
	}
	dst = dst[:len(x)]
	if norm.Bias != nil {
		center(dst, x)
		x = dst
	}
	meanSquare := float64(k.dot(x, x)) / float64(len(x))
	k.multiply(dst, x, norm.Weight[:len(x)], float32(1/math.Sqrt(meanSquare+float64(norm.Eps))))
	if norm.Bias != nil {
		k.blend(dst, norm.Bias[:len(x)], 1, 1)
	}
}

// center sets dst to x less its mean.
func center(dst, x []float32) {
	sum := 0.0
	for _, v := range x {
		sum += float64(v)
	}
	mean := float32(sum / float64(len(x)))
	for i, v := range x {
		dst[i] = v - mean
	}
}

// operand names the input of a product: norm(x) for some columns of a buffer.
type operand struct {
	source  *buffer
	norm    *backend.NormSpec
	columns int
	picks   []int32 // if not nil, the source's column for each of the operand's
}

// inputJob normalizes the input of a product and converts it, once for all
// rows, to each form that the product's runs need. A task is a few columns.
type inputJob struct {
	operand
	perTask int
	needs   [formCount]bool

	stride int                  // the width, padded with zeros
	values []float32            // [columns, stride]
	codes  [formCount][]int16   // [columns, stride]
	scales [formCount][]float32 // [columns, stride / group size]
	tiles  []a8Group            // [columns / a8Columns, stride / 64, a8Columns]
}

// reserveInput makes room for so many columns of the input of some runs.
func (b *Backend) reserveInput(runs []run, columns int) error {
	in, stride := &b.input, roundUp(runs[0].Cols, columnPadding)
	err := grow(&b.arena, &in.values, columns, stride)
	for _, r := range runs {
		if err == nil && r.form == tiledA8 {
			err = grow(&b.arena, &in.tiles, roundUp(columns, a8Columns), stride/tiledA8.groupSize())
		} else if err == nil && r.form != floats {
			groups := stride / r.form.groupSize()
			err = errors.Join(
				grow(&b.arena, &in.codes[r.form], columns, stride),
				grow(&b.arena, &in.scales[r.form], columns, groups),
				b.pool.growScratch(&b.arena, 2*streamColumns*groups))
		}
	}
	return err
}

// prepareInput readies an operand for the given products.
func (b *Backend) prepareInput(x operand, terms []term) {
	in := &b.input
	in.operand, in.stride = x, roundUp(x.source.width, columnPadding)
	in.perTask = ceilDiv(inputTaskValues, in.stride)
	in.needs = [formCount]bool{}
	for _, t := range terms {
		for _, m := range [...]*matrix{t.weights, t.up} {
			for i := 0; m != nil && i < len(m.runs); i++ {
				in.needs[m.runs[i].form] = true
			}
		}
	}
	b.pool.run(in, ceilDiv(in.columns, in.perTask))
}

func (in *inputJob) run(w *worker, task int) {
	for c := task * in.perTask; c < min((task+1)*in.perTask, in.columns); c++ {
		values, from := in.values[c*in.stride:][:in.stride], c
		if in.picks != nil {
			from = int(in.picks[c])
		}
		w.normalize(values, in.source.column(from), in.norm)
		clear(values[in.source.width:])
		if in.needs[tiledA8] {
			w.a8.quantize(in.a8Bytes(c, 0), values)
		}
		for f := groups64; f < tiledA8; f++ {
			if in.needs[f] {
				groups := in.stride / f.groupSize()
				w.quantize[f](in.codes[f][c*in.stride:][:in.stride], in.scales[f][c*groups:][:groups], values)
			}
		}
	}
}
