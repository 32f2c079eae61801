package model

import (
	"fmt"
	"slices"

	"ninferkit/format"
	"ninferkit/format/quant"
	"ninferkit/internal/arch"
	"ninferkit/runtime/internal/backend"
)

// maxDecodedValues limits the norms, biases and tables that one loader copies to
// the heap. Any number of them may be bound to one object, so the file's size does not.
const maxDecodedValues = 1 << 26

// A loader keeps its first error and does nothing after it.
type loader struct {
	file    *format.File
	text    arch.Text
	shapes  map[string][]int64 // as the config gives them
	extents map[string]extent
	decoded int64
	backend backend.Backend
	buffers map[bufferKey]backend.Buffer
	cache   backend.CacheType
	allowA8 map[string]bool // the parameters that may meet 8-bit inputs
	usesA8  bool
	cost    Cost
	err     error
}

type bufferKey struct {
	role  string
	width int
}

func newLoader(file *format.File, config *arch.Model, b backend.Backend) *loader {
	l := &loader{
		file: file, text: config.Text, backend: b,
		shapes: map[string][]int64{}, extents: extents(file.Directory()), buffers: map[bufferKey]backend.Buffer{},
	}
	for _, p := range config.Parameters() {
		l.shapes[p.Name] = p.Shape
	}
	return l
}

func (l *loader) fail(err error) {
	if l.err == nil {
		l.err = err
	}
}

// made calls a constructor, unless loading has failed.
func made[Spec, Object any](l *loader, construct func(Spec) (Object, error), spec Spec) (object Object) {
	if l.err == nil {
		object, l.err = construct(spec)
	}
	return object
}

// buffer returns the one buffer that all layers use for a role.
func (l *loader) buffer(role string, kind backend.BufferKind, width int) backend.Buffer {
	key := bufferKey{role, width}
	if l.buffers[key] == nil && l.err == nil {
		l.buffers[key], l.err = l.backend.NewBuffer(kind, width)
	}
	return l.buffers[key]
}

// matrix stacks the parameters of the given names under a prefix.
func (l *loader) matrix(prefix string, names ...string) backend.Matrix {
	stacked, a8 := l.stack(prefix, names...)
	w := made(l, l.backend.NewMatrix, stacked)
	if a8 == a8Allowed {
		l.permitA8(w)
	}
	return w
}

// gatedMatrix pairs the parameters gate and up under a prefix.
func (l *loader) gatedMatrix(prefix string) backend.GatedMatrix {
	gate, gateA8 := l.stack(prefix, "gate")
	up, upA8 := l.stack(prefix, "up")
	w := made(l, func(up []quant.Matrix) (backend.GatedMatrix, error) { return l.backend.NewGatedMatrix(gate, up) }, up)
	if max(gateA8, upA8) == a8Allowed {
		l.permitA8(w)
	}
	return w
}

// An a8Verdict says whether rows may meet 8-bit inputs. That of several is the largest.
type a8Verdict int

const (
	a8Irrelevant a8Verdict = iota // none is Q4 or Q5
	a8Allowed
	a8Forbidden
)

func (l *loader) stack(prefix string, names ...string) (stacked []quant.Matrix, a8 a8Verdict) {
	for _, name := range names {
		for _, run := range l.rows(prefix + name) {
			stacked = append(stacked, run)
			switch {
			case run.Format != quant.Q4 && run.Format != quant.Q5:
			case l.allowA8[prefix+name]:
				a8 = max(a8, a8Allowed)
			default:
				a8 = a8Forbidden
			}
		}
	}
	return stacked, a8
}

func (l *loader) permitA8(w any) {
	if l.err == nil {
		l.usesA8, l.err = true, l.backend.AllowA8(w)
	}
}

// a8Parameters finds the parameters whose every use allows 8-bit inputs.
func a8Parameters(uses []format.Use) map[string]bool {
	allowed := map[string]bool{}
	for _, use := range uses {
		if soFar, seen := allowed[use.Parameter]; soFar || !seen {
			allowed[use.Parameter] = use.Policy == format.AllowA8 || use.Policy == format.AllowA4
		}
	}
	return allowed
}

func (l *loader) norm(name string) backend.Norm {
	return made(l, l.backend.NewNorm, l.normSpec(name, l.text.NormOffset))
}

func (l *loader) normSpec(name string, offset float32) backend.NormSpec {
	weight := l.values(name)
	for i := range weight {
		weight[i] += offset
	}
	return backend.NormSpec{Weight: weight, Eps: l.text.NormEps}
}

// rows returns a matrix as it is stored, and counts it into the cost.
func (l *loader) rows(name string) []quant.Matrix {
	if l.checkExtent(name); l.err != nil {
		return nil
	}
	shape := l.shapes[name]
	runs, err := l.file.Rows(name, int(shape[0]), int(shape[1]))
	l.fail(err)
	if slices.ContainsFunc(runs, func(run quant.Matrix) bool { return run.Format == quant.Int32 }) {
		l.fail(fmt.Errorf("%s is stored as %s, which is no format for a matrix; convert it with another", name, quant.Int32))
	}
	for _, run := range runs {
		l.cost.weightBytes += float64(len(run.Base) + len(run.High) + len(run.Scales))
		l.cost.layerWeights += float64(run.Rows) * float64(run.Cols)
	}
	return runs
}

// values returns a small parameter, decoded.
func (l *loader) values(name string) []float32 {
	if l.decoded += l.checkExtent(name); l.decoded > maxDecodedValues {
		l.fail(fmt.Errorf("with %s the model's norms, biases and tables have more than %d values, which is beyond any real model; check its config",
			name, maxDecodedValues))
	}
	return made(l, l.file.Values, name)
}

// checkExtent holds a binding to the config before anything is sized by either,
// and returns the number of values that the config gives it.
func (l *loader) checkExtent(name string) int64 {
	want := int64(1)
	for _, size := range l.shapes[name] {
		want *= size
	}
	switch e, bound := l.extents[name]; {
	case !bound: // reading it says so
	case e.values != want:
		l.fail(fmt.Errorf("%s has %d values, but the config gives it the shape %v; convert the model again", name, e.values, l.shapes[name]))
	case e.values > e.stored:
		l.fail(fmt.Errorf("%s makes %d values by repeating %d stored ones; convert the model again", name, e.values, e.stored))
	}
	return want
}
