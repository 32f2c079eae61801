//go:build !amd64 || noasm

package quant

// quantizeBlockSIMD declines every block: this build has no assembly.
func (codec) quantizeBlockSIMD(Matrix, []byte, *laneSums) bool { return false }
