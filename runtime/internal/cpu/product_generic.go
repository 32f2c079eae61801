package cpu

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"

	"ninferkit/internal/minifloat"
)

const (
	// largestCode bounds an activation's integer on both sides.
	largestCode = math.MaxInt16
	// smallestPeak keeps the inverse of a group's scale finite.
	smallestPeak = 1e-30
)

// place returns where a group's value i is kept. Nibble order is what shifts of
// 16-bit words make of the stored codes: values 0, 4, 8, ..., then 1, 5, 9, ...
func (f form) place(i int) int {
	if f == groups32 {
		return i
	}
	return i%4*16 + i/4
}

// quantize writes each group of x as integers times a scale. A NaN or an
// infinity passes into the scale, and so into every product.
func (f form) quantize(codes []int16, scales, x []float32) {
	size, limit := f.groupSize(), float32(largestCode)
	if f == a8 {
		limit = math.MaxInt8
	}
	for g := range scales {
		group := x[g*size:][:size]
		peak := peakOf(group)
		scales[g] = peak / limit
		inverse := limit / max(peak, smallestPeak)
		for i, v := range group {
			codes[g*size+f.place(i)] = int16(math.RoundToEven(float64(float32(v * inverse))))
		}
	}
}

// peakOf returns the largest magnitude in x, which is NaN if any value is.
func peakOf(x []float32) float32 {
	var bits uint32
	for _, v := range x {
		bits = max(bits, math.Float32bits(v)&^(1<<31))
	}
	return math.Float32frombits(bits)
}

func widenFP16(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = halfAt(src, i)
	}
}

func halfAt(halves []byte, i int) float32 {
	return float16.Frombits(binary.LittleEndian.Uint16(halves[2*i:])).Float32()
}

// unpackNibbles returns the unpacker of Q4, Q5 or Q6.
func unpackNibbles(bits uint) unpackFunc {
	extra := bits - 4
	return func(codes []int16, scales []float32, base, high, halves []byte, _ int) {
		for g := range scales {
			scales[g] = halfAt(halves, g)
			group, low := (*[64]int16)(codes[g*64:]), (*[32]byte)(base[g*32:])
			for i := range 16 {
				nibbles, top := uint16(low[2*i])|uint16(low[2*i+1])<<8, uint16(0)
				if extra > 0 {
					bit := uint(g*64+4*i) * extra
					top = uint16(high[bit/8] >> (bit % 8))
				}
				for j := range 4 {
					// The left shift drops the high bits of later codes.
					group[j*16+i] = int16((top<<4|nibbles&15)<<((16-bits)&15)) >> ((16 - bits) & 15)
					nibbles, top = nibbles>>4, top>>(extra&15)
				}
			}
		}
	}
}

// unpackBytes is the unpacker of Q8.
func unpackBytes(codes []int16, scales []float32, base, _, halves []byte, _ int) {
	for g := range scales {
		scales[g] = halfAt(halves, g)
	}
	for i, code := range base[:32*len(scales)] {
		codes[i] = int16(int8(code))
	}
}

func widenBF16(dst []float32, src []byte, _ int) {
	for i := range dst {
		dst[i] = minifloat.FromBF16(binary.LittleEndian.Uint16(src[2*i:]))
	}
}

// sumCodes adds, for each column c and row r, the sum over groups of
// panel scale * x scale * (panel codes . x codes) to the lanes of sums[c][r].
// Columns of x are stride apart.
func (f form) sumCodes(sums []partialSums, panel *codePanel, groups int, x []int16, xScales []float32, stride int, _ []byte) {
	size := f.groupSize()
	for c := range sums {
		for g, xScale := range xScales[c*stride/size:][:groups] {
			group := x[c*stride+g*size:][:size]
			for r := 0; r < panelRows; r += 4 {
				for i, sum := range dotCodes4((*[4][panelCodes]int16)(panel.codes[r:]), g*size, group) {
					sums[c][r+i][0] += float32(sum) * (panel.scales[r+i][g] * xScale)
				}
			}
		}
	}
}

func dotCodes4(rows *[4][panelCodes]int16, from int, x []int16) [4]int32 {
	var s0, s1, s2, s3 int32
	for i, code := range x {
		v, at := int32(code), uint(from+i)%panelCodes
		s0 += int32(rows[0][at]) * v
		s1 += int32(rows[1][at]) * v
		s2 += int32(rows[2][at]) * v
		s3 += int32(rows[3][at]) * v
	}
	return [4]int32{s0, s1, s2, s3}
}

// sumFloats is sumCodes for the first n values of FP32 rows; n is a multiple of lanes.
func sumFloats(sums []partialSums, panel *floatPanel, n int, x []float32, stride int) {
	for c := range sums {
		for r := 0; r < panelRows; r += 4 {
			rows := (*[4][panelFloats]float32)(panel[r:])
			var s0, s1, s2, s3 float32
			for i, v := range x[c*stride:][:min(n, panelFloats)] {
				s0 += rows[0][i] * v
				s1 += rows[1][i] * v
				s2 += rows[2][i] * v
				s3 += rows[3][i] * v
			}
			for i, sum := range [...]float32{s0, s1, s2, s3} {
				sums[c][r+i][0] += sum
			}
		}
	}
}

// fold sets dst[c*resultStride+r] to the total of sums[c][r], and clears sums.
func fold(dst []float32, sums []partialSums) {
	for c := range sums {
		for r := range panelRows {
			s := &sums[c][r]
			dst[c*resultStride+r] = ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]))
		}
	}
	clear(sums)
}
