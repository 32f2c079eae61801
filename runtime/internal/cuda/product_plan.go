package cuda

import "slices"

const (
	maxSegments = 4

	// Up to this many columns, passes of the narrow kernel over weights in L2
	// beat a wide kernel, whose few blocks would leave most SMs idle.
	maxNarrowColumns = 64
	maxNarrowWarps   = 16
	bulkRingBytes    = 128 + 6528
	partBytes        = warpThreads * 16 // a warp's partial sums for 8 columns

	wideColumns      = 128
	swizzleAlignment = 1024
)

// A wideRoute is one of the products of wide.cuh.
type wideRoute struct {
	stage, product       kernel
	stagedValues         int // by each thread of the staging kernel
	blockTiles           int
	threads, sharedBytes int
	persistent           bool
}

var (
	kernelStageBF16 = declareKernel("stage_bf16")

	routePortable = &wideRoute{
		stage: kernelStageBF16, product: declareKernel("product_wide"),
		stagedValues: 32, blockTiles: 8, threads: 128, sharedBytes: 3 * wideColumns * 128,
	}
	routeHopper = &wideRoute{
		stage: kernelStageBF16, product: declareKernel("product_hopper"),
		stagedValues: 32, blockTiles: 16, threads: 384, sharedBytes: 8*wideColumns*128 + swizzleAlignment, persistent: true,
	}
	routeA8 = &wideRoute{
		stage: declareKernel("stage_a8"), product: declareKernel("product_a8"),
		stagedValues: 64, blockTiles: 8, threads: 128, sharedBytes: 3 * wideColumns * 68,
	}
)

func (c *card) wideRoute() *wideRoute {
	if c.hopper {
		return routeHopper
	}
	return routePortable
}

// A productLaunch deals the blocks of one launch to some segments of a matrix.
type productLaunch struct {
	segments [maxSegments]segment
	blocks   int

	route *wideRoute // of a wide launch

	// Of a narrow launch.
	warps     int
	ringBytes int // per warp
}

func (l *productLaunch) assign(segments []segment, blocks func(i int) int) {
	for i, s := range segments {
		s.firstBlock, s.blocks = int32(l.blocks), int32(blocks(i))
		l.segments[i] = s
		l.blocks += int(s.blocks)
	}
}

// ringBytes returns the size of a warp's ring; see kRingStages in ring.cuh.
func ringBytes(segments []segment) (bytes int) {
	for _, s := range segments {
		stages := 4
		switch {
		case s.format == tileQ4:
			stages = 5
		case s.format.bits() == 8:
			stages = 3
		case s.format == tileBF16:
			stages = 2
		}
		bytes = max(bytes, stages*s.format.chunkBytes())
	}
	return bytes
}

// planNarrow gives each SM at most one block, sharing them out so that the block
// with the most bytes to read has as few as possible. The plan does not depend on
// the number of columns, and so neither does a column's result.
func planNarrow(segments []segment, c *card) productLaunch {
	l := productLaunch{ringBytes: ringBytes(segments)}
	if c.hopper {
		l.ringBytes = bulkRingBytes
	}
	l.warps = min(maxNarrowWarps, c.sharedBytes/(l.ringBytes+2*partBytes))

	blocks := slices.Repeat([]int{1}, len(segments))
	for spare := c.multiprocessors - len(segments); spare > 0; spare-- {
		busiest, most := -1, 0
		for i, s := range segments {
			bytes := ceilDiv(int(s.tileCount), blocks[i]) * s.format.tileBytes(int(s.width))
			if blocks[i] < int(s.tileCount) && bytes > most {
				busiest, most = i, bytes
			}
		}
		if busiest < 0 {
			break
		}
		blocks[busiest]++
	}
	// Blocks beyond those that the busiest load needs would only make the rest uneven.
	l.assign(segments, func(i int) int {
		tiles := int(segments[i].tileCount)
		return ceilDiv(tiles, ceilDiv(tiles, blocks[i]))
	})
	return l
}

func planWide(segments []segment, route *wideRoute) (launches []productLaunch) {
	for group := range slices.Chunk(segments, maxSegments) {
		l := productLaunch{route: route}
		l.assign(group, func(i int) int { return ceilDiv(int(group[i].tileCount), route.blockTiles) })
		launches = append(launches, l)
	}
	return launches
}
