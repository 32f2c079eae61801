package verify

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"ninferkit/format"
	"ninferkit/format/quant"
	"ninferkit/internal/artifact"
)

// A worker is the buffers of one goroutine.
type worker struct {
	artifact.Reader
	source []float32
	chunk  []byte
}

// A task reads so many bytes, and adds them to the meter.
type task struct {
	bytes int64
	run   func(*worker)
}

// readEverything makes the passes over the payload. The hash of a whole file is
// the one long serial task, so it starts first; the others follow it through
// the file, and find most of their bytes in the page cache.
func (v *verifier) readEverything(ctx context.Context) error {
	tasks := v.fileTasks(ctx)
	for _, o := range v.readable {
		if !v.NoHashes {
			tasks = append(tasks, v.hashObjectTask(ctx, o))
		}
		if o.Kind == format.KindTensor {
			tasks = append(tasks, v.wordTasks(o)...)
		}
	}
	if v.Source != nil {
		tasks = append(tasks, v.valueTasks()...)
	}
	v.meter.Report = v.Progress
	for _, t := range tasks {
		v.meter.Total += t.bytes
	}
	return artifact.ForEach(ctx, v.Threads, tasks, func(w *worker, t task) { t.run(w) })
}

func (v *verifier) fileTasks(ctx context.Context) (tasks []task) {
	if v.report == nil || !v.report.hasHashes() {
		return nil
	}
	for i := range v.file.Files {
		raw, err := v.file.Stored.Raw(i)
		if err != nil {
			continue // the structure's fault
		}
		tasks = append(tasks, task{raw.Size(), func(w *worker) {
			v.hash(ctx, w, raw, func(sum format.Digest) { v.fileSums[i] = sum })
		}})
	}
	return tasks
}

func (v *verifier) hashObjectTask(ctx context.Context, o *format.Object) task {
	stored, _ := v.file.Stored.Section(o.ID) // it is readable
	return task{o.Bytes, func(w *worker) {
		v.hash(ctx, w, stored, func(sum format.Digest) { v.objectSums[o.ID] = sum })
	}}
}

// hash calls keep under the lock, if r can be read to its end.
func (v *verifier) hash(ctx context.Context, w *worker, r io.Reader, keep func(format.Digest)) {
	const chunkBytes = 1 << 20
	w.chunk = slices.Grow(w.chunk[:0], chunkBytes)[:chunkBytes]
	sum := sha256.New()
	for ctx.Err() == nil {
		n, err := r.Read(w.chunk)
		sum.Write(w.chunk[:n])
		v.meter.Add(int64(n))
		if errors.Is(err, io.EOF) {
			v.mu.Lock()
			defer v.mu.Unlock()
			keep(format.Digest(sum.Sum(nil)))
			return
		} else if err != nil {
			v.fail(checkStructure, 0, "%v", err)
			return
		}
	}
}

func (v *verifier) wordTasks(o *format.Object) (tasks []task) {
	if err := v.checkGaps(o); err != nil {
		v.fail(checkWords, o.Offset, "%s: the gap between two planes: %v", v.describe(o.ID, -1), err)
	}
	for piece := range (artifact.Piece{Object: o, End: o.Elements()}).Blocks() {
		bytes := artifact.StoredBytes(piece)
		tasks = append(tasks, task{bytes, func(w *worker) {
			if at, err := w.checkWords(v.file, piece); err != nil {
				v.fail(checkWords, position(o, at), "%s: %v", v.describe(o.ID, at), err)
			}
			v.meter.Add(bytes)
		}})
	}
	return tasks
}

// position orders an element of a tensor among all bytes of the payload.
func position(o *format.Object, element int64) int64 {
	return o.Offset + artifact.StoredBytes(artifact.Piece{Object: o, End: element})
}

func (v *verifier) checkGaps(o *format.Object) error {
	p, err := o.Format.Planes(o.Shape)
	if err != nil || artifact.Direct(o.Format) {
		return err
	}
	stored, _ := v.file.Stored.Section(o.ID) // it is readable
	rows := int64(p.Rows)
	return errors.Join(checkZero(stored, rows*p.Base.RowBytes, p.High.Offset), checkZero(stored, p.High.Offset+rows*p.High.RowBytes, p.Scales.Offset))
}

// checkWords returns the first fault of a block, and about which element of the tensor it is.
func (w *worker) checkWords(file *artifact.File, piece artifact.Piece) (int64, error) {
	block, err := w.Read(file, piece)
	if err != nil {
		return piece.Begin, err
	}
	if artifact.Direct(piece.Format) {
		values := w.Decode(block)
		if i := slices.IndexFunc(values, notFinite); i >= 0 {
			return piece.Begin + int64(i), fmt.Errorf("element %d is %v", piece.Begin+int64(i), values[i])
		}
		return 0, nil
	}
	err = w.Validate(block)
	if word, ok := errors.AsType[*quant.WordError](err); ok {
		word.Row += block.FirstRow
		return int64(word.Row) * int64(block.Cols), word
	}
	return piece.Begin, err
}

func notFinite(x float32) bool { return math.Float32bits(x)&0x7F800000 == 0x7F800000 }

// describe names an object with the parameter that has one of its elements, or
// with its first if element is negative.
func (v *verifier) describe(object string, element int64) string {
	v.indexHolders.Do(func() {
		v.holders = map[string][]holder{}
		for _, b := range v.file.Bindings {
			for _, p := range v.file.Resolve(b) {
				v.holders[p.ID] = append(v.holders[p.ID], holder{b.Name, p})
			}
		}
	})
	for _, h := range v.holders[object] {
		if element < 0 || h.Begin <= element && element < h.End {
			return fmt.Sprintf("object %q (%s)", object, h.parameter)
		}
	}
	return fmt.Sprintf("object %q", object)
}

// A holder is a parameter's claim to some of an object.
type holder struct {
	parameter string
	artifact.Piece
}
