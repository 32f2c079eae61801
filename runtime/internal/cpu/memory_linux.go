package cpu

import (
	"math"
	"os"
	"strconv"
	"strings"
)

// availableMemory returns what the system could give without swapping, under the
// limit of the container if there is one.
func availableMemory() int64 {
	return min(
		numberIn("/proc/meminfo", "MemAvailable:", 1024),
		numberIn("/sys/fs/cgroup/memory.max", "", 1),
		numberIn("/sys/fs/cgroup/memory/memory.limit_in_bytes", "", 1))
}

// numberIn returns the bytes that follow a label in a file, and no limit if the
// file gives none.
func numberIn(path, label string, unit int64) int64 {
	text, err := os.ReadFile(path)
	_, rest, _ := strings.Cut(string(text), label)
	if fields := strings.Fields(rest); err == nil && len(fields) > 0 {
		if n, err := strconv.ParseInt(fields[0], 10, 64); err == nil {
			return n * unit
		}
	}
	return math.MaxInt64
}
