package media

import (
	"math"
	"runtime"
	"sync"
)

const channels = 3

// A raster holds 8-bit RGB pixels, row after row.
type raster struct {
	width, height int
	pixels        []byte
}

func newRaster(width, height int) *raster {
	return &raster{width, height, make([]byte, channels*width*height)}
}

func (r *raster) row(y int) []byte { return r.pixels[channels*r.width*y:][:channels*r.width] }

// eachRow calls fill for every row, on all cores.
func (r *raster) eachRow(fill func(y int, row []byte)) {
	var group sync.WaitGroup
	bands := min(runtime.GOMAXPROCS(0), r.height)
	for band := range bands {
		group.Go(func() {
			for y := band * r.height / bands; y < (band+1)*r.height/bands; y++ {
				fill(y, r.row(y))
			}
		})
	}
	group.Wait()
}

// resize scales with the filter that the models were trained with: antialiased
// bicubic, across and then down, rounded to 8 bits after each pass.
func (r *raster) resize(width, height int) *raster {
	if width != r.width {
		r = r.resizeAcross(width)
	}
	if height != r.height {
		r = r.resizeDown(height)
	}
	return r
}

func (r *raster) resizeAcross(width int) *raster {
	out, filter := newRaster(width, r.height), newFilter(r.width, width)
	out.eachRow(func(y int, row []byte) {
		in := r.row(y)
		for x, t := range filter {
			var red, green, blue int32
			for j, weight := range t.weights {
				pixel := in[channels*(t.first+j):][:channels]
				red += weight * int32(pixel[0])
				green += weight * int32(pixel[1])
				blue += weight * int32(pixel[2])
			}
			row[channels*x], row[channels*x+1], row[channels*x+2] = toByte(red), toByte(green), toByte(blue)
		}
	})
	return out
}

func (r *raster) resizeDown(height int) *raster {
	out, filter := newRaster(r.width, height), newFilter(r.height, height)
	out.eachRow(func(y int, row []byte) {
		sums := make([]int32, len(row))
		for j, weight := range filter[y].weights {
			for i, level := range r.row(filter[y].first + j) {
				sums[i] += weight * int32(level)
			}
		}
		for i, sum := range sums {
			row[i] = toByte(sum)
		}
	})
	return out
}

// taps give one output as a weighted sum of inputs. The weights are in fixed
// point, so that no machine rounds a sum differently.
type taps struct {
	first   int
	weights []int32
}

const weightBits = 22 // the most with which a sum of bytes fits an int32

func newFilter(in, out int) []taps {
	filter := make([]taps, out)
	for o := range filter {
		first, weights := bicubicWeights(in, out, o)
		filter[o] = taps{first, make([]int32, len(weights))}
		for j, weight := range weights {
			filter[o].weights[j] = int32(math.Round(math.Ldexp(weight, weightBits)))
		}
	}
	return filter
}

func toByte(sum int32) byte { return byte(min(max((sum+1<<(weightBits-1))>>weightBits, 0), 255)) }

// bicubicWeights returns the weights of output o, from the input first on.
func bicubicWeights(in, out, o int) (first int, weights []float64) {
	scale := float64(in) / float64(out)
	stretch, center := max(scale, 1), float64((float64(o)+0.5)*scale)
	first = max(int(center-2*stretch+0.5), 0)
	sum := 0.0
	for j := first; j < min(int(center+2*stretch+0.5), in); j++ {
		weights = append(weights, cubic(math.Abs(float64(j)+0.5-center)/stretch))
		sum += weights[j-first]
	}
	for j := range weights {
		weights[j] /= sum
	}
	return first, weights
}

// cubic is the Catmull-Rom kernel.
func cubic(t float64) float64 {
	switch {
	case t < 1:
		return (1.5*t-2.5)*t*t + 1
	case t < 2:
		return ((-0.5*t+2.5)*t-4)*t + 2
	}
	return 0
}
