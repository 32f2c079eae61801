package cpu

import (
	"fmt"
	"slices"

	"ninferkit/internal/minifloat"
	"ninferkit/runtime/internal/backend"
)

const pageTokens = backend.PageTokens

// kvCache is one layer's share of the KV pool. For each page and head it holds
// a tile of keys [dim, pageTokens] and then a tile of values [pageTokens, width],
// so that scores and outputs are both a [mixture] of a tile's rows. The tiles of a
// quantized cache are cut into squares; see [coding].
type kvCache struct {
	heads, dim int
	width      int // dim, padded to a multiple of mixUnit
	pool       []byte

	wordBytes                  int // 4 for FP32, 2 for BF16, 0 if quantized
	keys, values               coding
	keyRotation, valueRotation int // the size of the Hadamard transform; 0 for none
	keyBytes, valueBytes       int // of a tile
}

func (b *Backend) newKVCache(spec backend.AttentionSpec) (*kvCache, error) {
	dim := spec.HeadDim
	c := &kvCache{heads: spec.KVHeads, dim: dim, width: roundUp(dim, mixUnit)}
	switch spec.Cache {
	case backend.CacheBF16:
		if c.wordBytes = 2; b.exact {
			c.wordBytes = 4
		}
	case backend.CacheInt8:
		c.keys, c.values, c.keyRotation = int8Codes, int8Codes, dim
	case backend.CacheFP8:
		c.keys, c.values, c.keyRotation = fp8Codes, fp8Codes, dim
	case backend.CacheRK8V4:
		c.keys, c.values, c.keyRotation, c.valueRotation = int8Codes, int4Codes, square, square
	case backend.CacheRK4V4:
		c.keys, c.values, c.keyRotation, c.valueRotation = int4Codes, int4Codes, square, square
	default:
		return nil, fmt.Errorf("type %d is unknown", spec.Cache)
	}
	c.keyBytes, c.valueBytes = dim*pageTokens*c.wordBytes, c.width*pageTokens*c.wordBytes
	if c.quantized() {
		if !slices.Contains([]int{64, 128, 256}, dim) {
			return nil, fmt.Errorf("heads of size %d cannot be quantized; use the type bf16", dim)
		}
		c.keyBytes, c.valueBytes = c.keys.tileBytes(dim), c.values.tileBytes(dim)
	}
	if err := c.reserve(&b.pages, b.limits.Pages); err != nil {
		return nil, err
	}
	b.caches = append(b.caches, c)
	return c, nil
}

func (c *kvCache) quantized() bool { return c.wordBytes == 0 }

func (c *kvCache) pageBytes() int { return c.heads * (c.keyBytes + c.valueBytes) }

func (c *kvCache) reserve(a *arena, pages int) (err error) {
	if c.pool = nil; pages > 0 {
		c.pool, err = reserve[byte](a, pages, c.pageBytes())
	}
	return err
}

// ResizePool implements [backend.Memory]. If it fails, no page may be used.
func (b *Backend) ResizePool(pages int) error {
	if b.closed {
		return errClosed
	}
	if pages < 0 {
		return fmt.Errorf("a pool cannot have %d pages", pages)
	}
	b.limits.Pages = 0
	if err := b.pages.release(); err != nil {
		return err
	}
	for _, c := range b.caches {
		if err := c.reserve(&b.pages, pages); err != nil {
			return fmt.Errorf("KV cache: %w", err)
		}
	}
	b.limits.Pages = pages
	return nil
}

// CopyPage implements [backend.Memory].
func (b *Backend) CopyPage(dst, src int32) error {
	if b.closed {
		return errClosed
	}
	if min(dst, src) < 0 || int(max(dst, src)) >= b.limits.Pages {
		return fmt.Errorf("cannot copy page %d to page %d: there are %d", src, dst, b.limits.Pages)
	}
	for _, c := range b.caches {
		copyPart(c.pool, c.pageBytes(), int(dst), int(src))
	}
	return nil
}

func (c *kvCache) keyTile(page int32, head int) []byte {
	return c.pool[(int(page)*c.heads+head)*(c.keyBytes+c.valueBytes):][:c.keyBytes]
}

func (c *kvCache) valueTile(page int32, head int) []byte {
	return c.pool[(int(page)*c.heads+head)*(c.keyBytes+c.valueBytes)+c.keyBytes:][:c.valueBytes]
}

// put stores a head's key and value for the token of a column. It overwrites both.
func (c *kvCache) put(at column, head int, key, value []float32) {
	page, token := at.span.Pages[at.index()/pageTokens], at.index()%pageTokens
	keys, values := c.keyTile(page, head), c.valueTile(page, head)
	if !c.quantized() {
		c.scatter(keys, token, pageTokens, key)
		c.scatter(values, token*c.width, 1, value)
		return
	}
	hadamard(key, c.keyRotation)
	hadamard(value, c.valueRotation)
	c.keys.encode(keys, token, key, token, square)
	c.values.encode(values, token, value, token*c.values.rowBytes(), 1)
}

func (c *kvCache) scatter(tile []byte, offset, stride int, values []float32) {
	if c.wordBytes == 4 {
		floats := view[float32](tile)
		for i, v := range values {
			floats[offset+i*stride] = v
		}
		return
	}
	words := view[uint16](tile)
	for i, v := range values {
		words[offset+i*stride] = minifloat.ToBF16(v)
	}
}

// mixKeys applies the worker's mixture, which it may change, to a tile of keys.
// next is the tile that will be read after it, and spare has room for a page of
// scores for each query and one more.
func (c *kvCache) mixKeys(w *worker, tile, next []byte, spare []float32) {
	if c.quantized() {
		c.keys.mixKeys(w, tile, next, spare)
	} else {
		c.mixWords(w, tile, next)
	}
}

// mixValues is mixKeys for a tile of values, from a token on.
func (c *kvCache) mixValues(w *worker, tile, next []byte, token int, spare []float32) {
	if c.quantized() {
		c.values.mixValues(w, tile, next, token, spare)
	} else {
		c.mixWords(w, tile[token*c.width*c.wordBytes:], next)
	}
}

func (c *kvCache) mixWords(w *worker, tile, next []byte) {
	if c.wordBytes == 4 {
		w.mixFloats(&w.mixture, view[float32](tile), view[float32](next))
	} else {
		w.mixBF16(&w.mixture, view[uint16](tile), view[uint16](next))
	}
}
