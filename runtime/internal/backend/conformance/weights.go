package conformance

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/x448/float16"

	"ninferkit/format/quant"
)

var formats = []quant.Format{quant.BF16, quant.FP32, quant.Q4, quant.Q5, quant.Q6, quant.Q8, quant.FP8, quant.NVFP4}

// rowRun is the shape of a run of rows.
type rowRun struct {
	format quant.Format
	rows   int
}

// stack is the shape of a matrix, less its width.
type stack []rowRun

func (s stack) rows() int {
	n := 0
	for _, r := range s {
		n += r.rows
	}
	return n
}

func (s stack) String() string {
	var parts []string
	for _, r := range s {
		name, _, _ := strings.Cut(string(r.format), "_")
		parts = append(parts, fmt.Sprint(name, ":", r.rows))
	}
	return strings.Join(parts, "+")
}

// smallFloats returns a stack whose NVFP4 runs have different divisors. Its width
// must be a multiple of 64.
func smallFloats() stack {
	return stack{{quant.NVFP4, 13}, {quant.FP8, 21}, {quant.NVFP4, 131}, {quant.BF16, 3}, {quant.FP8, 2}, {quant.Q8, 7}}
}

// everyFormat returns a stack of the formats that fit any width, with awkward numbers of rows.
func everyFormat() stack {
	return stack{{quant.Q4, 37}, {quant.Q5, 21}, {quant.BF16, 3}, {quant.Q8, 18}, {quant.Q6, 1}, {quant.FP32, 9}, {quant.Q6, 30}}
}

// weights returns random runs that map values of size 1 to values of size 1.
// Each is a view into a larger tensor, as the runs of an artifact are.
func (h *harness) weights(shape stack, cols int) []quant.Matrix {
	h.Helper()
	var runs []quant.Matrix
	for _, r := range shape {
		if r.format == quant.NVFP4 {
			runs = append(runs, h.nvfp4(r.rows, cols))
			continue
		}
		size, err := r.format.Size([]int64{int64(r.rows + 1), int64(cols)})
		if err != nil {
			h.Fatal(err)
		}
		m, err := quant.View(r.format, r.rows+1, cols, make([]byte, size))
		if err != nil {
			h.Fatal(err)
		}
		seed := h.rng.Uint64()
		parallel(m.Rows, func(row int) {
			randomize(m.Slice(row, row+1), rand.New(rand.NewPCG(seed, uint64(row))))
		})
		runs = append(runs, m.Slice(1, m.Rows))
	}
	return runs
}

// nvfp4 returns a run that starts inside a tile of scales and has a divisor of its own.
func (h *harness) nvfp4(rows, cols int) quant.Matrix {
	h.Helper()
	first := 1 + h.rng.IntN(quant.TileRows-1)
	stored := ((first+rows)/quant.TileRows + 1) * quant.TileRows
	words := quant.Words{Base: make([]byte, stored*cols/2), Scales: make([]byte, stored*cols/16)}
	for i := 0; i < len(words.Base); i += 8 {
		binary.LittleEndian.PutUint64(words.Base[i:], h.rng.Uint64())
	}
	for i := range words.Scales {
		// Most are from 64 to 448, and some are any legal word.
		if words.Scales[i] = byte(0x68 + h.rng.IntN(0x17)); i%7 == 3 {
			words.Scales[i] = byte(h.rng.IntN(0x7F))
		}
	}
	const deviation = 600 // of a code times its scale
	data, err := quant.Assemble(quant.NVFP4, stored, cols, words, float32(deviation*math.Sqrt(float64(cols))*(0.6+h.rng.Float64())))
	h.check(err)
	m, err := quant.View(quant.NVFP4, stored, cols, data)
	h.check(err)
	return m.Slice(first, first+rows)
}

// randomizeFP8 uses every code but NaN.
func randomizeFP8(row quant.Matrix, rng *rand.Rand, deviation float64) {
	const codeDeviation = 100
	for i := range row.Base {
		row.Base[i] = byte(rng.IntN(0x7F) | rng.IntN(2)<<7)
	}
	scale := float32(deviation / codeDeviation * (0.25 + 1.4*rng.Float64()))
	binary.LittleEndian.PutUint16(row.Scales, uint16(math.Float32bits(scale)>>16))
}

func randomize(row quant.Matrix, rng *rand.Rand) {
	deviation := 1 / math.Sqrt(float64(row.Cols))
	if row.Format == quant.FP8 {
		randomizeFP8(row, rng, deviation)
		return
	}
	if row.Format.GroupSize() > 0 {
		randomizeCodes(row, rng)
		randomizeScales(row, rng, deviation)
		return
	}
	for i := range row.Cols {
		bits := math.Float32bits(float32(deviation * rng.NormFloat64()))
		if row.Format == quant.BF16 {
			binary.LittleEndian.PutUint16(row.Base[2*i:], uint16(bits>>16))
		} else {
			binary.LittleEndian.PutUint32(row.Base[4*i:], bits)
		}
	}
}

// randomizeCodes uses every legal code, the lowest too, which the default
// quantizer never writes. The padding stays zero; Cols is a multiple of 8.
func randomizeCodes(row quant.Matrix, rng *rand.Rand) {
	for _, plane := range [][]byte{row.Base, row.High} {
		var bits uint64
		for i := range len(plane) * row.Cols / row.PaddedCols() {
			if i%8 == 0 {
				bits = rng.Uint64()
			}
			plane[i], bits = byte(bits), bits>>8
			if row.Format == quant.Q8 && plane[i] == 0x80 {
				plane[i] = 0x81 // -128 is illegal
			}
		}
	}
}

// randomizeScales gives long rows of Q8 subnormal scales, as real ones have.
func randomizeScales(row quant.Matrix, rng *rand.Rand, deviation float64) {
	codeDeviation := float64(int(1)<<row.Format.Bits()) / math.Sqrt(12)
	for g := 0; g*row.Format.GroupSize() < row.Cols; g++ {
		scale := float32(deviation / codeDeviation * (0.25 + 1.4*rng.Float64()))
		binary.LittleEndian.PutUint16(row.Scales[2*g:], float16.Fromfloat32(scale).Bits())
	}
}
