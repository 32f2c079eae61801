package cpu

import (
	"fmt"

	"ninferkit/runtime/internal/backend"
)

// buffer holds FP32 activations, one column after another.
type buffer struct {
	kind   backend.BufferKind
	width  int
	values []float32 // [columns, width]
}

func (x *buffer) column(i int) []float32 { return x.values[i*x.width:][:x.width] }

// NewBuffer implements [backend.Memory].
func (b *Backend) NewBuffer(kind backend.BufferKind, width int) (backend.Buffer, error) {
	columns := b.limits.Columns
	if kind == backend.PerOutput {
		columns = b.limits.Outputs
	}
	return b.newBuffer(kind, columns, width)
}

func (b *Backend) newBuffer(kind backend.BufferKind, columns, width int) (*buffer, error) {
	values, err := reserve[float32](&b.arena, columns, width)
	if err != nil {
		return nil, err
	}
	return &buffer{kind, width, values}, nil
}

// Write implements [backend.Memory].
func (b *Backend) Write(dst backend.Buffer, values []float32) error {
	stored, err := b.leading(dst.(*buffer), len(values))
	copy(stored, values)
	return err
}

// Read implements [backend.Memory].
func (b *Backend) Read(dst []float32, src backend.Buffer) error {
	stored, err := b.leading(src.(*buffer), len(dst))
	copy(dst, stored)
	return err
}

// leading returns the first n values of x, which must be whole columns.
func (b *Backend) leading(x *buffer, n int) ([]float32, error) {
	if b.closed {
		return nil, errClosed
	}
	if n > len(x.values) || n%x.width != 0 {
		return nil, fmt.Errorf("%d values are not whole columns of a buffer of %d columns by %d", n, len(x.values)/x.width, x.width)
	}
	return x.values[:n], nil
}

// columnsOf returns the number of x's columns that the current step uses.
func (b *Backend) columnsOf(x *buffer) int {
	if x.kind == backend.PerOutput {
		return len(b.outputs)
	}
	return len(b.columns)
}

// Gather implements [backend.Stages].
func (b *Backend) Gather(out, x backend.Buffer) {
	for i, c := range b.outputs {
		copy(out.(*buffer).column(i), x.(*buffer).column(c))
	}
}

// Fetch implements [backend.Stages].
func (b *Backend) Fetch(out, src backend.Buffer) {
	from := src.(*buffer)
	for c, at := range b.columns {
		source := at.span.Source + at.offset
		if source < 0 || source >= len(from.values)/from.width {
			b.fail("column %d cannot be fetched from a buffer of %d columns", source, len(from.values)/from.width)
			return
		}
		copy(out.(*buffer).column(c), from.column(source))
	}
}
