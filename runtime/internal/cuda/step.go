package cuda

import (
	"math"

	"ninferkit/runtime/internal/backend"
)

// The twins of the records in step.cuh.
type (
	spanRecord struct {
		slot, start, firstColumn, columns, firstPage int32
	}
	columnRecord struct {
		token, span, index int32
		position           [3]int32
	}
	drawRecord struct {
		slot, output, first, topK                             int32
		temperature, topP, minP, presence, frequency, uniform float32
	}
	stepArgs struct {
		spans, columns, pages pointer
	}
)

// deviceStep is the current step as the kernels see it. Its tables lie end to end
// in one block, so one copy uploads them. The page tables come last: the other
// addresses then depend on the shape alone and can be recorded in a graph.
type deviceStep struct {
	host   []byte
	device pointer
	drawn  []int32 // page-locked; the sampler writes it directly

	shape backend.Shape
	stepArgs
	draws, outputs pointer
}

func (b *Backend) allocateStep() {
	l := b.limits
	bytes := l.Slots*(sizeOf[spanRecord]()+sizeOf[drawRecord]()+4*ceilDiv(l.Context, backend.PageTokens)) +
		l.Columns*sizeOf[columnRecord]() + l.Outputs*4
	b.step = deviceStep{
		host:   b.allocateHost(bytes),
		device: b.allocate(bytes),
		drawn:  valuesOf[int32](b.allocateHost(4 * l.Slots)),
	}
}

// table takes the next count records of the step's block, as an empty slice to
// append to, and returns their device address too.
func table[T any](s *deviceStep, used *int, count int) ([]T, pointer) {
	begin := *used
	*used += count * sizeOf[T]()
	return valuesOf[T](s.host[begin:*used])[:0], s.device.plus(begin)
}

func pagesOf(span *backend.Span) []int32 {
	return span.Pages[:min(len(span.Pages), ceilDiv(span.Start+len(span.Tokens), backend.PageTokens))]
}

func (b *Backend) uploadStep(step *backend.Step) {
	s := &b.step
	s.shape = step.Shape()
	used, pageCount := 0, 0
	for i := range step.Spans {
		pageCount += len(pagesOf(&step.Spans[i]))
	}
	spans, spansAt := table[spanRecord](s, &used, s.shape.Spans)
	columns, columnsAt := table[columnRecord](s, &used, s.shape.Columns)
	draws, drawsAt := table[drawRecord](s, &used, s.shape.Draws)
	outputs, outputsAt := table[int32](s, &used, s.shape.Outputs)
	pages, pagesAt := table[int32](s, &used, pageCount)
	s.stepArgs, s.draws, s.outputs = stepArgs{spansAt, columnsAt, pagesAt}, drawsAt, outputsAt

	for i := range step.Spans {
		span := &step.Spans[i]
		spans = append(spans, spanRecord{
			int32(span.Slot), int32(span.Start), int32(len(columns)), int32(len(span.Tokens)), int32(len(pages)),
		})
		pages = append(pages, pagesOf(span)...)
		for j, token := range span.Tokens {
			if j >= len(span.Tokens)-span.Outputs {
				outputs = append(outputs, int32(len(columns)))
			}
			columns = append(columns, columnRecord{token, int32(i), int32(span.Start + j), span.Position(j)})
		}
		if d := span.Draw; d != nil {
			draws = append(draws, drawRecord{
				int32(span.Slot), int32(len(outputs) - 1), flag(d.First), int32(min(d.TopK, math.MaxInt32)),
				d.Temperature, d.TopP, d.MinP, d.Presence, d.Frequency, d.Uniform,
			})
		}
	}
	b.copyIn(s.device, s.host[:used])
}
