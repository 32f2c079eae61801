package cpu

func fastestKernels() *kernels { return &portableKernels }
