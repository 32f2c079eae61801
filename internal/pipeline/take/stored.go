package take

import (
	"fmt"
	"io"

	"ninferkit/format"
	"ninferkit/format/quant"
	"ninferkit/internal/arch"
	"ninferkit/internal/artifact"
	"ninferkit/internal/checkpoint"
)

var directTypes = map[quant.Format]quant.DType{quant.BF16: quant.DTypeBF16, quant.FP32: quant.DTypeF32, quant.Int32: quant.DTypeI32}

// Stored presents an artifact's parameter as if it were a checkpoint's tensor.
func Stored(file *format.File, pieces []artifact.Piece, t arch.Tensor) (*checkpoint.Weight, error) {
	first, cols := pieces[0].Format, t.Shape[len(t.Shape)-1]
	uniform, wholeRows := true, len(t.Shape) == 2
	var values []*io.SectionReader
	var planes [3][]*io.SectionReader
	w := &checkpoint.Weight{Name: t.Name, DType: quant.DTypeF32, Bits: first.Bits()}
	for _, piece := range pieces {
		object, err := storedPlanes(file, piece.Object)
		if err != nil {
			return nil, fmt.Errorf("parameter %q: %w", t.Name, err)
		}
		uniform = uniform && piece.Format == first
		wholeRows = wholeRows && int64(object.Cols) == cols && piece.Begin%cols == 0 && piece.End%cols == 0
		run, total := []arch.Span{{Begin: piece.Begin, End: piece.End}}, piece.Elements()
		values = append(values, gather(object.Values(), total, run))
		if !artifact.Direct(piece.Format) { // its planes can be cut only between rows
			w.Form, run, total = string(piece.Format), []arch.Span{{Begin: piece.Begin / cols, End: piece.End / cols}}, max(total/cols, 1)
		}
		for i, plane := range object.Planes() {
			planes[i] = append(planes[i], gather(*plane, total, run))
		}
	}
	w.Values = join(values)
	if dtype, direct := directTypes[first]; uniform && direct {
		w.DType, w.Values = dtype, join(planes[0])
	} else if uniform && wholeRows {
		w.Encoded = &checkpoint.Encoded{Format: first, Cols: int(cols), Base: join(planes[0]), High: join(planes[1]), Scales: join(planes[2])}
	}
	return w, nil
}

func storedPlanes(file *format.File, object *format.Object) (*checkpoint.Encoded, error) {
	p, err := object.Format.Planes(object.Shape)
	if err != nil || object.Format == quant.NVFP4 {
		return nil, fmt.Errorf("%s cannot be taken from an artifact; take it from the checkpoint that it was made of", object.Format)
	}
	data, err := file.Section(object.ID)
	if err != nil {
		return nil, err
	}
	plane := func(plane quant.Plane) *io.SectionReader {
		return io.NewSectionReader(data, plane.Offset, int64(p.Rows)*plane.RowBytes)
	}
	return &checkpoint.Encoded{Format: object.Format, Cols: p.Cols, Base: plane(p.Base), High: plane(p.High), Scales: plane(p.Scales)}, nil
}
