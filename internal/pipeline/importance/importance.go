// Package importance guesses from trained weights alone which columns meet large
// activations, for the method grouped_search.
//
// A few channels of a transformer's residual stream carry values that are ten to
// fifty times the rest, and most of the harm of rounding passes through them. A
// block's [arch.Parameter.Carrier] cannot pass so much on, so training leaves its
// columns for them small. Queries, keys and gates use the same channels freely, and
// show nothing. Inside a block, a small column marks a feature that is little used,
// and large ones count more.
package importance

import (
	"io"
	"math"
	"slices"

	"ninferkit/format/quant"
	"ninferkit/internal/arch"
)

const (
	// A sample of 1024 rows gives a column's mean square to within 5 %. Runs of
	// rows spare a disk its seeks.
	sampleRuns, runRows = 16, 64
	// ordinary is how far a column's mean square may be from the median and mean nothing.
	ordinary = 1.25
	// largestWeight keeps one column from choosing its group's scale alone.
	largestWeight = 1000
)

// Matrix is the source values of a carrier, in rows.
type Matrix struct {
	Data       io.ReaderAt
	DType      quant.DType
	Rows, Cols int
	Feed       arch.Feed // FeedStream or FeedInner
}

// Guess returns a weight for each column, the same on every processor. Ordinary
// columns get 1, which is plain least squares and best for inputs of one size.
func Guess(m Matrix) ([]float32, error) {
	squares, err := m.sumSquares()
	if err != nil {
		return nil, err
	}
	usual := slices.Sorted(slices.Values(squares))[m.Cols/2]
	weights := make([]float32, m.Cols)
	for i, sum := range squares {
		weight := cube(sum / usual / ordinary)
		if m.Feed == arch.FeedStream {
			weight = square(square(usual / sum / ordinary))
		}
		if math.IsNaN(weight) { // zeros, or a value that the encoder will refuse
			weight = 1
		}
		weights[i] = float32(min(max(weight, 1), largestWeight))
	}
	return weights, nil
}

func square(x float64) float64 { return x * x }

func cube(x float64) float64 { return x * x * x }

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
