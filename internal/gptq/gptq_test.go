package gptq

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"ninferkit/format/quant"
	"ninferkit/internal/calibration"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// correlated returns tokens in which each column mostly repeats the one before it.
func correlated(seed uint64, tokens, width int) []float32 {
	random, x := rand.New(rand.NewPCG(seed, 1)), make([]float32, tokens*width)
	var last float64
	for i := range x {
		last = 0.95*last + random.NormFloat64()
		x[i] = float32(last) * float32(1+i%width%3)
	}
	return x
}

func prepare(t *testing.T, x []float32, width int) *Factors {
	sums := calibration.NewSums("x", width)
	sums.Add(x)
	var out bytes.Buffer
	w := calibration.NewWriter(&out)
	if err := errors.Join(w.Write(sums), w.Close()); err != nil {
		t.Fatal(err)
	}
	return must(Prepare(must(calibration.Open(bytes.NewReader(out.Bytes()), int64(out.Len()))), sums.Activation))
}

func gaussian(n int) (values []float32, src []byte) {
	random := rand.New(rand.NewPCG(3, 4))
	for range n {
		values = append(values, float32(random.NormFloat64()))
	}
	return values, must(binary.Append(nil, binary.LittleEndian, values))
}

func outputError(m quant.Matrix, weights, x []float32) (sum float64) {
	stored := make([]float32, m.Cols)
	for row := range m.Rows {
		m.DecodeRow(stored, row)
		for token := range slices.Chunk(x, m.Cols) {
			var miss float64
			for i, value := range token {
				miss += float64(value * (stored[i] - weights[row*m.Cols+i]))
			}
			sum += miss * miss
		}
	}
	return sum
}

func TestFeedbackLowersTheErrorOnUnseenTokens(t *testing.T) {
	tests := []struct {
		name       string
		rows, cols int
		format     quant.Format
	}{
		{"several strips", 70, 128, quant.Q4},
		{"a ragged last group", 5, 203, quant.Q5},
		{"groups of 32", 5, 100, quant.Q8},
		{"two blocks", 3, 2100, quant.Q6},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			factors, unseen := prepare(t, correlated(1, 2200, tt.cols), tt.cols), correlated(2, 200, tt.cols)
			weights, src := gaussian(tt.rows * tt.cols)
			plain := must(quant.Quantize(tt.format, tt.rows, tt.cols, weights))
			whole := make([]byte, must(tt.format.Size([]int64{int64(tt.rows), int64(tt.cols)})))
			parts := slices.Clone(whole)
			m, cut := must(quant.View(tt.format, tt.rows, tt.cols, whole)), must(quant.View(tt.format, tt.rows, tt.cols, parts))
			must(factors.Encode(m, src, quant.DTypeF32))
			must(factors.Encode(cut.Slice(0, 1), src[:4*tt.cols], quant.DTypeF32))
			must(factors.Encode(cut.Slice(1, tt.rows), src[4*tt.cols:], quant.DTypeF32))
			if err := quant.Validate(tt.format, tt.rows, tt.cols, whole); err != nil || !bytes.Equal(whole, parts) {
				t.Errorf("illegal words: %v; the same however rows are divided: %v", err, bytes.Equal(whole, parts))
			}
			if ratio := outputError(m, weights, unseen) / outputError(plain, weights, unseen); ratio > 0.4 {
				t.Errorf("the output's error is %.2f of plain rounding's", ratio)
			}
		})
	}
}

func TestFactorsMultiplyBack(t *testing.T) {
	const n = 40
	x, sums := correlated(1, 100, n), make([]float32, calibration.Triangle(n))
	for token := range slices.Chunk(x, n) {
		for i := range n {
			for j := range i + 1 {
				sums[calibration.Triangle(i)+j] += token[i] * token[j]
			}
		}
	}
	m := newMoments(sums, n, 100)
	rows, _ := m.factor()
	for i := range n {
		for j := range i + 1 {
			var product float64
			for k := range j + 1 {
				product += float64(rows[i/16][k][i%16]) * float64(rows[j/16][k][j%16])
			}
			if math.Abs(product-float64(m.at(i, j))) > 1e-6 {
				t.Fatalf("entry (%d, %d) is %v, want %v", i, j, product, m.at(i, j))
			}
		}
	}
	if _, ok := newMoments([]float32{1, 5, 1}, 2, 100).factor(); ok {
		t.Error("a matrix that no tokens can give was factored")
	}
}

func TestSilentInputGivesTheSearch(t *testing.T) {
	weights, src := gaussian(128)
	m, want := must(quant.Quantize(quant.Q4, 1, 128, weights)), must(quant.Quantize(quant.Q4, 1, 128, weights))
	must(prepare(t, make([]float32, 128), 128).Encode(m, src, quant.DTypeF32))
	must(want.Search(src, quant.DTypeF32, nil))
	if !bytes.Equal(m.Base, want.Base) || !bytes.Equal(m.Scales, want.Scales) {
		t.Error("the words differ from those of the search")
	}
}
