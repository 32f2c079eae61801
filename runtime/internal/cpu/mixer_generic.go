package cpu

import (
	"ninferkit/format/quant"
	"ninferkit/internal/minifloat"
)

// mixUnit divides the width of the rows that the mixers' kernels work on.
const mixUnit = 32

// mixture describes weighted sums of the rows [depth, width] of a small matrix:
//
//	sums[q*sumStride+n] += weights[q*weightStride+i] * rows[i*width+n]
//
// for each q < count, in order of i. It serves for attention's scores and
// values, and for reading a recurrent state. Kernels may prefetch next, the
// matrix that will be mixed after this one.
type mixture struct {
	sums, weights           []float32
	sumStride, weightStride int
	count, depth, width     int
}

func mixFloats(m *mixture, rows, _ []float32) {
	for q := range m.count {
		sums := m.sums[q*m.sumStride:][:m.width]
		for i, weight := range m.weights[q*m.weightStride:][:m.depth] {
			for n, v := range rows[i*m.width:][:len(sums)] {
				sums[n] += weight * v
			}
		}
	}
}

func mixBF16(m *mixture, rows, _ []uint16) {
	for q := range m.count {
		sums := m.sums[q*m.sumStride:][:m.width]
		for i, weight := range m.weights[q*m.weightStride:][:m.depth] {
			for n, word := range rows[i*m.width:][:len(sums)] {
				sums[n] += weight * minifloat.FromBF16(word)
			}
		}
	}
}

// mix is mixFloats for rows of codes, at most a square wide.
func (k byteKind) mix(m *mixture, rows, _ []byte) {
	var row [square]float32
	for i := range m.depth {
		for n, code := range rows[i*m.width:][:m.width] {
			row[n] = k.value(code)
		}
		for q := range m.count {
			weight, sums := m.weights[q*m.weightStride+i], m.sums[q*m.sumStride:][:m.width]
			for n, v := range row[:len(sums)] {
				sums[n] += weight * v
			}
		}
	}
}

func (k byteKind) value(code byte) float32 {
	switch k {
	case wholeByte:
		return float32(int8(code))
	case lowNibble:
		return float32(int8(code<<4) >> 4)
	case highNibble:
		return float32(int8(code) >> 4)
	default:
		return quant.E4M3(code) / fp8Unit
	}
}

// rankOne sets state [len(left), len(right)] = decay*state + left right^T.
// len(right) is a multiple of mixUnit.
func rankOne(state, left, right []float32, decay float32) {
	for i, weight := range left {
		blend(state[i*len(right):][:len(right)], right, decay, weight)
	}
}
