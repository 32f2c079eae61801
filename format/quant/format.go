// Package quant encodes and decodes the tensors of a .ninfer file.
//
// A [Format] names an encoding, and a [Matrix] is a view of encoded bytes.
// [View] finds the planes of a stored tensor, [Matrix.Encode] fills them and
// [Matrix.DecodeRow] reads them back.
//
// Encode gives the bytes that NInfer's converter gives, and [Matrix.Search]
// others of less error in the same format. The bytes and the reported [Loss] are
// the same on every processor, with or without assembly; the build tag noasm
// leaves the assembly out.
//
// Any stored bytes decode without a panic, and [Validate] says whether they are
// legal. A row, group or buffer out of range panics, as it does with a slice.
package quant

import (
	"errors"
	"fmt"
	"math"
)

// A Format is a tensor encoding, under the name that the container gives it.
type Format string

// Direct formats store one word for each value. Grouped formats store a small
// integer code for each value and one FP16 scale for each group of columns.
// FP8 stores an 8-bit float for each value and a BF16 scale for each row. NVFP4
// stores a 4-bit float for each value, an 8-bit scale for every 16, and one
// divisor; it can be imported and decoded, but not encoded from values.
const (
	BF16  Format = "bf16"
	FP32  Format = "fp32"
	Int32 Format = "int32"
	Q4    Format = "q4_g64_fp16"
	Q5    Format = "q5_g64_fp16"
	Q6    Format = "q6_g64_fp16"
	Q8    Format = "q8_g32_fp16"
	FP8   Format = "fp8_e4m3fn_row_bf16"
	NVFP4 Format = "nvfp4"
)

// WholeRow is the group size of a format with one scale for each row.
const WholeRow = math.MaxInt32

// ErrUnknownFormat marks a format that this package does not implement.
var ErrUnknownFormat = errors.New("unknown tensor format")

const (
	maxRank        = 16
	maxElements    = math.MaxInt / 512 // leaves room for padding, so that no size overflows
	columnMultiple = 128               // grouped rows are padded to a multiple of this
	planeAlignment = 256
	groupBaseBytes = 32 // in every grouped format
	maxGroupSize   = 64
)

// A codec holds the constants of one format.
type codec struct {
	bits      int
	group     int // columns that share a scale; 0 in a direct format
	highBits  int // bits of each code that lie in the high plane
	low, high float32
}

func (f Format) codec() codec {
	switch f {
	case BF16:
		return codec{bits: 16}
	case FP32, Int32:
		return codec{bits: 32}
	case Q4:
		return codec{bits: 4, group: 64, low: -8, high: 7}
	case Q5:
		return codec{bits: 5, group: 64, highBits: 1, low: -16, high: 15}
	case Q6:
		return codec{bits: 6, group: 64, highBits: 2, low: -32, high: 31}
	case Q8:
		return codec{bits: 8, group: 32, low: -127, high: 127}
	case FP8:
		return codec{bits: 8, group: WholeRow}
	case NVFP4:
		return codec{bits: 4, group: nvfp4Group}
	}
	return codec{}
}

// Bits returns the width of one word or code, or 0 for an unknown format.
func (f Format) Bits() int { return f.codec().bits }

// GroupSize returns how many columns share a scale, or 0 if there are no scales.
func (f Format) GroupSize() int { return f.codec().group }

// Layout returns the name of the format's byte layout, or "" for an unknown format.
func (f Format) Layout() string {
	switch c := f.codec(); {
	case f == FP8:
		return "row_scale_v1"
	case f == NVFP4:
		return "block_scale_k16_m128x4_v1"
	case c.group > 0:
		return "row_split_k128_v1"
	case c.bits > 0:
		return "contiguous_le_v1"
	}
	return ""
}

// Size returns how many bytes a tensor of the given shape takes.
func (f Format) Size(shape []int64) (int64, error) {
	planes, err := f.Planes(shape)
	return planes.Size, err
}

// A Plane is a run of equally long rows inside a stored tensor.
type Plane struct {
	Offset, RowBytes int64
}

// Planes locates the parts of a stored tensor, seen as a matrix whose columns
// are its last dimension. A plane that the format lacks has no bytes, and the
// gaps between planes hold zeros. NVFP4 scales are rows only in runs of
// [TileRows], and its divisor, an FP32 word, follows them.
type Planes struct {
	Rows, Cols         int
	Base, High, Scales Plane
	Size               int64
}

// Planes returns the layout of a tensor of the given shape.
func (f Format) Planes(shape []int64) (Planes, error) {
	c := f.codec()
	switch {
	case c.bits == 0:
		return Planes{}, fmt.Errorf("%w %q", ErrUnknownFormat, string(f))
	case c.group > 0 && len(shape) != 2:
		return Planes{}, fmt.Errorf("format %s stores matrices only, not shape %v", f, shape)
	case len(shape) > maxRank:
		return Planes{}, fmt.Errorf("a shape has at most %d dimensions, not %d", maxRank, len(shape))
	}
	rows, cols := int64(1), int64(1)
	for _, n := range shape {
		if rows *= cols; n <= 0 || n > maxElements/rows {
			return Planes{}, fmt.Errorf("shape %v is empty or too large", shape)
		}
		cols = n
	}
	if f == NVFP4 && (rows%TileRows != 0 || cols%(nvfp4Group*tileGroups) != 0) {
		return Planes{}, fmt.Errorf("format %s needs rows in multiples of %d and columns in multiples of %d, not shape %v",
			f, TileRows, nvfp4Group*tileGroups, shape)
	}
	base, high, scales := c.rowBytes(int(cols))
	p := Planes{Rows: int(rows), Cols: int(cols), Base: Plane{0, int64(base)}, Size: rows * int64(base)}
	if c.group > 0 {
		p.High = Plane{roundUp(p.Size, planeAlignment), int64(high)}
		p.Scales = Plane{p.High.Offset + roundUp(rows*p.High.RowBytes, planeAlignment), int64(scales)}
		p.Size = p.Scales.Offset + rows*p.Scales.RowBytes
	}
	if f == NVFP4 {
		p.Size += divisorBytes
	}
	return p, nil
}

// RowBytes returns what one row of that many columns takes in each plane.
func (f Format) RowBytes(cols int) (base, high, scales int) { return f.codec().rowBytes(cols) }

// rowBytes returns what one row takes in each plane.
func (c codec) rowBytes(cols int) (base, high, scales int) {
	switch c.group {
	case 0:
		return cols * c.bits / 8, 0, 0
	case WholeRow:
		return cols, 0, 2
	case nvfp4Group:
		return cols / 2, 0, cols / nvfp4Group
	}
	padded := roundUp(cols, columnMultiple)
	groups := padded / c.group
	return groups * groupBaseBytes, padded * c.highBits / 8, groups * 2
}

func roundUp[T int | int64](n, multiple T) T { return (n + multiple - 1) / multiple * multiple }
