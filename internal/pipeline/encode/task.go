package encode

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"math"
	"sort"

	"ninferkit/format"
	"ninferkit/format/quant"
)

// chunkElements is about how many values are encoded between two writes: enough
// that even the scales make a write worth its system call.
const chunkElements = 2 << 20

// A task is an object being written. An object without groups is handled as
// rows of one element, since it may be cut anywhere.
type task struct {
	object  format.Object
	planes  quant.Planes
	sources []source
	divisor float32
	encode  Encoder

	// These belong to the queue.
	claimed  int           // rows handed out
	lastDone chan struct{} // of the chunk handed out last

	// These belong to the chunk whose turn it is.
	hash hash.Hash
	loss quant.Loss
}

// A source is a member with its place among the object's elements.
type source struct {
	Member
	begin, end int64
}

func newTask(o format.Object, job Job) (*task, error) {
	t := &task{object: o, divisor: job.Divisor, encode: job.Encode, hash: sha256.New(), lastDone: make(chan struct{})}
	close(t.lastDone)
	if t.encode == nil {
		t.encode = quant.Matrix.Encode
	}
	var err error
	switch {
	case o.Kind == format.KindResource:
		t.planes = quant.Planes{Rows: int(o.Bytes), Cols: 1, Base: quant.Plane{RowBytes: 1}, Size: o.Bytes}
	case t.grouped():
		t.planes, err = o.Format.Planes(o.Shape)
	default:
		t.planes, err = o.Format.Planes([]int64{o.Elements(), 1})
	}
	if err != nil {
		return nil, err
	}
	return t, t.setSources(job.Members)
}

func (t *task) grouped() bool { return t.object.Format.GroupSize() > 0 }

// chunkRows returns how many rows are encoded between two writes.
func (t *task) chunkRows() int {
	rows := max(chunkElements/t.planes.Cols, 1)
	if t.object.Format == quant.NVFP4 { // only whole tiles of scales can be written
		return max(rows-rows%quant.TileRows, quant.TileRows)
	}
	return rows
}

func (t *task) setSources(members []Member) error {
	objectCols := 1
	if shape := t.object.Shape; len(shape) > 0 {
		objectCols = int(shape[len(shape)-1])
	}
	var count int64
	for _, m := range members {
		if m.Elements <= 0 || m.DType.Size() == 0 || t.object.Kind == format.KindResource && m.DType != quant.DTypeU8 {
			return fmt.Errorf("%s has %d values of type %q, which cannot be stored there", m.Name, m.Elements, m.DType)
		}
		m.Cols = cmp.Or(m.Cols, objectCols)
		if cols := int64(objectCols); m.Import != nil && (count%cols != 0 || m.Elements%cols != 0) {
			return fmt.Errorf("%s is imported, but is not whole rows of the object", m.Name)
		}
		t.sources = append(t.sources, source{m, count, count + m.Elements})
		count += m.Elements
	}
	if want := t.element(t.planes.Rows); count != want {
		return fmt.Errorf("it has %d elements, but its sources have %d", want, count)
	}
	return nil
}

// element returns the index of a row's first element.
func (t *task) element(row int) int64 { return int64(row) * int64(t.planes.Cols) }

func (t *task) sourceAt(element int64) source {
	return t.sources[sort.Search(len(t.sources), func(i int) bool { return t.sources[i].end > element })]
}

// sourceBytes returns the size of a range of elements as their sources hold them.
func (t *task) sourceBytes(begin, end int64) (total int64) {
	for begin < end {
		s := t.sourceAt(begin)
		total += s.bytes(min(end, s.end)-s.begin) - s.bytes(begin-s.begin)
		begin = s.end
	}
	return total
}

// read fills dst with the values that start at an element of the object.
func (s source) read(dst []byte, element int64) error {
	n, err := s.Data.ReadAt(dst, (element-s.begin)*int64(s.DType.Size()))
	switch {
	case n == len(dst):
		return nil
	case errors.Is(err, io.EOF):
		err = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("reading %s: %w", s.Name, err)
}

// importRows fills dst with the stored rows that start at an element of the object.
func (s source) importRows(dst quant.Matrix, element int64) error {
	err := s.Import(dst, int(element-s.begin)/dst.Cols)
	if illegal, ok := errors.AsType[*quant.WordError](err); ok {
		illegal.Row += s.FirstRow
		return fmt.Errorf("%s: %w; the source is damaged, so download or export it again", s.Name, err)
	} else if err != nil {
		return fmt.Errorf("reading %s: %w", s.Name, err)
	}
	return nil
}

// locate restates an error from encoding rows of cols values, which start at an
// element of the object, in terms of the member that holds the value.
func (t *task) locate(err error, element int64, cols int) error {
	bad, ok := errors.AsType[*quant.ValueError](err)
	if !ok {
		return err
	}
	element += int64(bad.Row*cols + bad.Col)
	s := t.sourceAt(element)
	index := int(element - s.begin)
	bad.Row, bad.Col, bad.Format = s.FirstRow+index/s.Cols, index%s.Cols, t.object.Format
	if math.IsNaN(bad.Value) || math.IsInf(bad.Value, 0) {
		return fmt.Errorf("%s: %w; the checkpoint is damaged, so download or export it again", s.Name, bad)
	}
	return fmt.Errorf("%s: %w; check the checkpoint, or choose another format for it in the recipe", s.Name, bad)
}
