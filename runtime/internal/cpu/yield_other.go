//go:build !linux

package cpu

import "runtime"

// yield offers the core to other goroutines.
func yield() { runtime.Gosched() }
