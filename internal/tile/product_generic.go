//go:build !amd64 || noasm

package tile

// addProductSIMD declines: this build has no assembly.
func (*Tile) addProductSIMD(_, _ []Line) bool { return false }
