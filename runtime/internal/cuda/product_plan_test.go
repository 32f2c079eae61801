package cuda

import (
	"fmt"
	"testing"

	"ninferkit/format/quant"
)

func TestTilesTakeTheBytesOfTheFile(t *testing.T) {
	for _, f := range []quant.Format{quant.Q4, quant.Q5, quant.Q6, quant.Q8, quant.BF16} {
		const rows, width = 7168, 5120
		want, err := f.Size([]int64{rows, width})
		if err != nil {
			t.Fatal(err)
		}
		if got := rows / tileRows * tileFormats[f].tileBytes(width); int64(got) != want {
			t.Errorf("%s takes %d bytes in tiles, want %d", f, got, want)
		}
	}
}

func TestNarrowPlanFitsAndFillsEachCard(t *testing.T) {
	const width = 5120
	matrices := map[string][]segment{
		"DeltaNet input": {{format: 4, tileCount: 256, width: width}, {format: 5, tileCount: 768, width: width}, {format: tileBF16, tileCount: 6, width: width}},
		"gate and up":    {{format: 4, tileCount: 2176, width: width}},
		"Q8 head":        {{format: 8, tileCount: 15520, width: width}},
	}
	for _, c := range []card{
		{multiprocessors: 70, sharedBytes: 163 << 10},
		{multiprocessors: 82, sharedBytes: 99 << 10},
		{multiprocessors: 128, sharedBytes: 99 << 10},
		{multiprocessors: 132, sharedBytes: 227 << 10},
		{multiprocessors: 170, sharedBytes: 99 << 10},
	} {
		for name, segments := range matrices {
			t.Run(fmt.Sprintf("%s on %d SMs", name, c.multiprocessors), func(t *testing.T) {
				l := planNarrow(segments, &c)
				if l.blocks > c.multiprocessors {
					t.Errorf("%d blocks, want at most one for each SM", l.blocks)
				}
				if shared := l.warps * (l.ringBytes + 2*partBytes); l.warps < 8 || shared > c.sharedBytes {
					t.Errorf("%d warps take %d bytes of the %d there are", l.warps, shared, c.sharedBytes)
				}
				total, busiest := 0, 0
				for _, s := range l.segments[:len(segments)] {
					total += int(s.tileCount) * s.format.tileBytes(width)
					busiest = max(busiest, ceilDiv(int(s.tileCount), int(s.blocks))*s.format.tileBytes(width))
				}
				// Whole tiles are dealt, so a block may be up to one above its share.
				if share := total / c.multiprocessors; busiest > share+tileBF16.tileBytes(width) {
					t.Errorf("the busiest block reads %d bytes, and an even share is %d", busiest, share)
				}
			})
		}
	}
}

func TestNarrowPlanGivesNoBlockLessThanATile(t *testing.T) {
	const width = 128
	l := planNarrow([]segment{{format: 4, tileCount: 3, width: width}, {format: 5, tileCount: 1, width: width}}, &card{multiprocessors: 132, sharedBytes: 99 << 10})
	if l.blocks != 4 || l.segments[1].firstBlock != 3 {
		t.Errorf("%d blocks, the second segment's from %d; want 4 and 3", l.blocks, l.segments[1].firstBlock)
	}
}
