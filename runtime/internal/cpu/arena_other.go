//go:build !linux && !darwin

package cpu

// mapZeros relies on Go leaving fresh pages from the system untouched.
func mapZeros(size int) ([]byte, error) { return make([]byte, size), nil }

func unmap([]byte) error { return nil }
