package importance

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"ninferkit/format/quant"
)

func matrixOf(cols int, values []float32) Matrix {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return Matrix{bytes.NewReader(data), quant.DTypeF32, len(values) / cols, cols}
}

func TestColumns(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	tests := []struct {
		name                string
		row, stream, inside []float32
	}{
		{"equal columns", []float32{3, -3, 3}, []float32{1, 1, 1}, []float32{1, 1, 1}},
		// Mean squares of 4/9 and 9/4 of the usual one.
		{"a small and a large column", []float32{4, 6, -9}, []float32{6561. / 256, 1, 6561. / 256}, []float32{1, 1, 81. / 16}},
		{"no weight passes 100", []float32{0, 1, 50}, []float32{100, 1, 100}, []float32{1, 1, 100}},
		{"zeros", []float32{0, 0, 0}, []float32{1, 1, 1}, []float32{1, 1, 1}},
		{"values that are not finite", []float32{nan, 1, 1, 1, inf}, []float32{1, 1, 1, 1, 100}, []float32{1, 1, 1, 1, 100}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			m := matrixOf(len(tt.row), slices.Repeat(tt.row, 70))
			for readsStream, want := range map[bool][]float32{true: tt.stream, false: tt.inside} {
				if got, err := Columns(m, readsStream); err != nil || !slices.Equal(got, want) {
					t.Errorf("Columns(readsStream=%v) = %v, %v; want %v", readsStream, got, err, want)
				}
			}
		})
	}
}

func TestTheSampleSpansTheRows(t *testing.T) {
	const rows = 50_001
	values := make([]float32, 2*rows)
	for row := range rows {
		values[2*row+2*row/rows] = 1 // the first column in the first half, and then the second
	}
	got, err := matrixOf(2, values).sumSquares()
	if err != nil || got[0]+got[1] != 1024 || math.Abs(got[0]-512) > 64 {
		t.Errorf("the sums are %v, %v; want 1024 rows, half from each end", got, err)
	}
}

func TestAShortSourceIsAnError(t *testing.T) {
	m := matrixOf(2, []float32{1, 2, 3, 4})
	m.Rows++
	if _, err := Columns(m, true); err == nil {
		t.Error("three rows were read from two")
	}
}
