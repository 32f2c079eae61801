//go:build !noasm

package tile

import "golang.org/x/sys/cpu"

// cachedLines of both panels fit the first-level cache, where four passes find them.
const cachedLines = 128

func (c *Tile) addProductSIMD(a, b []Line) bool {
	if !cpu.X86.HasAVX2 {
		return false
	}
	for k := 0; k < len(a); k += cachedLines {
		for i := 0; i < Size; i += 4 {
			addProduct4(&c[i][0], &a[k][i], &b[k][0], min(cachedLines, len(a)-k))
		}
	}
	return true
}
