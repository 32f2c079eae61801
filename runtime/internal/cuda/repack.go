package cuda

import (
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"ninferkit/format/quant"
)

var kernelRepack = declareKernel("repack")

type repackArgs struct {
	base, high, scales, tiles pointer
	format                    tileFormat
	fp32                      int32
	rows, columns, width      int32
	firstRow, half            int32
}

const (
	stagingBytes   = 32 << 20
	planeAlignment = 256
)

// uploader is the staging memory of a load. While the card takes one host block
// the processor fills the other.
type uploader struct {
	host   [2][]byte
	device pointer
	turn   int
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
		pieceRows := max((stagingBytes-3*planeAlignment)/rowBytes, 1)
		for begin := 0; begin < run.Rows && b.err == nil; begin += pieceRows {
			piece := run.Slice(begin, min(begin+pieceRows, run.Rows))
			b.uploadPiece(target, piece)
			target.firstRow += int32(piece.Rows)
		}
	}
}

func (b *Backend) uploadPiece(args repackArgs, piece quant.Matrix) {
	u := &b.uploader
	u.turn ^= 1
	host, used := u.host[u.turn], 0
	stage := func(plane []byte) pointer {
		at := used
		copyInParallel(host[at:], plane)
		used = roundUp(at+len(plane), planeAlignment)
		return u.device.plus(at)
	}
	args.base, args.high, args.scales = stage(piece.Base), stage(piece.High), stage(piece.Scales)
	args.rows, args.columns, args.fp32 = int32(piece.Rows), int32(piece.Cols), flag(piece.Format == quant.FP32)

	b.synchronize() // frees the other host block for the next piece
	b.copyIn(u.device, host[:used])
	const threads = 256
	quarters := piece.Rows * int(args.width) / args.format.chunkColumns() * 4
	launch(b, kernelRepack, grid{x: ceilDiv(quarters, threads), threads: threads}, args)
}

// releaseUploader frees the staging memory once loading is over.
func (b *Backend) releaseUploader() {
	u := &b.uploader
	if u.device == 0 {
		return
	}
	b.synchronize()
	b.free(u.device)
	for _, block := range u.host {
		b.freeHost(unsafe.SliceData(block))
	}
	*u = uploader{}
}

// copyInParallel is copy on all cores: one core that takes page faults on a
// mapped file is several times slower than the bus.
func copyInParallel(dst, src []byte) {
	share := max(ceilDiv(len(src), runtime.GOMAXPROCS(0)), 1<<20)
	var group sync.WaitGroup
	for part := range slices.Chunk(src, share) {
		to := dst
		group.Go(func() { copy(to, part) })
		dst = dst[len(part):]
	}
	group.Wait()
}
