package take

import (
	"bytes"
	"fmt"
	"io"
	"sort"

	"ninferkit/internal/arch"
)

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
