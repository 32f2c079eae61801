package pipeline

import (
	"bytes"
	"fmt"
	"io"
	"sort"

	"ninferkit/format/quant"
	"ninferkit/internal/arch"
)

// A view is some of a tensor's values, with a label that says which. The
// labels are spelled as in NInfer's reports.
type view struct {
	data  *io.SectionReader
	label string
}

// take returns the values that a parameter takes from its tensor.
func take(tensor found, from arch.Source, shortlist []int32) (view, error) {
	v := view{tensor.Data, tensor.source.location + ":" + tensor.Name}
	rows, valueBytes := from.Rows(), int64(quant.DType(tensor.DType).Size())
	if len(tensor.Shape) != 2 {
		begin, end := int64(0), v.data.Size()
		if len(from.Spans) == 1 {
			rowBytes := end / rows
			begin, end, from.Spans = from.Spans[0].Begin*rowBytes, from.Spans[0].End*rowBytes, nil
		}
		v = view{io.NewSectionReader(v.data, begin, end-begin), fmt.Sprintf("%s[%d:%d]", v.label, begin/valueBytes, end/valueBytes)}
	}
	switch {
	case from.Transposed:
		data, err := transpose(v.data, rows, valueBytes)
		return view{data, fmt.Sprintf("transpose(%s,(2, 0, 1))", v.label)}, err
	case from.Shortlist:
		return view{gather(v.data, v.data.Size()/rows, spansOf(shortlist)), rowsLabel(v.label, len(shortlist), int64(len(shortlist)))}, nil
	case len(from.Spans) > 0:
		return v.rows(rows, from.Spans), nil
	}
	return v, nil
}

// rows returns runs of a view that has total rows.
func (v view) rows(total int64, spans []arch.Span) view {
	rowBytes := v.data.Size() / total
	data := gather(v.data, rowBytes, spans)
	return view{data, rowsLabel(v.label, len(spans), data.Size()/rowBytes)}
}

func rowsLabel(label string, spans int, rows int64) string {
	return fmt.Sprintf("rows(%s, %d spans, %d rows)", label, spans, rows)
}

// gathered reads runs of a tensor's rows as if they lay one after another.
type gathered struct {
	tensor   io.ReaderAt
	rowBytes int64
	spans    []arch.Span
	ends     []int64 // of each span, in gathered bytes
}

func gather(tensor io.ReaderAt, rowBytes int64, spans []arch.Span) *io.SectionReader {
	g := &gathered{tensor: tensor, rowBytes: rowBytes, spans: spans, ends: make([]int64, len(spans))}
	var size int64
	for i, span := range spans {
		size += (span.End - span.Begin) * rowBytes
		g.ends[i] = size
	}
	return io.NewSectionReader(g, 0, size)
}

// ReadAt relies on the SectionReader around it to keep reads in range.
func (g *gathered) ReadAt(p []byte, offset int64) (n int, err error) {
	for i := sort.Search(len(g.ends), func(i int) bool { return g.ends[i] > offset }); n < len(p); i++ {
		left := g.ends[i] - offset - int64(n)
		piece := p[n:][:min(left, int64(len(p)-n))]
		read, err := g.tensor.ReadAt(piece, g.spans[i].End*g.rowBytes-left)
		if n += read; read < len(piece) {
			return n, err
		}
	}
	return n, nil
}

// spansOf returns the rows as runs, joining neighbours so that they take one read.
func spansOf(rows []int32) []arch.Span {
	var spans []arch.Span
	for _, row := range rows {
		if last := len(spans) - 1; last >= 0 && spans[last].End == int64(row) {
			spans[last].End++
		} else {
			spans = append(spans, arch.Span{Begin: int64(row), End: int64(row) + 1})
		}
	}
	return spans
}

// transpose returns a matrix with its axes exchanged. It works in memory,
// since only convolution kernels need it and they are small.
func transpose(matrix *io.SectionReader, rows, valueBytes int64) (*io.SectionReader, error) {
	in, out := make([]byte, matrix.Size()), make([]byte, matrix.Size())
	if n, err := matrix.ReadAt(in, 0); n < len(in) {
		return nil, fmt.Errorf("read %d of %d bytes: %w", n, len(in), err)
	}
	cols := matrix.Size() / valueBytes / rows
	for row := range rows {
		for col := range cols {
			copy(out[(col*rows+row)*valueBytes:], in[(row*cols+col)*valueBytes:][:valueBytes])
		}
	}
	return io.NewSectionReader(bytes.NewReader(out), 0, matrix.Size()), nil
}
