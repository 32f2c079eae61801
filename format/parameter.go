package format

import (
	"fmt"

	"ninferkit/format/quant"
)

// Resource returns the bytes of a component's resource, such as "tokenizer.json".
func (f *File) Resource(component, role string) ([]byte, error) {
	c, _ := f.Directory().Component(component)
	for _, r := range c.Resources {
		if r.Role == role {
			return f.Bytes(r.Object)
		}
	}
	return nil, fmt.Errorf("%s: resource %q of component %q is %w", f.path, role, component, ErrNotFound)
}

// A run is a range of elements in a stored tensor.
type run struct {
	Part
	parent quant.Matrix
}

// runs returns what a parameter is made of, and how many elements that is.
func (f *File) runs(parameter string) ([]run, int64, error) {
	b := f.bindings[parameter]
	if b == nil {
		return nil, 0, fmt.Errorf("%s: parameter %q is %w", f.path, parameter, ErrNotFound)
	}
	parts := b.Parts
	if b.Object != "" {
		parts = []Part{{b.Object, 0, f.objects[b.Object].Elements()}}
	}
	runs, total := make([]run, len(parts)), int64(0)
	for i, p := range parts {
		parent, err := f.matrix(f.objects[p.Object])
		if err != nil {
			return nil, 0, fmt.Errorf("parameter %q: %w", parameter, err)
		}
		runs[i] = run{p, parent}
		total += p.End - p.Begin
	}
	return runs, total, nil
}

func (f *File) matrix(o *Object) (quant.Matrix, error) {
	data, err := f.Bytes(o.ID)
	if err != nil {
		return quant.Matrix{}, err
	}
	planes, err := o.Format.Planes(o.Shape)
	if err != nil {
		return quant.Matrix{}, err
	}
	return quant.View(o.Format, planes.Rows, planes.Cols, data)
}

// Rows returns views that, stacked, are a parameter of rows by cols. Leading
// dimensions count as rows, so a vector has one row. It is an error if the
// stored shape differs, or if a piece of the parameter is not whole rows.
func (f *File) Rows(parameter string, rows, cols int) ([]quant.Matrix, error) {
	runs, total, err := f.runs(parameter)
	if err != nil {
		return nil, err
	}
	mismatch := func(stored string, args ...any) error {
		return fmt.Errorf("%s: parameter %q should be %d by %d, but %s", f.path, parameter, rows, cols, fmt.Sprintf(stored, args...))
	}
	if whole := f.objects[f.bindings[parameter].Object]; whole != nil && (runs[0].parent.Rows != rows || runs[0].parent.Cols != cols) {
		return nil, mismatch("has shape %v", whole.Shape)
	}
	if cols <= 0 || total%int64(cols) != 0 || total/int64(cols) != int64(rows) {
		return nil, mismatch("has %d elements", total)
	}
	views := make([]quant.Matrix, len(runs))
	for i, r := range runs {
		var ok bool
		if views[i], ok = r.asRows(cols); !ok {
			return nil, mismatch("elements %d to %d of object %q are not whole rows of that length", r.Begin, r.End, r.Object)
		}
	}
	return views, nil
}

func (r run) asRows(cols int) (quant.Matrix, bool) {
	m, begin, end := r.parent, int(r.Begin), int(r.End)
	switch {
	case (end-begin)%cols != 0:
		return m, false
	case m.Format.GroupSize() == 0: // plain words can be cut anywhere
		word := m.Format.Bits() / 8
		return quant.Matrix{Format: m.Format, Rows: (end - begin) / cols, Cols: cols, Base: m.Base[begin*word : end*word]}, true
	case m.Cols != cols || begin%cols != 0:
		return m, false
	}
	return m.Slice(begin/cols, end/cols), true
}

// Values returns the decoded elements of a parameter, in C order.
func (f *File) Values(parameter string) ([]float32, error) {
	runs, total, err := f.runs(parameter)
	if err != nil {
		return nil, err
	}
	if f.repeats(runs) {
		return nil, fmt.Errorf("%s: parameter %q uses its stored rows too many times: decoding it would repeat over %d elements; convert the model again",
			f.path, parameter, maxRepeated)
	}
	values := make([]float32, total)
	rest := values
	for _, r := range runs {
		r.decode(rest)
		rest = rest[r.End-r.Begin:]
	}
	return values, nil
}

// repeats reports whether decoding the runs would go beyond maxRepeated.
func (f *File) repeats(runs []run) bool {
	spare, counted := int64(maxRepeated), map[string]bool{}
	for _, r := range runs {
		if !counted[r.Object] {
			spare += f.objects[r.Object].Elements()
		}
		counted[r.Object] = true
		row := int64(1) // plain words are decoded one by one
		if r.parent.Format.GroupSize() > 0 {
			row = int64(r.parent.Cols)
		}
		if spare -= roundUp(r.End, row) - r.Begin/row*row; spare < 0 {
			return true
		}
	}
	return false
}

func (r run) decode(dst []float32) {
	if r.parent.Format.GroupSize() == 0 {
		row, _ := r.asRows(int(r.End - r.Begin))
		row.DecodeRow(dst, 0)
		return
	}
	cols := r.parent.Cols
	row := make([]float32, cols)
	for at, end := int(r.Begin), int(r.End); at < end; {
		r.parent.DecodeRow(row, at/cols)
		n := copy(dst[:end-at], row[at%cols:])
		at, dst = at+n, dst[n:]
	}
}
