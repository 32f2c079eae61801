package verify

import (
	"encoding/json"
	"math"
	"slices"

	"ninferkit/format/quant"
	"ninferkit/recipes"
)

// A latitude is how far the methods that an artifact's provenance names may move
// the values of the formats q4 to q8.
type latitude int

const (
	rounded latitude = iota // each by half a step
	clipped                 // each by a step and a half
	fedBack                 // by a step and a half in the mean square of a row
)

func readLatitude(provenance []byte) latitude {
	var named struct{ Methods []recipes.Method }
	_ = json.Unmarshal(provenance, &named) // other converters write what they like
	switch {
	case slices.Contains(named.Methods, recipes.GroupedGPTQ):
		return fedBack
	case slices.Contains(named.Methods, recipes.GroupedSearch):
		return clipped
	}
	return rounded
}

func (l latitude) of(f quant.Format) latitude {
	if f.Layout() != quant.Q4.Layout() {
		return rounded
	}
	return l
}

func (l latitude) measure(f quant.Format) string {
	if l.of(f) == fedBack {
		return "or so in the mean of a row, which this row exceeds"
	}
	return "at most"
}

// compareRow returns a row's largest error. If the row is too far from its
// source, it also returns a column to blame and its limit; otherwise -1.
func (l latitude) compareRow(m quant.Matrix, source, stored []float32) (largest float64, col int, limit float64) {
	group := len(source)
	if size := m.Format.GroupSize(); size > 0 {
		group = min(size, group)
	}
	l, col = l.of(m.Format), -1
	var excess float64 // of the squares
	for begin := 0; begin < len(source); begin += group {
		values := source[begin:min(begin+group, len(source))]
		relative, absolute := bound(m, values)
		if l != rounded {
			absolute *= 3
		}
		for i, x := range values {
			miss, allowed := math.Abs(float64(x)-float64(stored[begin+i])), relative*math.Abs(float64(x))+absolute
			if !(miss <= allowed) && col < 0 {
				col, limit = begin+i, allowed
			}
			if miss > largest {
				largest = miss
			}
			excess += miss*miss - allowed*allowed
		}
	}
	if l == fedBack && excess <= 0 {
		col = -1
	}
	return largest, col, limit
}
