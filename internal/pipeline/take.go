package pipeline

import (
	"bytes"
	"fmt"
	"io"
	"sort"

	"ninferkit/internal/arch"
	"ninferkit/internal/checkpoint"
)

// A view is some of a tensor's values, with a label that says which. The
// labels are spelled as in NInfer's reports.
type view struct {
	data    *io.SectionReader
	encoded *checkpoint.Encoded // the same rows as stored words, if there are any
	label   string
}

// take returns the values that a parameter takes from its tensor.
func take(s supply, shortlist []int32) (view, error) {
	from := s.from
	v := view{s.Values, s.Encoded, s.source.location + ":" + s.Name}
	rows, valueBytes := from.Rows(), int64(s.DType.Size())
	if len(from.Shape) != 2 && s.source.artifact == nil {
		begin, end := int64(0), v.data.Size()
		if len(from.Spans) == 1 {
			rowBytes := end / rows
			begin, end, from.Spans = from.Spans[0].Begin*rowBytes, from.Spans[0].End*rowBytes, nil
		}
		v = view{data: io.NewSectionReader(v.data, begin, end-begin), label: fmt.Sprintf("%s[%d:%d]", v.label, begin/valueBytes, end/valueBytes)}
	}
	switch {
	case from.Transposed:
		data, err := transpose(v.data, rows, valueBytes)
		return view{data: data, label: fmt.Sprintf("transpose(%s,(2, 0, 1))", v.label)}, err
	case from.Shortlist:
		taken := v.rows(rows, spansOf(shortlist))
		taken.label = rowsLabel(v.label, len(shortlist), int64(len(shortlist)))
		return taken, nil
	case len(from.Spans) > 0:
		return v.rows(rows, from.Spans), nil
	}
	return v, nil
}

// rows returns runs of a view that has total rows.
func (v view) rows(total int64, spans []arch.Span) view {
	taken := view{data: gather(v.data, total, spans)}
	taken.label = rowsLabel(v.label, len(spans), taken.data.Size()/(v.data.Size()/total))
	if v.encoded != nil {
		taken.encoded = new(*v.encoded)
		for _, plane := range taken.encoded.Planes() {
			if *plane != nil {
				*plane = gather(*plane, total, spans)
			}
		}
	}
	return taken
}

func rowsLabel(label string, spans int, rows int64) string {
	return fmt.Sprintf("rows(%s, %d spans, %d rows)", label, spans, rows)
}

// gather returns runs of data's rows, of which there are total, one after another.
func gather(data *io.SectionReader, total int64, spans []arch.Span) *io.SectionReader {
	rowBytes := data.Size() / total
	pieces := make([]*io.SectionReader, len(spans))
	for i, span := range spans {
		pieces[i] = io.NewSectionReader(data, span.Begin*rowBytes, (span.End-span.Begin)*rowBytes)
	}
	return join(pieces)
}

// joined reads pieces as if they lay one after another.
type joined struct {
	pieces []*io.SectionReader
	ends   []int64
}

func join(pieces []*io.SectionReader) *io.SectionReader {
	if len(pieces) == 1 {
		return pieces[0]
	}
	j := &joined{pieces, make([]int64, len(pieces))}
	var size int64
	for i, piece := range pieces {
		size += piece.Size()
		j.ends[i] = size
	}
	return io.NewSectionReader(j, 0, size)
}

// ReadAt relies on the SectionReader around it to keep reads in range.
func (j *joined) ReadAt(p []byte, offset int64) (n int, err error) {
	for i := sort.Search(len(j.ends), func(i int) bool { return j.ends[i] > offset }); n < len(p); i++ {
		left := j.ends[i] - offset - int64(n)
		part := p[n:][:min(left, int64(len(p)-n))]
		read, err := j.pieces[i].ReadAt(part, j.pieces[i].Size()-left)
		if n += read; read < len(part) {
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
