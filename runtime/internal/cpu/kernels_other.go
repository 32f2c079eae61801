//go:build !amd64 || noasm

package cpu

func fastestKernels() *kernels { return &portableKernels }
