// Package logits ranks and normalizes a row of logits on the host.
package logits

import (
	"math"
	"slices"
)

// Argmax takes the lower index on a tie, as the samplers do.
func Argmax(row []float32) (best int) {
	largest := row[0]
	for i, logit := range row {
		if logit > largest {
			best, largest = i, logit
		}
	}
	return best
}

// Largest appends the indices of the k largest logits to an empty list, the lower first on a tie.
func Largest(best []int, row []float32, k int) []int {
	for i, logit := range row {
		rank := len(best)
		for rank > 0 && row[best[rank-1]] < logit {
			rank--
		}
		if rank < k {
			best = slices.Insert(best, rank, i)[:min(len(best)+1, k)]
		}
	}
	return best
}

// LogSumExp returns what turns a logit into a log probability when it is subtracted.
// It is NaN if a logit is NaN or +Inf.
func LogSumExp(row []float32) float64 {
	largest, sum := float64(row[Argmax(row)]), 0.0
	for _, logit := range row {
		sum += math.Exp(float64(logit) - largest)
	}
	return largest + math.Log(sum)
}
