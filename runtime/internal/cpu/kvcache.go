package cpu

import "ninferkit/runtime/internal/backend"

const pageTokens = backend.PageTokens

// kvCache is one layer's share of the KV pool. For each page and head it holds
// a tile of keys [dim, pageTokens] and then a tile of values [pageTokens, width],
// so that scores and outputs are both a [mixture] of a tile's rows.
type kvCache struct {
	heads, dim int
	width      int       // dim, padded to a multiple of mixUnit
	floats     []float32 // on the exact path
	words      []uint16  // otherwise, as BF16
}

func (b *Backend) newKVCache(heads, dim int) (c kvCache, err error) {
	c = kvCache{heads: heads, dim: dim, width: roundUp(dim, mixUnit)}
	shape := []int{b.limits.Pages, heads, pageTokens, dim + c.width}
	if b.exact {
		c.floats, err = reserve[float32](&b.arena, shape...)
	} else {
		c.words, err = reserve[uint16](&b.arena, shape...)
	}
	return c, err
}

// keyTile returns the offset of a tile of keys.
func (c *kvCache) keyTile(page int32, head int) int {
	return (int(page)*c.heads + head) * pageTokens * (c.dim + c.width)
}

// valueTile returns the offset of a tile of values.
func (c *kvCache) valueTile(page int32, head int) int {
	return c.keyTile(page, head) + c.dim*pageTokens
}

// put stores a head's key and value for the token of a column.
func (c *kvCache) put(at column, head int, key, value []float32) {
	page, token := at.span.Pages[at.index()/pageTokens], at.index()%pageTokens
	c.scatter(c.keyTile(page, head)+token, pageTokens, key)
	c.scatter(c.valueTile(page, head)+token*c.width, 1, value)
}

func (c *kvCache) scatter(offset, stride int, values []float32) {
	if c.floats != nil {
		for i, v := range values {
			c.floats[offset+i*stride] = v
		}
		return
	}
	for i, v := range values {
		c.words[offset+i*stride] = toBF16(v)
	}
}

// mix applies m to the tile at an offset; next is the offset of the tile after.
func (c *kvCache) mix(k *kernels, m *mixture, tile, next int) {
	if c.floats != nil {
		k.mixFloats(m, c.floats[tile:], c.floats[next:])
	} else {
		k.mixBF16(m, c.words[tile:], c.words[next:])
	}
}
