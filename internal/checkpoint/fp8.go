package checkpoint

import (
	"fmt"
	"math"
	"slices"

	"ninferkit/format/quant"
)

// fp8Block is the side of the squares that share a scale in block FP8.
const fp8Block = 128

// scaledFP8 is a matrix, or a stack of them, of E4M3 codes with a multiplier for
// each block. Blocks at the edges may be partial.
type scaledFP8 struct {
	codes, scales        *Tensor
	rows, cols           int64 // of one matrix
	blockRows, blockCols int64
}

func blocks(size, block int64) int64 { return (size + block - 1) / block }

// newScaledFP8 tells from the scales' shape whether each covers a square block,
// a row or a whole matrix.
func newScaledFP8(codes, scales *Tensor) (f scaledFP8, ok bool) {
	rank := len(codes.Shape)
	if rank < 2 || rank > 3 || !isFloat(scales) {
		return f, false
	}
	f = scaledFP8{codes: codes, scales: scales, rows: codes.Shape[rank-2], cols: codes.Shape[rank-1]}
	stack := codes.Shape[:rank-2]
	has := func(shape ...int64) bool { return slices.Equal(scales.Shape, slices.Concat(stack, shape)) }
	switch {
	case has(f.rows), has(f.rows, 1), has(1, f.rows) && f.rows != blocks(f.cols, fp8Block):
		f.blockRows, f.blockCols = 1, f.cols
	case has(blocks(f.rows, fp8Block), blocks(f.cols, fp8Block)):
		f.blockRows, f.blockCols = fp8Block, fp8Block
	case has(), has(1), has(1, 1):
		f.blockRows, f.blockCols = f.rows, f.cols
	default:
		return f, false
	}
	return f, true
}

func (f scaledFP8) decode(dst []float32, first int64, s *scratch) error {
	codes, dtype := s.take(0, len(dst)), quant.DType(f.scales.DType)
	if err := readFull(f.codes.Data, codes, first*f.cols); err != nil {
		return err
	}
	perRow := blocks(f.cols, f.blockCols)
	scales, loaded := make([]float32, perRow), int64(-1)
	for row := first; len(dst) > 0; row, dst, codes = row+1, dst[f.cols:], codes[f.cols:] {
		if index := row/f.rows*blocks(f.rows, f.blockRows) + row%f.rows/f.blockRows; index != loaded {
			words := s.take(1, len(scales)*dtype.Size())
			if err := readFull(f.scales.Data, words, index*int64(len(words))); err != nil {
				return err
			}
			dtype.Widen(scales, words)
			loaded = index
		}
		for block, scale := range scales {
			if !(scale >= 0 && scale <= math.MaxFloat32) {
				return fmt.Errorf("tensor %q scales row %d by %v; the checkpoint is damaged", f.scales.Name, row, scale)
			}
			begin := int64(block) * f.blockCols
			values := dst[begin:min(begin+f.blockCols, f.cols)]
			for i, code := range codes[begin:][:len(values)] {
				values[i] = quant.E4M3(code) * scale
			}
		}
	}
	return nil
}
