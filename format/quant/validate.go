package quant

import (
	"errors"
	"fmt"
	"slices"
)

// Validate reports the first word of a stored matrix that its format forbids:
// a scale that is negative or not finite, a code out of range or under a zero
// scale, or padding that is not zero. Direct formats allow every word.
func Validate(f Format, rows, cols int, data []byte) error {
	m, err := View(f, rows, cols, data)
	c := f.codec()
	if err != nil || c.group == 0 {
		return err
	}
	highStart := roundUp(len(m.Base), planeAlignment)
	if anyNonzero(data[len(m.Base):highStart]) || anyNonzero(data[highStart+len(m.High):len(data)-len(m.Scales)]) {
		return errors.New("the gap between two planes is not zero")
	}
	var codes [maxGroupSize]int8
	perRow := m.PaddedCols() / c.group
	for g := range rows * perRow {
		col := g % perRow * c.group
		c.unpack(&codes, m, g)
		if err := c.validateGroup(m.scaleWord(g), codes[:c.group], min(max(cols-col, 0), c.group)); err != nil {
			return fmt.Errorf("row %d, the group from column %d: %w", g/perRow, col, err)
		}
	}
	return nil
}

// validateGroup checks a group of which the first present columns are not padding.
func (c codec) validateGroup(scale uint16, codes []int8, present int) error {
	switch {
	case scale >= fp16Infinity:
		return fmt.Errorf("scale word %#04x is negative or not finite", scale)
	case anyNonzero(codes[present:]), present == 0 && scale != 0:
		return errors.New("padding is not zero")
	case scale == 0 && anyNonzero(codes):
		return errors.New("the scale is zero but a code is not")
	case slices.Min(codes) < int8(c.low):
		return fmt.Errorf("a code is below %v", c.low)
	}
	return nil
}

func anyNonzero[T byte | int8](words []T) bool {
	return slices.ContainsFunc(words, func(w T) bool { return w != 0 })
}
