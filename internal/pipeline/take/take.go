// Package take gives a parameter's values as a reader, whichever part of a
// checkpoint's tensor or of an artifact's objects they are.
//
// Start with [From]; [Stored] first makes an artifact's parameter look like a
// tensor. Only a convolution is read here. All else is read when its reader is.
package take

import (
	"fmt"
	"io"

	"ninferkit/internal/arch"
	"ninferkit/internal/checkpoint"
)

// A View is some of a tensor's values.
type View struct {
	Data    *io.SectionReader
	Encoded *checkpoint.Encoded // the same rows as stored words, if there are any
	Label   string              // says which, spelled as in NInfer's reports
}

// Whole returns all of a tensor of the source at location.
func Whole(w *checkpoint.Weight, location string) View {
	return View{w.Values, w.Encoded, location + ":" + w.Name}
}

// From returns the values that a parameter takes from a checkpoint's tensor.
func From(w *checkpoint.Weight, location string, from arch.Source, shortlist []int32) (View, error) {
	v, rows, valueBytes := Whole(w, location), from.Rows(), int64(w.DType.Size())
	if len(from.Shape) != 2 {
		begin, end := int64(0), v.Data.Size()
		if len(from.Spans) == 1 {
			rowBytes := end / rows
			begin, end, from.Spans = from.Spans[0].Begin*rowBytes, from.Spans[0].End*rowBytes, nil
		}
		v = View{Data: io.NewSectionReader(v.Data, begin, end-begin), Label: fmt.Sprintf("%s[%d:%d]", v.Label, begin/valueBytes, end/valueBytes)}
	}
	switch {
	case from.Transposed:
		data, err := transpose(v.Data, rows, valueBytes)
		return View{Data: data, Label: fmt.Sprintf("transpose(%s,(2, 0, 1))", v.Label)}, err
	case from.Shortlist:
		taken := v.Rows(rows, spansOf(shortlist))
		taken.Label = rowsLabel(v.Label, len(shortlist), int64(len(shortlist)))
		return taken, nil
	case len(from.Spans) > 0:
		return v.Rows(rows, from.Spans), nil
	}
	return v, nil
}

// Rows returns runs of a view that has total rows.
func (v View) Rows(total int64, spans []arch.Span) View {
	taken := View{Data: gather(v.Data, total, spans)}
	taken.Label = rowsLabel(v.Label, len(spans), taken.Data.Size()/(v.Data.Size()/total))
	if v.Encoded != nil {
		taken.Encoded = new(*v.Encoded)
		for _, plane := range taken.Encoded.Planes() {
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
