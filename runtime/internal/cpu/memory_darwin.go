package cpu

import (
	"math"

	"golang.org/x/sys/unix"
)

// availableMemory returns all of the memory, since the system compresses and
// evicts what other processes hold.
func availableMemory() int64 {
	size, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return math.MaxInt64
	}
	return int64(size)
}
