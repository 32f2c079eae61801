package conformance

import (
	"math"
	"math/bits"
	"slices"

	"github.com/x448/float16"

	"ninferkit/runtime/internal/backend"
)

// cacheTypes gives what a token takes for a head of size 256.
var cacheTypes = []struct {
	name  string
	kind  backend.CacheType
	bytes int64
}{
	{"bf16", backend.CacheBF16, 1024},
	{"int8", backend.CacheInt8, 528},
	{"fp8", backend.CacheFP8, 516},
	{"rk8v4", backend.CacheRK8V4, 400},
	{"rk4v4", backend.CacheRK4V4, 272},
}

const largestE4M3 = 448

// codec is what a cache does to a head's key or value.
type codec struct {
	rotation int     // the size of the Hadamard transform
	largest  float64 // code; 0 if nothing is quantized
}

func codecsOf(spec backend.AttentionSpec) (keys, values codec) {
	switch spec.Cache {
	case backend.CacheInt8:
		return codec{spec.HeadDim, 127}, codec{1, 127}
	case backend.CacheFP8:
		return codec{spec.HeadDim, largestE4M3}, codec{1, largestE4M3}
	case backend.CacheRK8V4:
		return codec{64, 127}, codec{64, 7}
	case backend.CacheRK4V4:
		return codec{64, 7}, codec{64, 7}
	default:
		return codec{1, 0}, codec{1, 0}
	}
}

// rotate applies the Hadamard transform, which is its own inverse. The matrix of
// size n is the Kronecker product of log2(n) of size 2.
func (c codec) rotate(x []float64) []float64 {
	for bit := range bits.Len(uint(c.rotation)) - 1 {
		y := make([]float64, len(x))
		for i := range y {
			y[i] = (x[i&^(1<<bit)] + float64(1-2*(i>>bit&1))*x[i|1<<bit]) * (1 / math.Sqrt2)
		}
		x = y
	}
	return slices.Clone(x)
}

// groups cuts rotated values into those that share a scale.
func (c codec) groups(x []float64) [][]float64 {
	switch c.largest {
	case 0:
		return nil
	case largestE4M3:
		return [][]float64{x}
	}
	return slices.Collect(slices.Chunk(x, 64))
}

// scale returns a group's scale, were its values larger by the given share.
func (c codec) scale(group []float64, share float64) float64 {
	peak := max(slices.Max(group), -slices.Min(group))
	return float64(float16.Fromfloat32(float32(peak * (1 + share) / c.largest)).Float32())
}

// code returns the code nearest to x.
func (c codec) code(x float64) float64 {
	step := 1.0
	if _, exponent := math.Frexp(x); c.largest == largestE4M3 {
		step = math.Ldexp(1, max(exponent-4, -9))
	}
	return min(max(math.RoundToEven(x/step)*step, -c.largest), c.largest)
}

// approach moves each value of x by a share of the way to what the cache holds of it.
func (c codec) approach(x []float64, share float64) []float64 {
	x = c.rotate(x)
	for _, group := range c.groups(x) {
		if scale := c.scale(group, 0); scale != 0 {
			for i, v := range group {
				group[i] += share * (c.code(v/scale)*scale - v)
			}
		}
	}
	return c.rotate(x)
}

// readBack returns what the cache holds of x, rotated back.
func (c codec) readBack(x []float64) []float64 { return c.approach(x, 1) }

// steady reports whether FP32's errors in x could not change a scale.
func (c codec) steady(x []float64) bool {
	const slack = 1e-5
	return !slices.ContainsFunc(c.groups(c.rotate(x)), func(group []float64) bool { return c.scale(group, -slack) != c.scale(group, slack) })
}

// settle moves the inputs for a key and a value away from every point at which a
// code or a scale would change, so that all correct backends store the same.
func (a *attentionSource) settle(key, value []float32, position [3]int32) {
	const share = 0.4
	keys, values := codecsOf(a.AttentionSpec)
	back := [3]int32{-position[0], -position[1], -position[2]}
	cached := func() []float64 { return rope(normalize(widen(key), a.KeyNorm), a.Rope, position) }
	for {
		settled := rope(keys.approach(cached(), share), a.Rope, back)
		for i, weight := range a.KeyNorm.Weight {
			settled[i] /= float64(weight)
		}
		copy(key, narrow(settled))
		copy(value, narrow(values.approach(widen(value), share)))
		if keys.steady(cached()) && values.steady(widen(value)) {
			return
		}
		copy(key, a.h.normal(len(key), 0, 1))
		copy(value, a.h.normal(len(value), 0, 1))
	}
}

// testPool checks what pages take, and that all layers follow the pool's changes,
// also in programs that ran before.
func testPool(h *harness) {
	var layers []attention
	for _, cache := range cacheTypes {
		before := h.backend.Device().PageBytes
		layers = append(layers, h.newAttention(attentionCase{heads: 2, kvHeads: 2, dim: 256, axes: 1, cache: cache.kind}))
		want := 2 * backend.PageTokens * cache.bytes
		if cache.kind == backend.CacheBF16 && h.Precision == FP32 {
			want *= 2
		}
		if got := h.backend.Device().PageBytes - before; got != want {
			h.Errorf("a page of %s takes %d bytes, want %d", cache.name, got, want)
		}
	}
	for _, pages := range some(h, 2, []int{limits.Pages, 3 * limits.Pages, 2}) {
		h.check(h.backend.ResizePool(pages))
		if device := h.backend.Device(); device.Allocated < int64(pages)*device.PageBytes || device.Free <= 0 {
			h.Errorf("with %d pages the device is %+v", pages, device)
		}
		last := int32(pages - 1)
		sessions := each(layers, func(a attention) *session {
			s := h.newSession(a.mixer)
			s.free = []int32{last}
			s.feed(0, 3)
			return s
		})
		h.check(h.backend.CopyPage(last-1, last))
		for _, s := range sessions {
			s.slots[0].pages[0] = last - 1
			s.feed(0, 1)
		}
	}
}
