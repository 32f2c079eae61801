package fit

import (
	"cmp"
	"path"
	"strings"

	"ninferkit/format/quant"
	"ninferkit/internal/arch"
)

// densities are the harm that each weight of a kind does, at equal relative error.
// They are rounded from the KL divergence that quantizing one kind at a time gave
// on a small model of each family, and only their ratios count.
var densities = map[arch.Family]map[string]float64{
	arch.Qwen35: {
		"token_embedding": 3.2, "output_head": 4.8, "query": 0.6, "key": 0.6, "value": 2.8, "z": 2.8,
		"attention/gate": 2.8, "output": 3, "down": 2.2,
	},
	arch.Llama: {"token_embedding": 4, "output_head": 8.6, "query": 4, "key": 4, "value": 19, "down": 4.5},
}

const (
	usualDensity = 1.8
	// A token reads one row of the embedding, so its harm does not grow with the
	// vocabulary. It counts as so many rows for each column.
	embeddingAspect = 16
)

// Sensitivity returns the harm of a relative squared error of 1 in a matrix of a text model.
func Sensitivity(t *arch.Text, p arch.Parameter) float64 {
	role, kinds := path.Base(p.Name), densities[t.Family]
	density := cmp.Or(kinds[path.Base(path.Dir(p.Name))+"/"+role], kinds[role], usualDensity)
	rows, cols := float64(p.Shape[0]), float64(p.Shape[1])
	if role == "token_embedding" {
		rows = embeddingAspect * cols
	} else if strings.Contains(p.Name, "/experts/") {
		density *= float64(t.MoE.Chosen) / float64(t.MoE.Experts)
	}
	return density * rows * cols
}

// RelativeError returns the squared error that a format leaves in some rows, over
// their squared values. Energy, unless nil, weights each column.
func RelativeError(f quant.Format, values []float32, cols int, energy []float32) (float64, error) {
	m, err := quant.Quantize(f, len(values)/cols, cols, values)
	if err != nil {
		return 0, err
	}
	var lost, total float64
	stored := make([]float32, cols)
	for row := range m.Rows {
		m.DecodeRow(stored, row)
		for col, x := range values[row*cols:][:cols] {
			weight, miss := 1.0, float64(x-stored[col])
			if energy != nil {
				weight = float64(energy[col])
			}
			lost, total = lost+float64(weight*miss*miss), total+float64(weight*float64(x)*float64(x))
		}
	}
	if total == 0 {
		return 0, nil
	}
	return lost / total, nil
}
