package encode

import (
	"context"
	"encoding/binary"
	"io"
	"math"

	"ninferkit/format"
	"ninferkit/format/quant"
)

// readBytes is how much source is read at a time: little enough that it is
// still in the core's own cache when it is encoded.
const readBytes = 128 << 10

// A worker encodes chunks, and keeps its buffers from one to the next.
type worker struct {
	out      Destination
	progress func(sourceBytes int64)

	input, widened     buffer
	base, high, scales buffer
}

type buffer []byte

func (b *buffer) take(size int64) []byte {
	if int64(len(*b)) < size {
		*b = make([]byte, size)
	}
	return (*b)[:size]
}

func (w *worker) work(ctx context.Context, q *queue) error {
	for c, ok := q.next(nil); ok && ctx.Err() == nil; c, ok = q.next(c.task) {
		if err := w.process(ctx, c); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func (w *worker) process(ctx context.Context, c chunk) error {
	p, rows := c.planes, int64(c.end-c.begin)
	m := quant.Matrix{
		Format: c.object.Format, Rows: int(rows), Cols: p.Cols,
		Base:   w.base.take(rows * p.Base.RowBytes),
		High:   w.high.take(rows * p.High.RowBytes),
		Scales: w.scales.take(rows * p.Scales.RowBytes),
	}
	loss, err := w.fill(c, m)
	if err != nil {
		return err
	}
	if err := w.write(c, m); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.turn:
	}
	c.hash.Write(m.Base)
	c.loss.Add(loss)
	close(c.done)
	w.progress(c.sourceBytes(c.element(c.begin), c.element(c.end)))
	if c.grouped() && c.end == p.Rows {
		return w.finishPlanes(c.task)
	}
	return nil
}

// fill encodes the rows of c into m.
func (w *worker) fill(c chunk, m quant.Matrix) (total quant.Loss, err error) {
	for row := c.begin; row < c.end; {
		at := c.element(row)
		s := c.sourceAt(at)
		rowBytes := m.Cols * s.DType.Size()
		rows := min(c.end-row, int(s.end-at)/m.Cols, max(readBytes/rowBytes, 1))
		var loss quant.Loss
		switch first := row - c.begin; {
		case c.object.Kind == format.KindResource:
			err = s.read(m.Base[first:first+rows], at)
		case s.Import != nil:
			rows = min(c.end-row, int(s.end-at)/m.Cols)
			err = s.importRows(m.Slice(first, first+rows), at)
		case s.Encode != nil:
			rows = min(c.end-row, int(s.end-at)/m.Cols)
			loss, err = w.encode(c.task, s.Encode, at, m.Slice(first, first+rows))
		case rows == 0:
			rows = 1
			loss, err = w.encodeMixedRow(c.task, at, m.Slice(first, first+1))
		default:
			loss, err = w.encode(c.task, c.encode, at, m.Slice(first, first+rows))
		}
		if err != nil {
			return total, err
		}
		total.Add(loss)
		row += rows
	}
	return total, nil
}

// encode fills dst from the one member that holds all its values, which start
// at an element of the object.
func (w *worker) encode(t *task, method Encoder, element int64, dst quant.Matrix) (quant.Loss, error) {
	if dst.Format.GroupSize() == 0 { // one long row is faster than many of one word
		dst.Rows, dst.Cols = 1, dst.Rows*dst.Cols
	}
	s := t.sourceAt(element)
	values := w.input.take(int64(dst.Rows * dst.Cols * s.DType.Size()))
	if err := s.read(values, element); err != nil {
		return quant.Loss{}, err
	}
	loss, err := method(dst, values, s.DType)
	return loss, t.locate(err, element, dst.Cols)
}

// encodeMixedRow encodes a row in which one member ends and another, perhaps of
// another type, begins. Grouped formats widen their input to float32 anyway.
func (w *worker) encodeMixedRow(t *task, element int64, dst quant.Matrix) (quant.Loss, error) {
	row := quant.Matrix{Format: quant.FP32, Rows: dst.Cols, Cols: 1, Base: w.widened.take(4 * int64(dst.Cols))}
	for col := 0; col < dst.Cols; {
		at := element + int64(col)
		end := min(dst.Cols, int(t.sourceAt(at).end-element))
		if _, err := w.encode(t, quant.Matrix.Encode, at, row.Slice(col, end)); err != nil {
			return quant.Loss{}, err
		}
		col = end
	}
	loss, err := t.encode(dst, row.Base, quant.DTypeF32)
	return loss, t.locate(err, element, dst.Cols)
}

func (w *worker) write(c chunk, m quant.Matrix) error {
	data := [...][]byte{m.Base, m.High, m.Scales}
	for i, plane := range [...]quant.Plane{c.planes.Base, c.planes.High, c.planes.Scales} {
		if _, err := w.out.WriteAt(data[i], c.object.Offset+plane.Offset+int64(c.begin)*plane.RowBytes); err != nil {
			return err
		}
	}
	return nil
}

// finishPlanes zeroes the gaps between the planes of a grouped object, and hashes
// all that follows its base plane. That is read back, since holding it until its
// turn would take hundreds of megabytes for an embedding.
func (w *worker) finishPlanes(t *task) error {
	p, rows := t.planes, int64(t.planes.Rows)
	baseEnd, highEnd := rows*p.Base.RowBytes, p.High.Offset+rows*p.High.RowBytes
	for _, gap := range [...][2]int64{{baseEnd, p.High.Offset}, {highEnd, p.Scales.Offset}} {
		if _, err := w.out.WriteAt(make([]byte, gap[1]-gap[0]), t.object.Offset+gap[0]); err != nil {
			return err
		}
	}
	if t.object.Format == quant.NVFP4 {
		word := binary.LittleEndian.AppendUint32(nil, math.Float32bits(t.divisor))
		if _, err := w.out.WriteAt(word, t.object.Offset+p.Size-int64(len(word))); err != nil {
			return err
		}
	}
	rest := io.NewSectionReader(w.out, t.object.Offset+baseEnd, p.Size-baseEnd)
	_, err := io.CopyBuffer(t.hash, rest, w.input.take(readBytes))
	return err
}
