package quant

import (
	"errors"
	"fmt"
	"slices"
)

// A WordError reports a row that holds a word its format forbids.
type WordError struct {
	Row int
	Err error
}

func (e *WordError) Error() string { return fmt.Sprintf("row %d: %v", e.Row, e.Err) }

// Validate reports the first word of a stored matrix that its format forbids:
// a scale that is negative or not finite, a code out of range or under a zero
// scale, or padding that is not zero. Direct formats allow every word.
func Validate(f Format, rows, cols int, data []byte) error {
	m, err := View(f, rows, cols, data)
	if err != nil || f.GroupSize() == 0 {
		return err
	}
	highStart := roundUp(len(m.Base), planeAlignment)
	highEnd := highStart + len(m.High)
	if anyNonzero(data[len(m.Base):highStart]) || anyNonzero(data[highEnd:roundUp(highEnd, planeAlignment)]) {
		return errors.New("the gap between two planes is not zero")
	}
	return m.validate()
}

func (m Matrix) validate() error {
	c := m.Format.codec()
	for i := range m.Rows {
		var err error
		switch row := m.Slice(i, i+1); {
		case m.Format == FP8:
			err = row.validateFP8Row()
		case m.Format == NVFP4:
			err = row.validateNVFP4Row()
		case c.group > 0 && !c.plainlyLegal(row):
			err = c.validateGroups(row)
		}
		if err != nil {
			return &WordError{i, err}
		}
	}
	return nil
}

func (c codec) validateGroups(row Matrix) error {
	var codes [maxGroupSize]int8
	for g := range row.PaddedCols() / c.group {
		col := g * c.group
		c.unpack(&codes, row, g)
		if err := c.validateGroup(row.scaleWord(g), codes[:c.group], min(max(row.Cols-col, 0), c.group)); err != nil {
			return fmt.Errorf("the group from column %d: %w", col, err)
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
