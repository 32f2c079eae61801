package conformance

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/x448/float16"

	"ninferkit/format/quant"
	"ninferkit/runtime/internal/backend"
)

var formats = []quant.Format{quant.BF16, quant.FP32, quant.Q4, quant.Q5, quant.Q6, quant.Q8}

// normal returns n values from a normal distribution.
func (h *harness) normal(n int, mean, deviation float64) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(mean + deviation*h.rng.NormFloat64())
	}
	return values
}

func (h *harness) normSpec(width int, mean float64) backend.NormSpec {
	return backend.NormSpec{Weight: h.normal(width, mean, mean/4), Eps: 1e-6}
}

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

// everyFormat returns a stack of all formats with awkward numbers of rows.
func everyFormat() stack {
	return stack{{quant.Q4, 37}, {quant.Q5, 21}, {quant.BF16, 3}, {quant.Q8, 18}, {quant.Q6, 1}, {quant.FP32, 9}, {quant.Q6, 30}}
}

// weights returns random runs that map values of size 1 to values of size 1.
// Each is a view into a larger tensor, as the runs of an artifact are.
func (h *harness) weights(shape stack, cols int) []quant.Matrix {
	h.Helper()
	var runs []quant.Matrix
	for _, r := range shape {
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

func randomize(row quant.Matrix, rng *rand.Rand) {
	deviation := 1 / math.Sqrt(float64(row.Cols))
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

// distinctColumns is the number of different inputs that a product is given.
// Steps cycle through them, so the reference is cheap and yet covers every
// value; it is prime, so that no tiling of columns shares its period.
const distinctColumns = 19

// activations returns distinctColumns columns, some of them awkward.
func (h *harness) activations(width int) [][]float32 {
	columns := make([][]float32, distinctColumns)
	for c := range columns {
		// The smallest columns feel a norm's eps, and the largest overflow FP16.
		columns[c] = h.normal(width, 0, []float64{1, 1e-3, 30, 1, 1e5}[c%5])
		if c%4 == 3 {
			for range 3 {
				columns[c][h.rng.IntN(width)] *= 40
			}
		}
	}
	clear(columns[6][:min(64, width/2)])
	clear(columns[12])
	return columns
}

// cycle returns n elements of list, starting at first and wrapping around.
func cycle[T any](list []T, first, n int) []T {
	return slices.Repeat(list, (first+n)/len(list)+1)[first : first+n]
}
