package cpu

import "math"

// leastExponent is where exponentials become zero, well before their products
// turn subnormal, which some processors are very slow at.
const leastExponent = -64

func sigmoid(x float32) float32 { return float32(1 / (1 + math.Exp(-float64(x)))) }

func dot(a, b []float32) float32 {
	var sum float64
	for i, v := range a {
		sum += float64(v) * float64(b[i])
	}
	return float32(sum)
}

// largest returns the maximum of x, and minus infinity if x is empty.
func largest(x []float32) float32 {
	peak := float32(math.Inf(-1))
	for _, v := range x {
		peak = max(peak, v)
	}
	return peak
}

// multiply sets dst = a * scale * b.
func multiply(dst, a, b []float32, scale float32) {
	for i := range dst {
		dst[i] = a[i] * scale * b[i]
	}
}

// multiplyAdd sets dst += a * b.
func multiplyAdd(dst, a, b []float32) {
	for i := range dst {
		dst[i] += a[i] * b[i]
	}
}

// blend sets dst = keep*dst + take*src.
func blend(dst, src []float32, keep, take float32) {
	for i := range dst {
		dst[i] = keep*dst[i] + take*src[i]
	}
}

// gate sets dst = x * sigmoid(by), which is silu(x) when by is x.
func gate(dst, x, by []float32) {
	for i := range dst {
		dst[i] = x[i] * sigmoid(by[i])
	}
}

// exponentiate sets x = exp(x - shift), where x <= shift, and returns the sum.
func exponentiate(x []float32, shift float32) float32 {
	var sum float32
	for i, v := range x {
		x[i] = 0
		if v -= shift; !(v < leastExponent) {
			x[i] = float32(math.Exp(float64(v)))
		}
		sum += x[i]
	}
	return sum
}
