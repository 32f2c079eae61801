package conformance

import (
	"math"
	"slices"

	"ninferkit/format/quant"
	"ninferkit/runtime/internal/backend"
)

func widen(x []float32) []float64 {
	wide := make([]float64, len(x))
	for i, v := range x {
		wide[i] = float64(v)
	}
	return wide
}

func narrow(x []float64) []float32 {
	short := make([]float32, len(x))
	for i, v := range x {
		short[i] = float32(v)
	}
	return short
}

func each[A, B any](list []A, f func(A) B) []B {
	results := make([]B, len(list))
	for i, v := range list {
		results[i] = f(v)
	}
	return results
}

func dot(a, b []float64) float64 {
	sum := 0.0
	for i, v := range a {
		sum += v * b[i]
	}
	return sum
}

// addScaled sets dst += scale * x.
func addScaled(dst, x []float64, scale float64) {
	for i := range dst {
		dst[i] += scale * x[i]
	}
}

func scaled(x []float64, scale float64) []float64 {
	return each(x, func(v float64) float64 { return v * scale })
}

// head returns part i of x, whose parts have the given size.
func head[T any](x []T, i, size int) []T { return x[i*size : (i+1)*size] }

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func silu(x float64) float64 { return x * sigmoid(x) }

func total(x []float64) float64 { return dot(x, slices.Repeat([]float64{1}, len(x))) }

func normalize(x []float64, spec backend.NormSpec) []float64 {
	if spec.Weight == nil {
		return slices.Clone(x)
	}
	if spec.Bias != nil {
		mean := total(x) / float64(len(x))
		x = each(x, func(v float64) float64 { return v - mean })
	}
	y := scaled(x, 1/math.Sqrt(dot(x, x)/float64(len(x))+float64(spec.Eps)))
	for i, w := range spec.Weight {
		y[i] *= float64(w)
	}
	for i, bias := range spec.Bias {
		y[i] += float64(bias)
	}
	return y
}

func normColumns(columns [][]float64, spec backend.NormSpec) [][]float64 {
	return each(columns, func(x []float64) []float64 { return normalize(x, spec) })
}

// decodedRow returns a row of stacked runs.
func decodedRow(runs []quant.Matrix, row int) []float64 {
	for row >= runs[0].Rows {
		row, runs = row-runs[0].Rows, runs[1:]
	}
	values := make([]float32, runs[0].Cols)
	runs[0].DecodeRow(values, row)
	return widen(values)
}

// product returns the stacked runs times each column.
func product(runs []quant.Matrix, columns [][]float64) [][]float64 {
	rows := 0
	for _, r := range runs {
		rows += r.Rows
	}
	results := each(columns, func([]float64) []float64 { return make([]float64, rows) })
	parallel(rows, func(row int) {
		weights := decodedRow(runs, row)
		for c, x := range columns {
			results[c][row] = dot(weights, x)
		}
	})
	return results
}

func swiGLU(gate, up []quant.Matrix, columns [][]float64) [][]float64 {
	return gated(product(gate, columns), product(up, columns))
}

// gated multiplies results by the silu of their gates.
func gated(gateColumns, results [][]float64) [][]float64 {
	for c, gates := range gateColumns {
		for i, g := range gates {
			results[c][i] *= silu(g)
		}
	}
	return results
}

// rope returns x turned to a position.
func rope(x []float64, spec backend.Rope, position [3]int32) []float64 {
	y, n := slices.Clone(x), len(spec.Frequencies)
	for r, frequency := range spec.Frequencies {
		sin, cos := math.Sincos(float64(position[spec.Axes[r]]) * frequency)
		y[r], y[r+n] = x[r]*cos-x[r+n]*sin, x[r+n]*cos+x[r]*sin
	}
	return y
}

// attentionReference is one sequence's attention.
type attentionReference struct {
	backend.AttentionSpec
	inputs       [][]float32
	positions    [][3]int32
	keys, values [][]float64 // [token][KV heads * head size]
}

func (a *attentionReference) append(input []float32, position [3]int32) {
	var keys, values []float64
	keyCodec, valueCodec := codecsOf(a.AttentionSpec)
	for m := range a.KVHeads {
		key := widen(head(input, a.Heads+m, a.HeadDim))
		keys = append(keys, keyCodec.readBack(rope(normalize(key, a.KeyNorm), a.Rope, position))...)
		values = append(values, valueCodec.readBack(widen(a.value(input, m)))...)
	}
	a.inputs, a.positions = append(a.inputs, input), append(a.positions, position)
	a.keys, a.values = append(a.keys, keys), append(a.values, values)
}

// value returns the value of KV head m in a column of the input.
func (a *attentionReference) value(input []float32, m int) []float32 {
	return head(input[len(input)-a.KVHeads*a.HeadDim:], m, a.HeadDim)
}

func (a *attentionReference) output(token, spanEnd int) []float64 {
	from, to := 0, token+1
	if a.Bidirectional {
		to = spanEnd
	}
	if a.Window > 0 {
		from, to = max(0, token-a.Window+1), min(to, token+a.Window)
	}
	input, out := widen(a.inputs[token]), make([]float64, a.OutputWidth())
	for j := range a.Heads {
		m := j / (a.Heads / a.KVHeads)
		query := rope(normalize(head(input, j, a.HeadDim), a.QueryNorm), a.Rope, a.positions[token])
		scores := each(a.keys[from:to], func(keys []float64) float64 {
			return dot(query, head(keys, m, a.HeadDim)) / math.Sqrt(float64(a.HeadDim))
		})
		peak, sum := slices.Max(scores), 0.0
		for _, score := range scores {
			sum += math.Exp(score - peak)
		}
		for s, score := range scores {
			addScaled(head(out, j, a.HeadDim), head(a.values[from+s], m, a.HeadDim), math.Exp(score-peak)/sum)
		}
	}
	if a.Gated {
		for i, gate := range input[(a.Heads+a.KVHeads)*a.HeadDim:][:len(out)] {
			out[i] *= sigmoid(gate)
		}
	}
	return out
}

// deltaNetReference is one sequence's Gated DeltaNet.
type deltaNetReference struct {
	backend.DeltaNetSpec
	inputs  [][]float32
	state   []float64 // [value heads, value size, key size]
	outputs [][]float64
}

func (d *deltaNetReference) append(input []float32) {
	if d.state == nil {
		d.state = make([]float64, d.OutputWidth()*d.KeyDim)
	}
	d.inputs = append(d.inputs, input)
	convolved, rest := d.convolve(), widen(input[d.Channels():])
	values, gates := convolved[2*d.KeyHeads*d.KeyDim:], rest[d.OutputWidth():]
	l2 := func(x []float64) []float64 { return scaled(x, 1/math.Sqrt(dot(x, x)+1e-6)) }

	out := make([]float64, d.OutputWidth())
	parallel(d.ValueHeads, func(n int) {
		m := n / (d.ValueHeads / d.KeyHeads)
		query, key := l2(head(convolved, m, d.KeyDim)), l2(head(convolved, d.KeyHeads+m, d.KeyDim))
		decay := math.Exp(-math.Exp(float64(d.ALog[n])) * math.Log1p(math.Exp(gates[n]+float64(d.DtBias[n]))))
		beta, read := sigmoid(gates[d.ValueHeads+n]), make([]float64, d.ValueDim)
		for i, value := range head(values, n, d.ValueDim) {
			row := head(d.state, n*d.ValueDim+i, d.KeyDim)
			for k := range row {
				row[k] *= decay
			}
			addScaled(row, key, beta*(value-dot(row, key)))
			read[i] = dot(row, query) / math.Sqrt(float64(d.KeyDim))
		}
		for i, v := range normalize(read, d.Norm) {
			out[n*d.ValueDim+i] = v * silu(rest[n*d.ValueDim+i])
		}
	})
	d.outputs = append(d.outputs, out)
}

// convolve returns the newest token's channels after the convolution and silu.
func (d *deltaNetReference) convolve() []float64 {
	sums := make([]float64, d.Channels())
	for tap := range d.Taps {
		if token := len(d.inputs) - d.Taps + tap; token >= 0 {
			for i, weight := range head(d.Convolution, tap, len(sums)) {
				sums[i] += float64(weight) * float64(d.inputs[token][i])
			}
		}
	}
	return each(sums, silu)
}

func (d *deltaNetReference) output(token, _ int) []float64 { return d.outputs[token] }
