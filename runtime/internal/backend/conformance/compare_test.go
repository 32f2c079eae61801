package conformance

import (
	"math"
	"slices"
	"testing"
)

func TestMeasure(t *testing.T) {
	const n, tolerance = 40000, 0.01
	changed := func(i int, v float64) []float32 {
		got := slices.Repeat([]float32{1}, n)
		got[i] = float32(v)
		return got
	}
	tests := []struct {
		name   string
		got    []float32
		within bool
		index  int
	}{
		{"equal", changed(0, 1), true, 0},
		{"small error", changed(5, 1.02), true, 5},
		{"every value slightly too far", slices.Repeat([]float32{1.02}, n), false, 0},
		{"one lost value in a long column", changed(77, 0), false, 77},
		{"NaN", changed(9, math.NaN()), false, 9},
		{"infinity", changed(n-1, math.Inf(1)), false, n - 1},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			d := measure(tt.got, slices.Repeat([]float64{1}, n), tolerance)
			if d.within(tolerance) != tt.within || d.index != tt.index {
				t.Errorf("got %+v, want within = %v at index %d", d, tt.within, tt.index)
			}
		})
	}
}
