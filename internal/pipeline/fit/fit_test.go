package fit

import (
	"math/rand/v2"
	"slices"
	"testing"

	"ninferkit/format/quant"
	"ninferkit/internal/fixture/budget"
	"ninferkit/recipes"
)

func TestAllocate(t *testing.T) {
	units := []Unit{
		{Options: []Option{{quant.Q4, 400, 16}, {quant.Q5, 500, 4}, {quant.Q6, 600, 1}}},
		{Options: []Option{{quant.Q4, 40, 16}, {quant.Q5, 50, 4}, {quant.Q6, 60, 1}}},
	}
	tests := []struct {
		name  string
		spare int64
		want  []quant.Format
	}{
		{"nothing to spare", 9, []quant.Format{quant.Q4, quant.Q4}},
		{"the cheaper gain comes first", 110, []quant.Format{quant.Q4, quant.Q6}},
		{"an exact fit", 120, []quant.Format{quant.Q5, quant.Q6}},
		{"more than can be spent", 1000, []quant.Format{quant.Q6, quant.Q6}},
	}
	for _, tt := range tests {
		if got := Allocate(units, tt.spare); !slices.EqualFunc(got, tt.want, func(o Option, f quant.Format) bool { return o.Format == f }) {
			t.Errorf("%s: got %v, want %v", tt.name, got, tt.want)
		}
	}
}

func TestRecipeGathersLayers(t *testing.T) {
	var units []Unit
	for _, layer := range []string{"0", "1", "2", "3", "4"} {
		prefix := "text/layers/" + layer + "/moe/experts/"
		units = append(units, Unit{Parameters: []string{prefix + "0/down", prefix + "1/down"}, Method: recipes.GroupedSearch})
	}
	low, high := Option{Format: quant.Q5}, Option{Format: quant.Q6}
	const want = `version: 1
description: "Fitted."
extends: "base"
rules:
  - match: [text/layers/*/moe/experts/*/down]
    layers: [1-2, 4]
    format: q5_g64_fp16
    method: grouped_search
  - match: [text/layers/*/moe/experts/*/down]
    layers: [0, 3]
    format: q6_g64_fp16
    method: grouped_search
`
	if got := string(Recipe("base", "Fitted.", units, []Option{high, low, low, high, low})); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestEnergyWeightsTheError(t *testing.T) {
	values := []float32{7, 0.25} // under the scale 1, only the second is rounded
	for want, energy := range map[float64][]float32{0: {1, 0}, 1: {0, 1}, 0.0625 / 49.0625: nil} {
		if got, err := RelativeError(quant.Q4, values, 2, energy); got != want || err != nil {
			t.Errorf("with energy %v: got %v, %v; want %v", energy, got, err, want)
		}
	}
}

func randomUnits(count int) (units []Unit) {
	random := rand.New(rand.NewPCG(1, 2))
	for range count {
		size, harm := 1+random.Int64N(100), random.Float64()
		units = append(units, Unit{Options: []Option{{quant.Q4, 4 * size, harm}, {quant.Q5, 5 * size, harm / 4}, {quant.Q8, 8 * size, harm / 256}}})
	}
	return units
}

func TestAllocateSpendsAllThatCanBeSpent(t *testing.T) {
	units := randomUnits(50)
	for spare := int64(0); spare < 12_000; spare += 97 {
		chosen, left := Allocate(units, spare), spare
		for i, o := range chosen {
			left -= o.Bytes - units[i].Options[0].Bytes
		}
		for i, u := range units {
			if left < 0 || slices.ContainsFunc(u.Options, func(o Option) bool { return o.Bytes > chosen[i].Bytes && o.Bytes-chosen[i].Bytes <= left }) {
				t.Fatalf("of %d bytes %d are left, and unit %d has %v of %v", spare, left, i, chosen[i], u.Options)
			}
		}
	}
}

func BenchmarkScaleAllocate(b *testing.B) {
	budget.Scale(b, func(scale int) func() {
		units := randomUnits(300 * scale)
		return func() { Allocate(units, int64(100*len(units))) }
	})
}
