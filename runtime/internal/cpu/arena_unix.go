//go:build linux || darwin

package cpu

import "golang.org/x/sys/unix"

// mapZeros bypasses Go's heap, where a mostly unused cache would count towards
// the collector's goal and a refusal would end the process.
func mapZeros(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
}

func unmap(region []byte) error { return unix.Munmap(region) }
