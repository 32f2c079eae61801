// Package minifloat converts between float32 and the narrow floats BF16 and E4M3FN.
//
// Rounding is to the nearest word, ties to even, and the same on every processor.
package minifloat

import "math"

const (
	// MaxE4M3 is the largest value of E4M3FN, which has no infinity.
	MaxE4M3 = 448
	// NaNE4M3 is a NaN in the low seven bits of a word.
	NaNE4M3 = 0x7F

	nanBF16 = 0x7FC0
)

// FromBF16 returns the value of a word.
func FromBF16(word uint16) float32 { return math.Float32frombits(uint32(word) << 16) }

// ToBF16 returns the word nearest to x.
func ToBF16(x float32) uint16 {
	if x != x {
		return nanBF16 // rounding could carry a NaN over to zero
	}
	bits := math.Float32bits(x)
	return uint16((bits + 0x7FFF + bits>>16&1) >> 16)
}

var e4m3Values = func() (values [256]float32) {
	for word := range NaNE4M3 {
		exponent, fraction := word>>3, word&7
		if exponent > 0 {
			fraction += 8
		}
		values[word] = float32(math.Ldexp(float64(fraction), max(exponent, 1)-10))
		values[word|0x80] = -values[word]
	}
	values[NaNE4M3], values[NaNE4M3|0x80] = float32(math.NaN()), float32(math.NaN())
	return values
}()

// FromE4M3 returns the value of a word.
func FromE4M3(word byte) float32 { return e4m3Values[word] }

// ToE4M3 returns the word nearest to x, with its sign. Anything beyond [MaxE4M3]
// becomes that, a NaN too.
func ToE4M3(x float32) byte {
	bits := math.Float32bits(x)
	sign, magnitude := byte(bits>>24)&0x80, min(bits&^(1<<31), math.Float32bits(MaxE4M3))
	if magnitude < math.Float32bits(0x1p-6) {
		// The last place of 2^14 is 2^-9, the step between subnormal words.
		return sign | byte(math.Float32bits(math.Float32frombits(magnitude)+0x1p14))
	}
	const dropped, rebias = 20, (127 - 7) << 3
	return sign | byte((magnitude+1<<(dropped-1)-1+magnitude>>dropped&1)>>dropped-rebias)
}
