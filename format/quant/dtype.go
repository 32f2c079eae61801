package quant

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"

	"ninferkit/internal/minifloat"
)

// A DType is the type of little-endian source values, under its safetensors name.
type DType string

// The types that [Matrix.Encode] reads.
const (
	DTypeBF16 DType = "BF16"
	DTypeF16  DType = "F16"
	DTypeF32  DType = "F32"
	DTypeF64  DType = "F64"
	DTypeI8   DType = "I8"
	DTypeU8   DType = "U8"
	DTypeI32  DType = "I32"
	DTypeI64  DType = "I64"
)

// Size returns the bytes in one value, or 0 for an unknown type.
func (t DType) Size() int {
	switch t {
	case DTypeI8, DTypeU8:
		return 1
	case DTypeBF16, DTypeF16:
		return 2
	case DTypeF32, DTypeI32:
		return 4
	case DTypeF64, DTypeI64:
		return 8
	}
	return 0
}

// dtype returns the type of a direct format's words.
func (f Format) dtype() DType {
	switch f {
	case BF16:
		return DTypeBF16
	case FP32:
		return DTypeF32
	}
	return DTypeI32
}

// at returns value i of src.
func (t DType) at(src []byte, i int) float64 {
	le := binary.LittleEndian
	switch t {
	case DTypeBF16:
		return float64(minifloat.FromBF16(le.Uint16(src[2*i:])))
	case DTypeF16:
		return float64(float16.Frombits(le.Uint16(src[2*i:])).Float32())
	case DTypeF32:
		return float64(math.Float32frombits(le.Uint32(src[4*i:])))
	case DTypeF64:
		return math.Float64frombits(le.Uint64(src[8*i:]))
	case DTypeI8:
		return float64(int8(src[i]))
	case DTypeU8:
		return float64(src[i])
	case DTypeI32:
		return float64(int32(le.Uint32(src[4*i:])))
	}
	return float64(int64(le.Uint64(src[8*i:])))
}

// Widen fills dst with the values at the start of src, as float32.
func (t DType) Widen(dst []float32, src []byte) {
	le := binary.LittleEndian
	switch t {
	case DTypeBF16:
		for ; len(dst) >= 4 && len(src) >= 8; dst, src = dst[4:], src[8:] {
			w := le.Uint64(src)
			dst[0], dst[1], dst[2], dst[3] = minifloat.FromBF16(uint16(w)), minifloat.FromBF16(uint16(w>>16)), minifloat.FromBF16(uint16(w>>32)), minifloat.FromBF16(uint16(w>>48))
		}
		for i := range dst {
			dst[i] = minifloat.FromBF16(le.Uint16(src[2*i:]))
		}
	case DTypeF16:
		for i := range dst {
			dst[i] = float16.Frombits(le.Uint16(src[2*i:])).Float32()
		}
	case DTypeF32:
		for i := range dst {
			dst[i] = math.Float32frombits(le.Uint32(src[4*i:]))
		}
	default:
		for i := range dst {
			dst[i] = float32(t.at(src, i))
		}
	}
}
