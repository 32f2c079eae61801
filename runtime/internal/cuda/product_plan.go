package cuda

const (
	maxSegments = 4

	// Up to this many columns, passes of the narrow kernel over weights in L2
	// beat the wide kernel, whose few blocks would leave most SMs idle.
	maxNarrowColumns = 64
	maxNarrowWarps   = 16
	partBytes        = warpThreads * 16 // a warp's partial sums for 8 columns

	wideWarps       = 4
	wideBlockTiles  = 2 * wideWarps
	wideColumns     = 128
	wideSharedBytes = 2 * wideColumns * 128 * 2
)

// A productLaunch deals the blocks of one launch to some segments of a matrix.
type productLaunch struct {
	segments  [maxSegments]segment
	blocks    int
	warps     int
	ringBytes int // per warp
	// A block claims at least this much shared memory, over half of an SM's. Blocks
	// that start early would otherwise pair up on the first SMs to fall free.
	claimBytes int
}

func (l *productLaunch) assign(segments []segment, blocks func(i int) int) {
	for i, s := range segments {
		s.firstBlock, s.blocks = int32(l.blocks), int32(blocks(i))
		l.segments[i] = s
		l.blocks += int(s.blocks)
	}
}

// ringStages is the twin of kRingStages in product_narrow.cu.
func ringStages(f tileFormat) int {
	return map[tileFormat]int{4: 5, 5: 4, 6: 4, 8: 3, tileBF16: 2}[f]
}

// planNarrow gives each SM at most one block, sharing them out so that the block with
// the most bytes to read has as few as possible. The plan does not depend on the
// number of columns, and so neither does a column's result.
func planNarrow(segments []segment, width int, c *card) productLaunch {
	l := productLaunch{claimBytes: c.sharedBytes/2 + 1024}
	blocks := make([]int, len(segments))
	for i, s := range segments {
		blocks[i] = 1
		l.ringBytes = max(l.ringBytes, ringStages(s.format)*s.format.chunkBytes())
	}
	l.warps = min(maxNarrowWarps, c.sharedBytes/(l.ringBytes+2*partBytes))

	for spare := c.multiprocessors - len(segments); spare > 0; spare-- {
		busiest, most := -1, 0
		for i, s := range segments {
			bytes := ceilDiv(int(s.tileCount), blocks[i]) * s.format.tileBytes(width)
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

func planWide(segments []segment) productLaunch {
	l := productLaunch{warps: wideWarps}
	l.assign(segments, func(i int) int { return ceilDiv(int(segments[i].tileCount), wideBlockTiles) })
	return l
}
