package cpu

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"ninferkit/format/quant"
	"ninferkit/internal/minifloat"
	"ninferkit/runtime/internal/backend"
)

// eachTwin runs a test on each of the processor's sets of kernels, which it is to
// compare with the portable ones.
func eachTwin(t *testing.T, test func(*testing.T, *kernels)) {
	if fastestKernels() == &portableKernels {
		t.Skip("this build or processor has only the portable kernels")
	}
	for _, k := range kernelSets()[1:] {
		t.Run(k.name, func(t *testing.T) { test(t, k) })
	}
}

func TestKernelsMatchTheirTwins(t *testing.T) {
	for name, test := range map[string]func(*testing.T, *kernels){
		"quantize": matchQuantize, "mixtures": matchMixtures, "vectors": matchVectors, "small floats": matchSmallFloats,
	} {
		t.Run(name, func(t *testing.T) { eachTwin(t, test) })
	}
}

func matchSmallFloats(t *testing.T, k *kernels) {
	const rows, cols, from = 2 * quant.TileRows, 320, columnPadding
	b := open(t, testLimits, Options{Threads: 1})
	for _, format := range []quant.Format{quant.FP8, quant.NVFP4} {
		data := make([]byte, must(format.Size([]int64{rows, cols})))
		for i := range data {
			data[i] = byte(i*i/7) & 0xFE // never NaN
		}
		m := must(quant.View(format, rows, cols, data))
		for i := range m.Scales {
			m.Scales[i] &= 0x3F
		}
		m.Divisor = 3
		r := must(b.newRun(m.Slice(77, rows), 0))
		got, want := make([]float32, cols-from), make([]float32, cols)
		for row := range r.Rows {
			k.widenRow(got, &r, row, from)
			if r.DecodeRow(want, row); !slices.Equal(got, want[from:]) {
				t.Fatalf("%s, row %d: got %v, want %v", format, row, got[:8], want[from:][:8])
			}
		}
	}
}

func matchQuantize(t *testing.T, k *kernels) {
	x := randomValues(512)
	clear(x[64:128])
	for i := range 64 {
		x[128+i], x[192+i] = x[128+i]*1e-35, x[192+i]*1e30
	}
	for _, f := range []form{groups64, groups32} {
		codes, scales := make([]int16, len(x)), make([]float32, len(x)/f.groupSize())
		wantCodes, wantScales := slices.Clone(codes), slices.Clone(scales)
		k.quantize[f](codes, scales, x)
		f.quantize(wantCodes, wantScales, x)
		if !slices.Equal(codes, wantCodes) || !slices.Equal(scales, wantScales) {
			t.Errorf("groups of %d: got %v times %v, want %v times %v", f.groupSize(), codes[:8], scales, wantCodes[:8], wantScales)
		}
	}
}

func matchMixtures(t *testing.T, k *kernels) {
	const depth, width = 37, 96
	rows := randomValues(depth * width)
	words := make([]uint16, len(rows))
	for i, v := range rows {
		words[i] = minifloat.ToBF16(v)
	}
	codes := make([]byte, depth*square)
	for i := range codes {
		codes[i] = byte(i%127 | i&0x80) // all but those that are NaN in E4M3
	}
	for count := 1; count <= 13; count++ {
		mixed := func(k *kernels) []float32 {
			m := &mixture{randomValues(count * 100), randomValues(count * 40), 100, 40, count, depth, width}
			k.mixFloats(m, rows, rows)
			k.mixBF16(m, words, words)
			return m.sums
		}
		wantClose(t, fmt.Sprint("count ", count), mixed(k), mixed(&portableKernels), 2e-5)
		for kind := range byteKindCount {
			mixed := func(k *kernels) []float32 {
				m := &mixture{randomValues(count * 100), randomValues(count * 40), 100, 40, count, depth, square}
				k.mixCodes[kind](m, codes, codes)
				return m.sums
			}
			wantClose(t, fmt.Sprint("count ", count, " of bytes of kind ", kind), mixed(k), mixed(&portableKernels), 1e-3) // terms reach 500
		}
	}
}

// wantClose allows an error of tolerance, times the value where that exceeds 1.
func wantClose(t *testing.T, what string, got, want []float32, tolerance float64) {
	t.Helper()
	for i := range want {
		g, w := float64(got[i]), float64(want[i])
		if math.IsNaN(g) != math.IsNaN(w) || math.Abs(g-w) > tolerance*max(1, math.Abs(w)) {
			t.Errorf("%s: [%d] = %v, want %v", what, i, g, w)
			return
		}
	}
}

func matchVectors(t *testing.T, k *kernels) {
	tests := map[string]func(k *kernels, dst, a, b []float32) float32{
		"dot":          func(k *kernels, _, a, b []float32) float32 { return k.dot(a, b) },
		"largest":      func(k *kernels, _, a, _ []float32) float32 { return k.largest(a) },
		"multiply":     func(k *kernels, dst, a, b []float32) float32 { k.multiply(dst, a, b, 0.3); return 0 },
		"multiplyAdd":  func(k *kernels, dst, a, b []float32) float32 { k.multiplyAdd(dst, a, b); return 0 },
		"blend":        func(k *kernels, dst, a, _ []float32) float32 { k.blend(dst, a, 0.3, -2); return 0 },
		"gate":         func(k *kernels, dst, a, b []float32) float32 { k.gate(dst, a, b); return 0 },
		"exponentiate": func(k *kernels, dst, _, _ []float32) float32 { return k.exponentiate(dst, 4) },
	}
	for name, test := range tests {
		for _, n := range []int{1, 7, 8, 9, 67} {
			// The values after dst show a kernel that writes too far.
			results := func(k *kernels) []float32 {
				v := randomValues(3 * n)
				return append(v, test(k, v[:n], v[n:2*n], v[2*n:]))
			}
			wantClose(t, fmt.Sprint(name, " of ", n), results(k), results(&portableKernels), 2e-6)
		}
	}
	data := make([]uint64, 64)
	for i := range data {
		data[i] = 1 << i
	}
	if got, twin := k.readAll(data), readAll(data); got != math.MaxUint64 || twin != got {
		t.Errorf("readAll gave %x and its twin %x, want all ones", got, twin)
	}
}

func TestExponentialsAtTheirExtremes(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	for _, k := range kernelSets() {
		x := []float32{0, -1, -65, -1e30, -inf, nan, 0, 0}
		k.exponentiate(x, 0)
		wantClose(t, k.name+" exponentiate", x, []float32{1, 1 / math.E, 0, 0, 0, nan, 1, 1}, 1e-7)

		x = slices.Repeat([]float32{2}, 8)
		k.gate(x, x, []float32{0, 100, -100, 1e30, -1e30, inf, -inf, nan})
		wantClose(t, k.name+" gate", x, []float32{1, 2, 0, 2, 0, 2, 0, nan}, 1e-7)
	}
}

// productOf returns weights * x, from a step in which every column is x.
func productOf(t *testing.T, k *kernels, weights []quant.Matrix, x []float32, columns int, a8 bool) []float32 {
	b := must(newBackend(testLimits, Options{Threads: 1}, k))
	defer b.Close()
	matrix, in, out := must(b.NewMatrix(weights)), filled(b, len(x)), must(b.NewBuffer(backend.PerColumn, weights[0].Rows))
	if err := errors.Join(b.AllowA8(matrix), b.Write(in, slices.Repeat(x, columns))); err != nil {
		t.Fatal(err)
	}
	step := stepOf(0, columns)
	step.A8 = a8
	must(b.Run(step, &backend.Program{Issue: func(*backend.Step) { b.AddProjection(out, matrix, in) }}))
	return slices.Clone(out.(*buffer).column(columns - 1))
}

func forEachIntegerPath(t *testing.T, test func(t *testing.T, k *kernels, format quant.Format, columns int)) {
	for _, k := range kernelSets() {
		for _, format := range []quant.Format{quant.Q4, quant.Q5, quant.Q6, quant.Q8} {
			for _, columns := range []int{1, streamColumns + 1} {
				t.Run(fmt.Sprintf("%s/%s/T=%d", k.name, format, columns), func(t *testing.T) { test(t, k, format, columns) })
			}
		}
	}
}

// The conformance suite would accept BF16 activations, which err a hundred times more.
func TestActivationsKeepSixteenBits(t *testing.T) {
	const rows, cols = 24, 1152
	// An activation errs by up to half of peak/32767, and here peaks are below 4.
	tolerance := 4 * math.Sqrt(cols) * 4 / largestCode / math.Sqrt(12)
	forEachIntegerPath(t, func(t *testing.T, k *kernels, format quant.Format, columns int) {
		weights, x, row := randomMatrix(format, rows, cols), randomValues(cols), make([]float32, cols)
		for r, got := range productOf(t, k, weights, x, columns, false) {
			weights[0].DecodeRow(row, r)
			if want := dot(row, x); !(math.Abs(float64(got-want)) <= tolerance) {
				t.Errorf("row %d = %v, want %v", r, got, want)
			}
		}
	})
}

func TestExtremeCodesDoNotOverflow(t *testing.T) {
	const cols = 128
	lowest := map[quant.Format]struct {
		base, high byte
		code       float32
	}{quant.Q4: {0x88, 0, -8}, quant.Q5: {0, 0xFF, -16}, quant.Q6: {0, 0xAA, -32}, quant.Q8: {0x81, 0, -127}}
	forEachIntegerPath(t, func(t *testing.T, k *kernels, format quant.Format, columns int) {
		weights, want := randomMatrix(format, 1, cols), lowest[format]
		copy(weights[0].Base, slices.Repeat([]byte{want.base}, cols))
		copy(weights[0].High, slices.Repeat([]byte{want.high}, cols))
		copy(weights[0].Scales, slices.Repeat([]byte{0x00, 0x3C}, cols)) // 1 in FP16
		for _, a8 := range []bool{false, true} {
			for _, x := range []float32{-1, 1} {
				got := productOf(t, k, weights, slices.Repeat([]float32{x}, cols), columns, a8)
				wantClose(t, fmt.Sprint("times ", x, ", A8 = ", a8), got, []float32{x * want.code * cols}, 1e-6)
			}
		}
	})
}

func TestNaNSurvivesQuantization(t *testing.T) {
	forEachIntegerPath(t, func(t *testing.T, k *kernels, format quant.Format, columns int) {
		x := randomValues(256)
		x[77] = float32(math.NaN())
		for _, a8 := range []bool{false, true} {
			wantClose(t, fmt.Sprint("A8 = ", a8), productOf(t, k, randomMatrix(format, 1, len(x)), x, columns, a8), x[77:78], 0)
		}
	})
}

// Odd counts of rows and columns leave a remainder to each kernel, and 1152 columns one to the scales.
func TestVectorWidthChangesNoBitOfAProduct(t *testing.T) {
	sets := kernelSets()
	if len(sets) < 3 {
		t.Skip("this build or processor has no AVX-512")
	}
	for _, format := range []quant.Format{quant.Q4, quant.Q5, quant.Q6, quant.Q8, quant.BF16} {
		for _, cols := range []int{100, 1152} {
			weights, x := randomMatrix(format, 71, cols), randomValues(cols)
			for _, columns := range []int{1, 2, 3, 4, 5, 6, 7, 12} {
				narrow, wide := productOf(t, sets[1], weights, x, columns, false), productOf(t, sets[2], weights, x, columns, false)
				if !slices.Equal(narrow, wide) {
					t.Errorf("%s, %d wide, T=%d: AVX-512 gives %v, AVX2 %v", format, cols, columns, wide[:4], narrow[:4])
				}
			}
		}
	}
}
