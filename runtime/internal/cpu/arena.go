package cpu

import (
	"errors"
	"fmt"
	"math"
	"unsafe"
)

// arena owns a backend's large allocations. They start as zeros, are aligned
// for vector loads, and take physical memory only where they are written.
type arena struct {
	regions [][]byte
	bytes   int64
}

// reserve returns a zeroed array with the given positive dimensions. T must
// hold no pointers.
func reserve[T any](a *arena, dims ...int) ([]T, error) {
	var zero T
	size := int(unsafe.Sizeof(zero))
	for _, dim := range dims {
		if dim < 1 || dim > math.MaxInt/size {
			return nil, fmt.Errorf("cannot reserve an array of shape %v", dims)
		}
		size *= dim
	}
	region, err := mapZeros(size)
	if err != nil {
		return nil, fmt.Errorf("cannot reserve %d MiB: %w; lower the context, the concurrency or the prefill chunk", size>>20, err)
	}
	a.regions = append(a.regions, region)
	a.bytes += int64(size)
	return view[T](region), nil
}

// view returns suitably aligned bytes as an array of T.
func view[T any](data []byte) []T {
	var zero T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(zero)))
}

// grow makes the scratch array at least as large as the given dimensions. Its
// contents are lost.
func grow[T any](a *arena, scratch *[]T, dims ...int) error {
	room := len(*scratch)
	for _, dim := range dims {
		room /= max(dim, 1)
	}
	if room > 0 {
		return nil
	}
	larger, err := reserve[T](a, dims...)
	if err == nil {
		*scratch = larger
	}
	return err
}

func (a *arena) release() error {
	var err error
	for _, region := range a.regions {
		err = errors.Join(err, unmap(region))
	}
	*a = arena{}
	return err
}
