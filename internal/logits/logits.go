package model

import "slices"

// Largest appends the indices of the k largest values to an empty list, the lower first on a tie.
func Largest(best []int, values []float32, k int) []int {
	for i, value := range values {
		rank := len(best)
		for rank > 0 && values[best[rank-1]] < value {
			rank--
		}
		if rank < k {
			best = slices.Insert(best, rank, i)[:min(len(best)+1, k)]
		}
	}
	return best
}
