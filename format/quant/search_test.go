package quant

import (
	"fmt"
	"slices"
	"testing"
)

func TestSearchLowersTheError(t *testing.T) {
	const rows, cols = 4, 4304
	src := gaussianBF16(rows*cols, 0.02)
	values := make([]float32, rows*cols)
	DTypeBF16.Widen(values, src)
	for f, most := range map[Format]float64{Q4: 0.85, Q5: 0.9, Q6: 0.9, Q8: 0.85} {
		t.Run(string(f), func(t *testing.T) {
			plain, _ := newMatrix(t, f, rows, cols)
			searched, _ := newMatrix(t, f, rows, cols)
			before, _ := plain.Encode(src, DTypeBF16)
			after, err := searched.Search(src, DTypeBF16, nil)
			if err != nil || searched.validate() != nil {
				t.Fatal(err, searched.validate())
			}
			var sum float64
			for i, x := range decode(searched) {
				sum += float64(square(x - values[i]))
			}
			if sum > most*before.SquaredError || sum > 1.001*after.SquaredError || sum < 0.999*after.SquaredError {
				t.Errorf("the squared error went from %g to %g, and is reported as %g", before.SquaredError, sum, after.SquaredError)
			}
		})
	}
}

func TestSearchChooses(t *testing.T) {
	onlyTheRest := append([]float32{0}, slices.Repeat([]float32{1}, 3)...)
	tests := []struct {
		name            string
		values, weights []float32
		want            []float32 // of the last values
	}{
		{"the spare negative code", []float32{-8, 7, 1, -3}, nil, []float32{-8, 7, 1, -3}},
		{"the usual scale if it is exact", []float32{-7, 5, 1, 0}, nil, []float32{-7, 5, 1, 0}},
		{"to clip a column that has no weight", []float32{8, 7, 1, -3}, onlyTheRest, []float32{7, 1, -3}},
		{"no scale for zeros", []float32{0, 0, 0, 0}, nil, []float32{0, 0, 0, 0}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			m, _ := newMatrix(t, Q4, 1, len(tt.values))
			if _, err := m.Search(littleEndian(t, tt.values), DTypeF32, tt.weights); err != nil || m.validate() != nil {
				t.Fatal(err, m.validate())
			}
			got := decode(m)[len(tt.values)-len(tt.want):]
			if !slices.EqualFunc(got, tt.want, func(a, b float32) bool { return square(a-b) < 1e-4 }) {
				t.Errorf("got %v, want %v", got, tt.want)
			}
		})
	}
}

func TestSearchRefuses(t *testing.T) {
	for name, f := range map[string]Format{"a format without codes": FP8, "too few weights": Q4} {
		m, _ := newMatrix(t, f, 1, 2)
		if _, err := m.Search(make([]byte, 4), DTypeBF16, []float32{1}); err == nil {
			t.Errorf("%s passed", name)
		}
	}
}

func TestSetCodes(t *testing.T) {
	for _, f := range groupedFormats {
		m, _ := Quantize(f, 2, 70, slices.Repeat([]float32{f.codec().high / 2}, 140))
		m.SetCodes(1, 64/f.GroupSize(), []int8{-8, 7, 0, 1, -1, 2})
		if got, want := decode(m)[134:], []float32{-4, 3.5, 0, 0.5, -0.5, 1}; !slices.Equal(got, want) || m.GroupScale(1, 1) != 0.5 || m.validate() != nil {
			t.Errorf("%s: got %v under the scale %v, want %v", f, got, m.GroupScale(1, 1), want)
		}
	}
}

func BenchmarkSearch(b *testing.B) {
	const rows, cols = 12, 5120
	src := gaussianBF16(rows*cols, 0.02)
	for _, f := range groupedFormats {
		b.Run(fmt.Sprint(f), func(b *testing.B) {
			m, _ := newMatrix(b, f, rows, cols)
			b.SetBytes(int64(len(src)))
			for b.Loop() {
				if _, err := m.Search(src, DTypeBF16, nil); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
