//go:build !amd64 || noasm

package quant

// quantizeBlockSIMD declines every block: this build has no assembly.
func (codec) quantizeBlockSIMD(Matrix, []byte, *blockScales, *laneSums) bool { return false }

func (*trial) runSIMD(_, _ []float32, _ float32) bool { return false }
