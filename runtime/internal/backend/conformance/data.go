package conformance

import (
	"slices"

	"ninferkit/runtime/internal/backend"
)

// normal returns n values from a normal distribution.
func (h *harness) normal(n int, mean, deviation float64) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(mean + deviation*h.rng.NormFloat64())
	}
	return values
}

func (h *harness) normSpec(width int, mean float64) backend.NormSpec {
	return backend.NormSpec{Weight: h.normal(width, mean, mean/4), Eps: 1e-6}
}

// normKind says what comes before a product.
type normKind int

const (
	withRMSNorm normKind = iota
	withLayerNorm
	withoutNorm
	fromOperand // no norm, and the input is an Operand
)

func (k normKind) String() string {
	return [...]string{"RMS_norm", "layer_norm", "no_norm", "operand"}[k]
}

// normed is an input with its norm.
type normed struct {
	buffer
	spec   backend.NormSpec
	norm   backend.Norm // nil for none
	inputs [][]float32  // distinctColumns of them
}

func (h *harness) normed(kind normKind, width int) normed {
	h.Helper()
	if kind == withoutNorm || kind == fromOperand {
		in := h.buffer(map[normKind]backend.BufferKind{withoutNorm: backend.PerColumn, fromOperand: backend.Operand}[kind], width)
		return normed{buffer: in, inputs: h.columns(distinctColumns, width)}
	}
	x := normed{buffer: h.buffer(backend.PerColumn, width), spec: h.normSpec(width, 1), inputs: h.activations(width)}
	if kind == withLayerNorm {
		x.spec.Bias, x.inputs[3], x.inputs[9] = h.normal(width, 0, 0.5), h.normal(width, 2, 1), h.normal(width, -3, 1)
	}
	x.norm = h.made(h.backend.NewNorm(x.spec))
	return x
}

// normalized returns norm(x) for each input.
func (x normed) normalized() [][]float64 { return normColumns(each(x.inputs, widen), x.spec) }

// columns returns n columns of standard normal values.
func (h *harness) columns(n, width int) [][]float32 {
	return each(make([]int, n), func(int) []float32 { return h.normal(width, 0, 1) })
}

// distinctColumns is the number of different inputs that a product is given.
// Steps cycle through them, so the reference is cheap and yet covers every
// value; it is prime, so that no tiling of columns shares its period.
const distinctColumns = 19

// activations returns distinctColumns columns, some of them awkward.
func (h *harness) activations(width int) [][]float32 {
	columns := make([][]float32, distinctColumns)
	for c := range columns {
		// The smallest columns feel a norm's eps, and the largest overflow FP16.
		columns[c] = h.normal(width, 0, []float64{1, 1e-3, 30, 1, 1e5}[c%5])
		if c%4 == 3 {
			for range 3 {
				columns[c][h.rng.IntN(width)] *= 40
			}
		}
	}
	clear(columns[6][:min(64, width/2)])
	clear(columns[12])
	return columns
}

// cycle returns n elements of list, starting at first and wrapping around.
func cycle[T any](list []T, first, n int) []T {
	return slices.Repeat(list, (first+n)/len(list)+1)[first : first+n]
}
