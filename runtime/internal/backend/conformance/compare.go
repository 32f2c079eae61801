package conformance

import (
	"fmt"
	"math"
)

// The largest relative error of one rounding.
const (
	unitFP32 = 0x1p-24
	unitBF16 = 0x1p-8
)

// roundings counts the independent roundings that a result may have been
// through. One whose effect is amplified by a counts a*a times.
type roundings struct{ fp32, bf16 int }

// tolerance returns the relative L2 error that a column may have. Independent
// errors add in squares, and a rounding's RMS error is about 0.42 of its unit,
// so this is three and a half times the expected error.
func (h *harness) tolerance(n roundings) float64 {
	if h.Precision == FP32 {
		n.bf16 = 0
	}
	return 1.5 * math.Sqrt(float64(n.fp32)*unitFP32*unitFP32+float64(n.bf16)*unitBF16*unitBF16)
}

// outlierFactor widens the tolerance for single values. They have a bound of
// their own because one wrong value hardly moves the norm of a long column.
const outlierFactor = 6

// deviation describes how far a column is from its reference.
type deviation struct {
	relative float64 // L2 error over L2 norm
	outliers int     // values beyond their own bound, NaNs included
	index    int     // of the first outlier, or else of the largest error
}

func measure(got []float32, want []float64, tolerance float64) deviation {
	var d deviation
	var errorSquares, largest float64
	squares := dot(want, want)
	rms := math.Sqrt(squares / float64(len(want)))
	for i, w := range want {
		e := math.Abs(float64(got[i]) - w)
		errorSquares += e * e
		outlier := !(e <= outlierFactor*tolerance*(rms+math.Abs(w)))
		if d.outliers == 0 && (outlier || e > largest) {
			d.index, largest = i, e
		}
		if outlier {
			d.outliers++
		}
	}
	if errorSquares != 0 {
		d.relative = math.Sqrt(errorSquares / squares)
	}
	return d
}

func (d deviation) within(tolerance float64) bool { return d.outliers == 0 && d.relative <= tolerance }

// compare reports, in one message, the columns that are not within tolerance.
// A column without a reference must only be finite. It returns whether all passed.
func (h *harness) compare(what string, got [][]float32, want [][]float64, tolerance float64) bool {
	h.Helper()
	var bad []int
	var first string
	for c := range got {
		reference := want[c]
		if reference == nil {
			reference = widen(got[c]) // NaN and infinity differ even from themselves
		}
		d := measure(got[c], reference, tolerance)
		if d.within(tolerance) {
			continue
		}
		if bad = append(bad, c); len(bad) == 1 {
			first = fmt.Sprintf("column %d has relative error %.3g (limit %.3g) and %d of %d values far off; [%d] = %.7g, want %.7g",
				c, d.relative, tolerance, d.outliers, len(reference), d.index, got[c][d.index], reference[d.index])
		}
	}
	if bad != nil {
		h.Errorf("%s: %d of %d columns are wrong, starting with %v: %s", what, len(bad), len(got), bad[:min(len(bad), 8)], first)
	}
	return bad == nil
}

// sameBits reports the first value that differs between two sets of columns.
func (h *harness) sameBits(what string, got, want [][]float32) {
	h.Helper()
	for c := range got {
		for i, v := range got[c] {
			if math.Float32bits(v) != math.Float32bits(want[c][i]) {
				h.Errorf("%s: the bits differ, first in column %d: [%d] = %.9g, was %.9g", what, c, i, v, want[c][i])
				return
			}
		}
	}
}
