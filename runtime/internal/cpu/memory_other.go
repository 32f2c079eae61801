//go:build !linux && !darwin && !windows

package cpu

import "math"

// availableMemory knows of no limit.
func availableMemory() int64 { return math.MaxInt64 }
