//go:build !amd64 || noasm

package cpu

func kernelSets() []*kernels { return []*kernels{&portableKernels} }
