// Package importance guesses from a trained matrix alone which of its columns
// meet large activations, for the method grouped_search.
//
// A few channels of a transformer's residual stream carry values that are ten to
// fifty times the rest, and most of the harm of rounding passes through them.
// Training gives their columns unusual sizes: mostly small, which makes up for
// the channel, and sometimes large. Inside a block, a small column marks a
// feature that is little used, and only large ones count more.
package importance

import (
	"io"
	"math"
	"slices"

	"ninferkit/format/quant"
)

const (
	// A sample of 1024 rows gives a column's mean square to within 5 %. Runs of
	// rows spare a disk its seeks.
	sampleRuns, runRows = 16, 64
	// largestWeight keeps one column from choosing its group's scale alone.
	largestWeight = 100
)

// Matrix is source values in rows.
type Matrix struct {
	Data       io.ReaderAt
	DType      quant.DType
	Rows, Cols int
}

// Columns returns a factor from 1 to 100 for the squared errors of each column,
// the same on every processor. readsStream says that the matrix multiplies the
// residual stream after a norm, and not values from inside a block.
func Columns(m Matrix, readsStream bool) ([]float32, error) {
	squares, err := m.sumSquares()
	if err != nil {
		return nil, err
	}
	usual := slices.Sorted(slices.Values(squares))[m.Cols/2]
	weights := make([]float32, m.Cols)
	for i, sum := range squares {
		weight := square(max(sum/usual, 1))
		if readsStream {
			weight = square(square(max(sum/usual, usual/sum)))
		}
		if math.IsNaN(weight) { // zeros, or a value that the encoder will refuse
			weight = 1
		}
		weights[i] = float32(min(weight, largestWeight))
	}
	return weights, nil
}

func square(x float64) float64 { return x * x }

// sumSquares adds up each column over evenly spaced runs of rows, which are all
// the rows of a small matrix.
func (m Matrix) sumSquares() ([]float64, error) {
	rowBytes, spacing := m.Cols*m.DType.Size(), max(m.Rows/sampleRuns, runRows)
	sums, values, row := make([]float64, m.Cols), make([]float32, m.Cols), make([]byte, rowBytes)
	for first := 0; first < min(m.Rows, sampleRuns*spacing); first += spacing {
		run := io.NewSectionReader(m.Data, int64(first)*int64(rowBytes), runRows*int64(rowBytes))
		for range min(runRows, m.Rows-first) {
			if _, err := io.ReadFull(run, row); err != nil {
				return nil, err
			}
			m.DType.Widen(values, row)
			for i, x := range values {
				sums[i] += square(float64(x)) // the square is exact, so fusing it changes nothing
			}
		}
	}
	return sums, nil
}
