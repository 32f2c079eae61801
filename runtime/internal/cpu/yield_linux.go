package cpu

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// yield offers the core to other goroutines and to other processes.
func yield() {
	runtime.Gosched()
	_, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0)
}
