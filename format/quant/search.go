package quant

import (
	"fmt"
	"slices"

	"github.com/x448/float16"
)

// This file is the method grouped_search, and holds the twin of tryScales.

// blockScales are the scales of a block's groups, each a value of FP16.
type blockScales = [blockCols / 32]float32

const (
	candidates   = 24
	smallestFP16 = 0x1p-24
	largestFP16  = 65504
)

// A trial compares scales for one group. The assembly knows its layout.
type trial struct {
	factors        [candidates]float32 // of the least scale that clips nothing
	scales, errors [candidates]float32
	low, high      [8]float32
}

var equalWeights = slices.Repeat([]float32{1}, maxGroupSize)

// Search is [Matrix.Encode] by the method grouped_search, for the formats Q4 to
// Q8. Of 24 legal scales for each group it keeps that with the least squared
// error. They include Encode's, and those that use the spare negative code or
// clip the largest values by up to one and a half of Encode's steps.
//
// weights is nil, or has for each column a finite factor of 0 or more on its
// squared errors. The returned loss is not weighted.
func (m Matrix) Search(src []byte, t DType, weights []float32) (Loss, error) {
	c := m.Format.codec()
	switch {
	case c.high == 0:
		return Loss{}, fmt.Errorf("%s has no groups of integer codes whose scales could be searched", m.Format)
	case weights != nil && len(weights) != m.Cols:
		return Loss{}, fmt.Errorf("there are %d weights for %d columns", len(weights), m.Cols)
	}
	return m.encode(src, t, &search{c.newTrial(), weights})
}

type search struct {
	trial
	weights []float32
}

// newTrial spaces the candidates so that the largest value lands evenly between
// some codes below the highest and some beyond it. Clipping pays less as codes widen.
func (c codec) newTrial() (t trial) {
	var below, beyond float32
	switch c.bits {
	case 4:
		below, beyond = 0.7, 1.5
	case 5:
		below, beyond = 1.2, 1.5
	case 6:
		below, beyond = 2.2, 1.3
	default:
		below, beyond = 5, 0.6
	}
	for i := 1; i < candidates; i++ {
		t.factors[i] = c.high / (c.high - below + float32(float32(i-1)*(below+beyond))/(candidates-2))
	}
	for i := range t.low {
		t.low[i], t.high[i] = c.low, c.high
	}
	return t
}

// chooseScales improves on the scales that grouped_absmax has left in a block,
// which starts at a column of its row.
func (s *search) chooseScales(chosen *blockScales, block Matrix, src []byte, t DType, first int) {
	var buffer, padded [maxGroupSize]float32
	size := block.Format.GroupSize()
	values, weights := buffer[:size], equalWeights[:size]
	for g := 0; g*size < block.Cols; g++ {
		usual := float16.Frombits(block.scaleWord(g)).Float32()
		if usual == 0 {
			continue
		}
		present := min(size, block.Cols-g*size)
		t.Widen(values[:present], src[g*size*t.Size():])
		clear(values[present:])
		if s.weights != nil {
			weights = padded[:size]
			copy(weights, s.weights[first+g*size:])
		}
		if !s.runSIMD(values, weights, usual) {
			s.run(values, weights, usual)
		}
		chosen[g] = s.best()
	}
}

// run measures each candidate's weighted squared error. The first is the usual scale.
func (t *trial) run(values, weights []float32, usual float32) {
	low, high := t.low[0], t.high[0]
	snug := max(0, slices.Min(values)/low, slices.Max(values)/high)
	for c, factor := range t.factors {
		scale := usual
		if c > 0 {
			scale = float16.Fromfloat32(min(max(snug*factor, smallestFP16), largestFP16)).Float32()
		}
		inverse, sum := 1/scale, float32(0)
		for i, x := range values {
			y := float32(x * inverse)
			code := float32(min(max(y, low), high)+roundingBias) - roundingBias
			sum += float32(square(y-code) * weights[i])
		}
		t.scales[c], t.errors[c] = scale, sum*square(scale)
	}
}

// best returns the first scale of the least error.
func (t *trial) best() float32 {
	best, least := 0, t.errors[0]
	for c, e := range &t.errors {
		if e < least {
			best, least = c, e
		}
	}
	return t.scales[best]
}

// GroupScale returns the scale of one group in a row of a Q4 to Q8 matrix.
func (m Matrix) GroupScale(row, group int) float32 {
	return float16.Frombits(m.scaleWord(row*(m.PaddedCols()/m.Format.GroupSize()) + group)).Float32()
}

// SetCodes replaces the codes of a row of a Q4 to Q8 matrix from the start of a
// group on, for encoders that do their own rounding. They must be legal, and end
// with a group or with the row.
func (m Matrix) SetCodes(row, group int, codes []int8) {
	c, line := m.Format.codec(), m.Slice(row, row+1)
	for part := range slices.Chunk(codes, c.group) {
		var padded [maxGroupSize]int8
		copy(padded[:], part)
		c.pack(line, group, &padded)
		group++
	}
}
