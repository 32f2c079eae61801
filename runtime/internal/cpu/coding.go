package cpu

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"

	"ninferkit/internal/minifloat"
)

// coding is the way in which a quantized cache stores its keys or its values.
//
// A tile holds a square of codes for each run of 64 values of a head, and then
// rows of FP16 scales, one scale for each token. The rows of a square are tokens
// in a tile of values, and its columns are in a tile of keys. Attention mixes the
// bare codes, and applies the scales to the far fewer scores.
type coding int

const (
	int8Codes coding = iota // a row of scales for each square
	int4Codes               // likewise; values i and i+32 of a run share a byte, the first in its low half
	fp8Codes                // one row of scales for the tile
)

// byteKind says how a kernel reads a byte of codes.
type byteKind int

const (
	wholeByte byteKind = iota
	lowNibble
	highNibble
	e4m3Byte
	byteKindCount
)

const (
	square        = pageTokens
	scaleRowBytes = 2 * pageTokens
	// fp8Unit is the value of a code that the kernels take for 1. They read E4M3 as
	// FP16, whose exponent has a larger bias.
	fp8Unit = 256
)

// firstKinds gives the way to read each coding's bytes, or their low halves.
var firstKinds = [...]byteKind{int8Codes: wholeByte, int4Codes: lowNibble, fp8Codes: e4m3Byte}

// rowBytes returns what one token takes of a square.
func (c coding) rowBytes() int {
	if c == int4Codes {
		return square / 2
	}
	return square
}

// scaleSpan returns how many values of a head share a scale.
func (c coding) scaleSpan(dim int) int {
	if c == fp8Codes {
		return dim
	}
	return square
}

func (c coding) tileBytes(dim int) int { return dim*c.rowBytes() + dim/c.scaleSpan(dim)*scaleRowBytes }

// scales returns the stored scales that apply to a head's value i.
func (c coding) scales(tile []byte, dim, i int) []byte {
	return tile[dim*c.rowBytes()+i/c.scaleSpan(dim)*scaleRowBytes:][:scaleRowBytes]
}

// scaleFor returns the scale of values whose largest magnitude is peak.
func (c coding) scaleFor(peak float32) float16.Float16 {
	switch {
	case c == int8Codes:
		peak /= 127
	case c == int4Codes:
		peak /= 7
	case peak != 0:
		peak = min(max(peak/minifloat.MaxE4M3, 0x1p-24), 65504) + (peak - peak) // an infinity must not pass for a number
	}
	return float16.Fromfloat32(peak)
}

// encode stores one token's x in a tile. In each square, its codes start at offset
// and are stride apart. A NaN or an infinity passes into the scale.
func (c coding) encode(tile []byte, token int, x []float32, offset, stride int) {
	var inverse float32
	for from := 0; from < len(x); from += square {
		if span := c.scaleSpan(len(x)); from%span == 0 {
			scale := c.scaleFor(peakOf(x[from:][:span]))
			binary.LittleEndian.PutUint16(c.scales(tile, len(x), from)[2*token:], scale.Bits())
			if inverse = 0; scale != 0 {
				inverse = 1 / scale.Float32()
			}
		}
		codes, run := tile[from*c.rowBytes()+offset:], x[from:][:square]
		for i := range c.rowBytes() {
			switch v := float32(run[i] * inverse); c {
			case int8Codes:
				codes[i*stride] = nearestUpTo(v, 127)
			case int4Codes:
				codes[i*stride] = nearestUpTo(v, 7)&15 | nearestUpTo(float32(run[i+square/2]*inverse), 7)<<4
			default:
				codes[i*stride] = minifloat.ToE4M3(v)
			}
		}
	}
}

func nearestUpTo(v float32, limit int32) byte { return byte(min(max(nearest(v), -limit), limit)) }

// nearest rounds a value below 2^22, ties to even: the sum's last place is 1.
func nearest(v float32) int32 {
	const bias = 0x1.8p23
	return int32(math.Float32bits(v+bias) - math.Float32bits(bias))
}

// widenScales sets dst to the factors of the codes for a head's value i.
func (c coding) widenScales(k *kernels, dst []float32, tile []byte, dim, i int) {
	k.widenFP16(dst, c.scales(tile, dim, i))
	if c == fp8Codes {
		k.scale(dst, fp8Unit)
	}
}

// following returns what is read after the square of a head's value i.
func (c coding) following(tile, next []byte, dim, i int) []byte {
	if i+square < dim {
		return tile[(i+square)*c.rowBytes():]
	}
	return next
}

// mixKeys is [kvCache.mixKeys].
func (c coding) mixKeys(w *worker, tile, next []byte, spare []float32) {
	m, whole := &w.mixture, w.mixture
	scales, scores := spare[:square], spare[square:][:m.count*square]
	m.sums, m.sumStride, m.depth = scores, square, c.rowBytes()
	for i := 0; i < whole.depth; i += square {
		clear(scores)
		m.weights = whole.weights[i:]
		codes, after := tile[i*c.rowBytes():], c.following(tile, next, whole.depth, i)
		w.mixCodes[firstKinds[c]](m, codes, after)
		if c == int4Codes {
			m.weights = m.weights[square/2:]
			w.mixCodes[highNibble](m, codes, after)
		}
		c.widenScales(w.kernels, scales, tile, whole.depth, i)
		for q := range m.count {
			w.multiplyAdd(whole.sums[q*whole.sumStride:][:square], scores[q*square:], scales)
		}
	}
}

// mixValues is [kvCache.mixValues].
func (c coding) mixValues(w *worker, tile, next []byte, token int, spare []float32) {
	m, whole := &w.mixture, w.mixture
	scales, weights := spare[:square], spare[square:]
	m.weights, m.weightStride, m.width = weights, square, c.rowBytes()
	for i := 0; i < whole.width; i += square {
		c.widenScales(w.kernels, scales, tile, whole.width, i)
		for q := range m.count {
			w.multiply(weights[q*square:][:m.depth], whole.weights[q*whole.weightStride:], scales[token:], 1)
		}
		m.sums = whole.sums[i:]
		codes, after := tile[(i+token)*c.rowBytes():], c.following(tile, next, whole.width, i)
		w.mixCodes[firstKinds[c]](m, codes, after)
		if c == int4Codes {
			m.sums = m.sums[square/2:]
			w.mixCodes[highNibble](m, codes, after)
		}
	}
}

// hadamard applies the orthonormal Hadamard transform to each run of n values of x.
// n is a power of two, or 0 for no transform.
func hadamard(x []float32, n int) {
	if n == 0 {
		return
	}
	for half := 1; half < n; half *= 2 {
		for i := 0; i < len(x); i += 2 * half {
			low, high := x[i:][:half], x[i+half:][:half]
			for k, a := range low {
				low[k], high[k] = a+high[k], a-high[k]
			}
		}
	}
	scale := float32(1 / math.Sqrt(float64(n)))
	for i := range x {
		x[i] *= scale
	}
}
