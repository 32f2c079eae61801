package verify

import (
	"testing"

	"ninferkit/format/quant"
)

func TestLatitudeFollowsTheMethods(t *testing.T) {
	const search, gptq = `{"methods":["grouped_search"]}`, `{"methods":["grouped_search","grouped_gptq"]}`
	source := []float32{7, 0, 0, 0} // a step is 1
	tests := []struct {
		name, provenance string
		format           quant.Format
		stored           []float32
		want             int
	}{
		{"rounding does not clip", `{"converter":"other"}`, quant.Q4, []float32{6, 0, 0, 0}, 0},
		{"the search clips", search, quant.Q4, []float32{5.6, 0, 0, 0}, -1},
		{"the search moves no value by two steps", search, quant.Q4, []float32{7, 2, 0, 0}, 1},
		{"feedback moves some values far", gptq, quant.Q4, []float32{7, 2, 0, 0}, -1},
		{"feedback does not move a whole row far", gptq, quant.Q4, []float32{7, 2, 2, 2}, 1},
		{"other formats keep their bounds", gptq, quant.BF16, []float32{7.05, 0, 0, 0}, 0},
	}
	for _, tt := range tests {
		if _, col, _ := readLatitude([]byte(tt.provenance)).compareRow(quant.Matrix{Format: tt.format}, source, tt.stored); col != tt.want {
			t.Errorf("%s: column %d is blamed, want %d", tt.name, col, tt.want)
		}
	}
}
