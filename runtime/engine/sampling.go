package engine

import (
	"cmp"
	"math"

	"ninferkit/runtime/internal/backend"
)

// draw describes the choice of the token at the given index of its sequence.
func (s Sampling) draw(index int) backend.Draw {
	topK := min(s.TopK, math.MaxInt32)
	if topK == 0 {
		topK = math.MaxInt32
	}
	return backend.Draw{
		Temperature: s.Temperature,
		TopK:        topK,
		TopP:        cmp.Or(s.TopP, 1),
		MinP:        s.MinP,
		Presence:    s.PresencePenalty,
		Frequency:   s.FrequencyPenalty,
		Uniform:     uniform(s.Seed, index),
	}
}

// uniform returns a 24-bit number in [0, 1) that depends on nothing but its
// arguments, so that neither batching nor the backend changes a seeded request.
func uniform(seed uint64, index int) float32 {
	const goldenRatio = 0x9E3779B97F4A7C15
	return float32(mix(mix(seed)+uint64(index+1)*goldenRatio)>>40) / (1 << 24)
}

// mix is the finalizer of the SplitMix64 generator.
func mix(z uint64) uint64 {
	z = (z ^ z>>30) * 0xBF58476D1CE4E5B9
	z = (z ^ z>>27) * 0x94D049BB133111EB
	return z ^ z>>31
}
