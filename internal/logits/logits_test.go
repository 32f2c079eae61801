package logits

import (
	"math"
	"slices"
	"testing"
)

func TestTiesGoToTheLowerIndex(t *testing.T) {
	row := []float32{1, 7, -2, 7, 3}
	if got := Argmax(row); got != 1 {
		t.Errorf("Argmax = %d, want 1", got)
	}
	for k, want := range [][]int{nil, {1}, {1, 3}, {1, 3, 4}, {1, 3, 4, 0}, {1, 3, 4, 0, 2}, {1, 3, 4, 0, 2}} {
		if got := Largest(nil, row, k); !slices.Equal(got, want) {
			t.Errorf("the largest %d are %v, want %v", k, got, want)
		}
	}
}

func TestLogSumExp(t *testing.T) {
	infinity := float32(math.Inf(1))
	if got, want := LogSumExp([]float32{1000, 1000, -infinity}), 1000+math.Ln2; math.Abs(got-want) > 1e-12 {
		t.Errorf("got %v, want %v", got, want)
	}
	for _, broken := range []float32{infinity, float32(math.NaN())} {
		if got := LogSumExp([]float32{0, broken}); !math.IsNaN(got) {
			t.Errorf("a logit of %v gives %v, want NaN", broken, got)
		}
	}
}
