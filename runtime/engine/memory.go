package engine

import (
	"fmt"
	"math"

	"ninferkit/runtime/internal/backend"
)

const mebibyte = 1 << 20

// checkWeightsFit spares the upload of a model that a GPU cannot hold. The CPU
// reads weights from the mapped file.
func checkWeightsFit(device backend.Device, bytes int64) error {
	if device.Kind == "cpu" || bytes <= device.Free {
		return nil
	}
	return fmt.Errorf("the weights take %d MiB and the %s has %d MiB to give; raise --gpu-memory if it is set, "+
		"leave out --vision or --spec, convert with a smaller recipe, or use --device cpu",
		ceilDiv(bytes, mebibyte), device.Name, device.Free/mebibyte)
}

// memory returns what the backends hold together, and what they could still get.
func (e *Engine) memory() (allocated, free int64) {
	free = math.MaxInt64
	for _, b := range e.backends {
		device := b.Device()
		allocated, free = allocated+device.Allocated, min(free, device.Free)
	}
	return allocated, free
}

// sizePool grows the KV pool from its one page, and returns its size.
func (e *Engine) sizePool(set settings) (int, error) {
	allocated, free := e.memory()
	pageBytes := max(e.backends[0].Device().PageBytes, 1)
	pages, err := set.poolPages(allocated-pageBytes, free+pageBytes, pageBytes)
	if err != nil {
		return 0, err
	}
	return pages, e.backends[0].ResizePool(pages)
}

// poolPages chooses the size of the pool, given the bytes that all else took and
// those that are left.
func (s *settings) poolPages(taken, free, pageBytes int64) (int, error) {
	perRequest := pagesFor(s.MaxContext + s.overhang())
	least := max(perRequest, pagesFor(s.KVCapacity))
	if int64(least) > free/pageBytes {
		return 0, fmt.Errorf("a %s KV cache of %d tokens takes %d MiB, and the model's %d MiB leave %d MiB; %s",
			s.KVType, max(s.KVCapacity, s.MaxContext), ceilDiv(int64(least)*pageBytes, mebibyte),
			ceilDiv(taken, mebibyte), free/mebibyte, s.adviceFor(spareOf(free)/pageBytes))
	}
	if s.KVCapacity > 0 {
		return least, nil
	}
	requests := s.MaxConcurrency
	if s.FillKVCapacity {
		requests += s.SavedPrefixes
	}
	useful := min(int64(requests)*int64(perRequest), capacityLimit/backend.PageTokens)
	return max(least, int(min(useful, spareOf(free)/pageBytes))), nil
}

// spareOf holds back some of the free memory, for the graphs that a driver builds
// later and for the rounding of its allocations.
func spareOf(free int64) int64 { return free - min(free/16, 512*mebibyte) }

// adviceFor names a setting that needs no more than the given pages.
func (s *settings) adviceFor(pages int64) string {
	tokens := int(pages)*backend.PageTokens - s.overhang()
	advice := fmt.Sprintf("--max-context %d --kv-capacity %d would fit", min(s.MaxContext, tokens), tokens)
	switch {
	case tokens < 1:
		return "lower --max-concurrency or --prefill-chunk, or convert with a smaller recipe"
	case s.cache != backend.CacheRK4V4:
		return advice + ", and a smaller --kv-dtype such as rk4v4 holds more"
	}
	return advice
}

func ceilDiv(n, unit int64) int64 { return (n + unit - 1) / unit }
