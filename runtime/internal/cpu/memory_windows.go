package cpu

import (
	"math"
	"unsafe"

	"golang.org/x/sys/windows"
)

// availableMemory returns the physical memory that the system could give.
func availableMemory() int64 {
	var status struct { // MEMORYSTATUSEX
		size, _      uint32
		_, available uint64
		_            [5]uint64
	}
	status.size = uint32(unsafe.Sizeof(status))
	query := windows.NewLazySystemDLL("kernel32.dll").NewProc("GlobalMemoryStatusEx")
	if ok, _, _ := query.Call(uintptr(unsafe.Pointer(&status))); ok == 0 {
		return math.MaxInt64
	}
	return int64(status.available)
}
