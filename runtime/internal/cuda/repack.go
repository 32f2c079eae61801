package cuda

import (
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sync/errgroup"

	"ninferkit/format/quant"
)

var kernelRepack = declareKernel("repack")

type repackArgs struct {
	base, high, scales, tiles pointer
	format                    tileFormat
	fp32                      int32
	rows, columns, width      int32
	firstRow, half            int32
	factor                    float32
}

const (
	stagingBytes   = 32 << 20
	copyBytes      = 1 << 20
	planeAlignment = 256
)

// uploader is the staging memory of a load. While the card takes the pieces in one
// host block, the processor fills the other.
type uploader struct {
	host   [2][]byte
	device pointer
	turn   int
	used   int          // bytes of the block being filled
	copies [][2][]byte  // that are to fill it: to, from
	pieces []repackArgs // that it will hold
}

// uploadSegment fills a segment's tiles from one stretch, or from a gate's and an up's.
func (b *Backend) uploadSegment(s segment, sides ...stretch) {
	for half, side := range sides {
		target := repackArgs{tiles: s.tiles, format: s.format, width: s.width, half: int32(half)}
		if len(sides) == 1 {
			target.half = -1
		}
		b.uploadRows(target, side.runs)
	}
}

// uploadRows repacks runs of rows, one after another, into the target's tiles.
func (b *Backend) uploadRows(target repackArgs, runs []quant.Matrix) {
	u := &b.uploader
	if u.device == 0 {
		u.host = [2][]byte{b.allocateHost(stagingBytes), b.allocateHost(stagingBytes)}
		u.device = b.allocate(stagingBytes)
	}
	for _, run := range runs {
		if run.Rows == 0 {
			continue
		}
		rowBytes := (len(run.Base) + len(run.High) + len(run.Scales)) / run.Rows
		pieceRows := max(stagingBytes/4/rowBytes, 1)
		for begin := 0; begin < run.Rows && b.err == nil; begin += pieceRows {
			piece := run.Slice(begin, min(begin+pieceRows, run.Rows))
			b.uploadPiece(target, piece)
			target.firstRow += int32(piece.Rows)
		}
	}
}

func (b *Backend) uploadPiece(args repackArgs, piece quant.Matrix) {
	u, scales := &b.uploader, piece.Scales
	if piece.Format == quant.NVFP4 {
		scales, args.factor = blockScalesInRows(piece), 1/piece.Divisor
	}
	if u.used+len(piece.Base)+len(piece.High)+len(scales)+3*planeAlignment > stagingBytes {
		b.flushUploads()
	}
	stage := func(plane []byte) pointer {
		at := u.used
		for part := range slices.Chunk(plane, copyBytes) {
			u.copies = append(u.copies, [2][]byte{u.host[u.turn][u.used:], part})
			u.used += len(part)
		}
		u.used = roundUp(u.used, planeAlignment)
		return u.device.plus(at)
	}
	args.base, args.high, args.scales = stage(piece.Base), stage(piece.High), stage(scales)
	args.rows, args.columns, args.fp32 = int32(piece.Rows), int32(piece.Cols), flag(piece.Format == quant.FP32)
	u.pieces = append(u.pieces, args)
}

// flushUploads fills the current host block and queues its pieces. It copies on
// all cores: one that takes page faults on a mapped file is far slower than the bus.
func (b *Backend) flushUploads() {
	u := &b.uploader
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for _, c := range u.copies {
		workers.Go(func() error { copy(c[0], c[1]); return nil })
	}
	b.fail(workers.Wait())

	b.synchronize() // frees the other host block
	b.copyIn(u.device, u.host[u.turn][:u.used])
	for _, piece := range u.pieces {
		const threads = 256
		quarters := int(piece.rows) * int(piece.width) / piece.format.chunkColumns() * 4
		launch(b, kernelRepack, grid{x: ceilDiv(quarters, threads), threads: threads}, piece)
	}
	u.turn, u.used, u.copies, u.pieces = u.turn^1, 0, u.copies[:0], u.pieces[:0]
}

func blockScalesInRows(m quant.Matrix) []byte {
	blocks := m.Cols / 16
	scales := make([]byte, m.Rows*blocks)
	for row := range m.Rows {
		for block := range blocks {
			scales[row*blocks+block] = m.BlockScale(row, block)
		}
	}
	return scales
}

// releaseUploader finishes the uploads and frees the staging memory.
func (b *Backend) releaseUploader() {
	u := &b.uploader
	if u.device == 0 {
		return
	}
	b.flushUploads()
	b.synchronize()
	b.free(u.device)
	for _, block := range u.host {
		b.freeHost(unsafe.SliceData(block))
	}
	*u = uploader{}
}
