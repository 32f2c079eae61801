package importance

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"ninferkit/format/quant"
	"ninferkit/internal/arch"
)

func matrixOf(cols int, values []float32) Matrix {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return Matrix{bytes.NewReader(data), quant.DTypeF32, len(values) / cols, cols, arch.FeedStream}
}

func TestGuess(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	plain := []float32{1, 1, 1}
	tests := []struct {
		name               string
		row, stream, inner []float32
	}{
		{"ordinary columns", []float32{9, -10, 11}, plain, plain},
		// Mean squares of 4/9 and 9/4 of the usual one, which is 1.8 times beyond the ordinary.
		{"a small and a large column", []float32{4, 6, -9}, []float32{10.4976, 1, 1}, []float32{1, 1, 5.832}},
		{"no weight passes 1000", []float32{0, 1, 50}, []float32{1000, 1, 1}, []float32{1, 1, 1000}},
		{"zeros", []float32{0, 0, 0}, plain, plain},
		{"values that are not finite", []float32{nan, 1, inf}, plain, []float32{1, 1, 1000}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			m := matrixOf(len(tt.row), slices.Repeat(tt.row, 70))
			for feed, want := range map[arch.Feed][]float32{arch.FeedStream: tt.stream, arch.FeedInner: tt.inner} {
				m.Feed = feed
				if got, err := Guess(m); err != nil || !cmp.Equal(got, want, cmpopts.EquateApprox(1e-6, 0)) {
					t.Errorf("with feed %d: got %v, %v; want %v", feed, got, err, want)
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
	if _, err := Guess(m); err == nil {
		t.Error("three rows were read from two")
	}
}
