package cuda

import (
	"fmt"
	"slices"

	"ninferkit/format/quant"
	"ninferkit/runtime/internal/backend"
)

const tileRows = 16

// A tileFormat is one of the formats of tiles.cuh.
type tileFormat int32

const (
	tileQ4    tileFormat = 4
	tileQ5    tileFormat = 5
	tileQ6    tileFormat = 6
	tileQ8    tileFormat = 8
	tileBF16  tileFormat = 16
	tileNVFP4 tileFormat = 32 + 4
	tileFP8   tileFormat = 32 + 8
)

var tileFormats = map[quant.Format]tileFormat{
	quant.Q4: tileQ4, quant.Q5: tileQ5, quant.Q6: tileQ6, quant.Q8: tileQ8,
	quant.BF16: tileBF16, quant.FP32: tileBF16, quant.NVFP4: tileNVFP4, quant.FP8: tileFP8,
}

func (f tileFormat) bits() int { return int(f) % 32 }

func (f tileFormat) chunkColumns() int {
	if f == tileBF16 {
		return 64
	}
	return 128
}

func (f tileFormat) chunkBytes() int {
	scaleBytes := 4
	switch f {
	case tileBF16:
		scaleBytes = 0
	case tileQ8:
		scaleBytes = 8
	case tileNVFP4:
		scaleBytes = 12
	}
	return tileRows * (f.chunkColumns()*f.bits()/8 + scaleBytes)
}

func (f tileFormat) tileBytes(width int) int { return width / f.chunkColumns() * f.chunkBytes() }

// segment is the twin of Segment in tiles.cuh.
type segment struct {
	tiles              pointer
	format             tileFormat
	firstRow, rows     int32
	tileCount, width   int32
	firstBlock, blocks int32
}

func (s segment) bytes() int { return int(s.tileCount) * s.format.tileBytes(int(s.width)) }

// matrix is a weight matrix in tiles, with the launches that multiply by it.
type matrix struct {
	segments     []segment
	rows, width  int // width is padded
	narrow, wide []productLaunch
	a8, a8Rest   []productLaunch // for the rows that may take A8, and for the others
}

// gatedMatrix has gate and up rows side by side in its tiles if it is fused, and
// otherwise all the gate's rows above all the others.
type gatedMatrix struct {
	*matrix
	fused bool
}

// A stretch is consecutive runs of rows that become one segment.
type stretch struct {
	format tileFormat
	rows   int
	runs   []quant.Matrix
}

func (s stretch) matches(other stretch) bool { return s.format == other.format && s.rows == other.rows }

// segmentFor describes the tiles of one stretch, or of two that share them.
func segmentFor(sides ...stretch) segment {
	s := sides[0]
	return segment{
		format: s.format, rows: int32(s.rows), tileCount: int32(ceilDiv(s.rows, tileRows/len(sides))),
		width: int32(roundUp(s.runs[0].Cols, operandMultiple)),
	}
}

func (b *Backend) stretchesOf(runs []quant.Matrix) []stretch {
	var stretches []stretch
	for _, run := range runs {
		format, ok := tileFormats[run.Format]
		if !ok {
			b.fail(fmt.Errorf("the GPU cannot multiply by a matrix of format %s", run.Format))
			format = tileBF16
		}
		if len(stretches) == 0 || stretches[len(stretches)-1].format != format {
			stretches = append(stretches, stretch{format: format})
		}
		last := &stretches[len(stretches)-1]
		last.rows += run.Rows
		last.runs = append(last.runs, run)
	}
	return stretches
}

// NewMatrix implements [backend.Memory].
func (b *Backend) NewMatrix(rows []quant.Matrix) (backend.Matrix, error) {
	return create(b, func() *matrix { return b.newMatrix(b.stretchesOf(rows)) })
}

// NewGatedMatrix implements [backend.Memory].
func (b *Backend) NewGatedMatrix(gate, up []quant.Matrix) (backend.GatedMatrix, error) {
	return create(b, func() *gatedMatrix {
		gates, ups := b.stretchesOf(gate), b.stretchesOf(up)
		if slices.EqualFunc(gates, ups, stretch.matches) {
			return &gatedMatrix{b.newMatrix(gates, ups), true}
		}
		m := b.newMatrix(slices.Concat(gates, ups))
		b.reserve(&b.workspace.gateUp, b.limits.Columns*m.rows*4)
		return &gatedMatrix{m, false}
	})
}

// newMatrix uploads one list of stretches, or two that are to share tiles.
func (b *Backend) newMatrix(sides ...[]stretch) *matrix {
	m, bytes := &matrix{}, 0
	contents := make([][]stretch, len(sides[0]))
	for i := range contents {
		for _, side := range sides {
			contents[i] = append(contents[i], side[i])
		}
		s := segmentFor(contents[i]...)
		s.tiles, s.firstRow = pointer(bytes), int32(m.rows)
		m.segments = append(m.segments, s)
		m.rows, m.width = m.rows+int(s.rows), int(s.width)
		bytes += s.bytes()
	}
	base := b.allocate(bytes)
	for i := range m.segments {
		m.segments[i].tiles += base
		b.uploadSegment(m.segments[i], contents[i]...)
	}
	for group := range slices.Chunk(m.segments, maxSegments) {
		m.narrow = append(m.narrow, planNarrow(group, &b.card))
	}
	m.wide = planWide(m.segments, b.card.wideRoute())

	columns := max(b.limits.Columns, b.limits.Outputs)
	b.reserve(&b.workspace.columns, columns*m.width*2)
	b.reserve(&b.workspace.staged, roundUp(columns, wideColumns)*m.width*2)
	return m
}

// AllowA8 implements [backend.Memory].
func (b *Backend) AllowA8(w any) error {
	m, ok := w.(*matrix)
	if !ok {
		m = w.(*gatedMatrix).matrix
	}
	var allowed, rest []segment
	for _, s := range m.segments {
		if s.format == tileQ4 || s.format == tileQ5 {
			allowed = append(allowed, s)
		} else {
			rest = append(rest, s)
		}
	}
	m.a8, m.a8Rest = planWide(allowed, routeA8), planWide(rest, b.card.wideRoute())
	return b.do(b.dropGraphs)
}
