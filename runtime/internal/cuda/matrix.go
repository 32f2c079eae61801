package cuda

import (
	"fmt"
	"slices"

	"ninferkit/format/quant"
	"ninferkit/runtime/internal/backend"
)

const tileRows = 16

// A tileFormat is one of the formats of tiles.cuh, named by its bits per code.
type tileFormat int32

const tileBF16 tileFormat = 16

func tileFormatOf(f quant.Format) (tileFormat, error) {
	switch f {
	case quant.Q4, quant.Q5, quant.Q6, quant.Q8:
		return tileFormat(f.Bits()), nil
	case quant.BF16, quant.FP32:
		return tileBF16, nil
	default:
		return 0, fmt.Errorf("the GPU cannot multiply by a matrix of format %s", f)
	}
}

func (f tileFormat) chunkColumns() int {
	if f == tileBF16 {
		return 64
	}
	return 128
}

func (f tileFormat) chunkBytes() int {
	scalesPerRow := map[tileFormat]int{4: 2, 5: 2, 6: 2, 8: 4}[f]
	return tileRows * (f.chunkColumns()*int(f)/8 + 2*scalesPerRow)
}

func (f tileFormat) tileBytes(width int) int { return width / f.chunkColumns() * f.chunkBytes() }

// segment is the twin of Segment in tiles.cuh.
type segment struct {
	tiles              pointer
	format             tileFormat
	firstRow, rows     int32
	tileCount          int32
	firstBlock, blocks int32
}

// matrix is a weight matrix in tiles, with the launches that multiply by it.
type matrix struct {
	segments     []segment
	rows, width  int // width is padded
	narrow, wide []productLaunch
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

func (b *Backend) stretchesOf(runs []quant.Matrix) []stretch {
	var stretches []stretch
	for _, run := range runs {
		format, err := tileFormatOf(run.Format)
		b.fail(err)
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
		if slices.EqualFunc(gates, ups, func(g, u stretch) bool { return g.format == u.format && g.rows == u.rows }) {
			return &gatedMatrix{b.newMatrix(gates, ups), true}
		}
		m := b.newMatrix(slices.Concat(gates, ups))
		b.reserve(&b.workspace.gateUp, b.limits.Columns*m.rows*4)
		return &gatedMatrix{m, false}
	})
}

// newMatrix uploads one list of stretches, or two that are to share tiles.
func (b *Backend) newMatrix(sides ...[]stretch) *matrix {
	m := &matrix{width: roundUp(sides[0][0].runs[0].Cols, operandMultiple)}
	if b.err != nil {
		return m
	}
	bytes := 0
	for _, s := range sides[0] {
		tiles := ceilDiv(s.rows, tileRows/len(sides))
		m.segments = append(m.segments, segment{
			tiles: pointer(bytes), format: s.format, firstRow: int32(m.rows), rows: int32(s.rows), tileCount: int32(tiles),
		})
		m.rows += s.rows
		bytes += tiles * s.format.tileBytes(m.width)
	}
	base := b.allocate(bytes)
	for i := range m.segments {
		m.segments[i].tiles += base
		for half, side := range sides {
			target := repackArgs{tiles: m.segments[i].tiles, format: side[i].format, width: int32(m.width), half: int32(half)}
			if len(sides) == 1 {
				target.half = -1
			}
			b.uploadRows(target, side[i].runs)
		}
	}
	for group := range slices.Chunk(m.segments, maxSegments) {
		m.narrow = append(m.narrow, planNarrow(group, m.width, &b.card))
		m.wide = append(m.wide, planWide(group))
	}
	return m
}

var kernelEmbed = declareKernel("embed")

type embedArgs struct {
	table         segment
	columns, x    pointer
	hidden, width int32
}

// Embed implements [backend.Stages].
func (b *Backend) Embed(x backend.Buffer, table backend.Matrix) {
	out, m := x.(*buffer), table.(*matrix)
	for _, s := range m.segments {
		launch(b, kernelEmbed, grid{x: b.step.shape.Columns, threads: 256},
			embedArgs{s, b.step.columns, out.at, int32(out.width), int32(m.width)})
	}
}
