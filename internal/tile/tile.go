// Package tile multiplies matrices that are cut into panels of 16 columns.
//
// Every sum is taken in one fixed order and no multiplication is fused with an
// addition, so results have the same bits on every processor, with or without
// assembly. Artifacts that depend on them can therefore be reproduced anywhere.
package tile

// Size is the width of a panel and of a tile.
const Size = 16

// A Line is one row of a panel. A panel is a slice of them.
type Line = [Size]float32

// A Tile is a square part of a product.
type Tile [Size]Line

// Panels returns how many panels hold n columns.
func Panels(n int) int { return (n + Size - 1) / Size }

// AddProduct adds a[k][i] * b[k][j] to c[i][j] for each k of a in turn.
func (c *Tile) AddProduct(a, b []Line) {
	if b = b[:len(a)]; !c.addProductSIMD(a, b) {
		c.addProduct(a, b)
	}
}

func (c *Tile) addProduct(a, b []Line) {
	for i := range c {
		for j := 0; j < Size; j += 4 {
			sums := (*[4]float32)(c[i][j:])
			s0, s1, s2, s3 := sums[0], sums[1], sums[2], sums[3]
			for k := range a {
				x, y := a[k][i], (*[4]float32)(b[k][j:])
				s0, s1, s2, s3 = s0+float32(x*y[0]), s1+float32(x*y[1]), s2+float32(x*y[2]), s3+float32(x*y[3])
			}
			*sums = [4]float32{s0, s1, s2, s3}
		}
	}
}

// AddScaled adds factor * src to dst.
func AddScaled(dst *Line, factor float32, src *Line) {
	for i := 0; i < Size; i += 4 {
		dst[i] += float32(factor * src[i])
		dst[i+1] += float32(factor * src[i+1])
		dst[i+2] += float32(factor * src[i+2])
		dst[i+3] += float32(factor * src[i+3])
	}
}
