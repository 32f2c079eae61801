package measure

import (
	"math"
	"slices"

	"ninferkit/internal/logits"
)

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// diverge returns the log-sum-exp of both rows of logits, and KL(reference || own).
func diverge(own, reference []float32) (ownSum, referenceSum, divergence float64) {
	largest, mass, excess := float64(reference[logits.Argmax(reference)]), 0.0, 0.0
	for id, logit := range reference {
		weight := math.Exp(float64(logit) - largest)
		mass += weight
		excess += weight * (float64(logit) - float64(own[id]))
	}
	ownSum, referenceSum = logits.LogSumExp(own), largest+math.Log(mass)
	return ownSum, referenceSum, max(excess/mass+(ownSum-referenceSum), 0)
}

// mean returns the mean and its standard error. Neighbouring tokens are alike, so
// the error comes from the spread of about sqrt(n) consecutive batches.
func mean(values []float64) (mean, standardError float64) {
	n := float64(len(values))
	mean = sum(values) / n
	batches, squares := 0.0, 0.0
	for batch := range slices.Chunk(values, int(math.Sqrt(n))) {
		deviation := sum(batch) - mean*float64(len(batch))
		batches, squares = batches+1, squares+deviation*deviation
	}
	return mean, math.Sqrt(squares*batches/max(batches-1, 1)) / n
}

// expMean returns exp of the mean, and its standard error to first order.
func expMean(values []float64) (value, standardError float64) {
	m, err := mean(values)
	return math.Exp(m), math.Exp(m) * err
}

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

// quantile interpolates between ranks. Its standard error is half the distance between
// the quantiles that lie one standard error of the share below it to either side.
func quantile(values []float64, share float64) (value, standardError float64) {
	sorted := slices.Sorted(slices.Values(values))
	at := func(share float64) float64 {
		rank, fraction := math.Modf(min(max(share, 0), 1) * float64(len(sorted)-1))
		low, high := sorted[int(rank)], sorted[min(int(rank)+1, len(sorted)-1)]
		return low + fraction*(high-low)
	}
	value = at(share)
	below := make([]float64, len(values))
	for i, v := range values {
		if v <= value {
			below[i] = 1
		}
	}
	_, spread := mean(below)
	return value, (at(share+spread) - at(share-spread)) / 2
}
