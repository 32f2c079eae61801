package cuda

import "ninferkit/runtime/internal/backend"

// A coding is the twin of Coding in attention.cuh.
type coding int32

const (
	codingInt4 coding = 4
	codingInt8 coding = 8
	codingBF16 coding = 16
	codingFP8  coding = 32 + 8
)

// cache is the twin of Cache in attention.cuh.
type cache struct {
	tiles               pointer
	coding              coding
	rotation            int32
	rowBytes, tileBytes int32
}

// cachesOf describes the keys and the values of a layer with heads of dim values.
func cachesOf(t backend.CacheType, dim int) (keys, values cache) {
	const scaleGroup = 64
	describe := func(c coding, rotation int) cache {
		rowBytes, scaleBytes := dim*(int(c)%32)/8, dim/scaleGroup*2
		switch c {
		case codingBF16:
			scaleBytes = 0
		case codingFP8:
			scaleBytes = 2
		}
		return cache{coding: c, rotation: int32(rotation), rowBytes: int32(rowBytes), tileBytes: int32(keyTile * (rowBytes + scaleBytes))}
	}
	switch t {
	case backend.CacheInt8:
		return describe(codingInt8, dim), describe(codingInt8, 1)
	case backend.CacheFP8:
		return describe(codingFP8, dim), describe(codingFP8, 1)
	case backend.CacheRK8V4:
		return describe(codingInt8, scaleGroup), describe(codingInt4, scaleGroup)
	case backend.CacheRK4V4:
		return describe(codingInt4, scaleGroup), describe(codingInt4, scaleGroup)
	default:
		return describe(codingBF16, 1), describe(codingBF16, 1)
	}
}

func (layer *attentionArgs) pageBytes(c *cache) int {
	return int(layer.kvHeads) * backend.PageTokens / keyTile * int(c.tileBytes)
}

func (layer *attentionArgs) caches() [2]*cache { return [2]*cache{&layer.keys, &layer.values} }

func (b *Backend) allocateCaches(layer *attentionArgs) {
	for _, c := range layer.caches() {
		c.tiles = b.allocate(b.limits.Pages * layer.pageBytes(c))
	}
}

// ResizePool implements [backend.Memory].
func (b *Backend) ResizePool(pages int) error {
	return b.do(func() {
		b.releaseUploader()
		b.synchronize()
		b.dropGraphs()
		for _, layer := range b.attentions {
			for _, c := range layer.caches() {
				b.free(c.tiles)
			}
		}
		b.limits.Pages = pages
		for _, layer := range b.attentions {
			b.allocateCaches(layer)
		}
	})
}

// CopyPage implements [backend.Memory].
func (b *Backend) CopyPage(dst, src int32) error {
	return b.do(func() {
		for _, layer := range b.attentions {
			for _, c := range layer.caches() {
				b.copyWithin(c.tiles, int(dst), int(src), layer.pageBytes(c))
			}
		}
	})
}
