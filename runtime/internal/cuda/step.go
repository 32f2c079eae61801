package cuda

import (
	"math"
	"unsafe"

	"ninferkit/runtime/internal/backend"
)

// The twins of the records in step.cuh.
type (
	spanRecord struct {
		slot, start, firstColumn, columns, firstPage int32
		source, tentative, replay                    int32
		resetCounts, countedCount                    int32
		counted                                      [backend.MaxTentative]int32
	}
	columnRecord struct {
		token, span, index int32
		position           [3]int32
	}
	drawRecord struct {
		slot, output, mask, firstDraft, drafts, topK          int32
		temperature, topP, minP, presence, frequency, uniform float32
	}
	stepArgs struct {
		spans, columns, pages pointer
	}
)

// deviceStep is the current step as the kernels see it. Its tables lie end to end
// in one block, so one copy uploads them. The page tables and masks come last: the
// other addresses then depend on the shape alone and can be recorded in a graph.
type deviceStep struct {
	host      []byte
	device    scratch
	maskWords int
	drawn     []int32 // page-locked; the sampler writes it directly

	shape       backend.Shape
	longestSpan int
	stepArgs
	draws, outputs pointer
}

// allocateStep makes room for any step whose masks have up to maskWords words.
func (b *Backend) allocateStep(maskWords int) {
	l, s := b.limits, &b.step
	bytes := l.Slots*(sizeOf[spanRecord]()+4*ceilDiv(l.Context, backend.PageTokens)) +
		l.Columns*sizeOf[columnRecord]() + l.Outputs*(4+sizeOf[drawRecord]()+4*maskWords)
	if bytes <= len(s.host) {
		return
	}
	b.reserve(&s.device, bytes)
	b.freeHost(unsafe.SliceData(s.host))
	s.host, s.maskWords = b.allocateHost(bytes), maskWords
	if s.drawn == nil {
		s.drawn = valuesOf[int32](b.allocateHost(4 * l.Outputs))
	}
}

// table takes the next count records of the step's block, as an empty slice to
// append to, and returns their device address too.
func table[T any](s *deviceStep, used *int, count int) ([]T, pointer) {
	begin := *used
	*used += count * sizeOf[T]()
	return valuesOf[T](s.host[begin:])[:0], s.device.at.plus(begin)
}

func pagesOf(span *backend.Span) []int32 {
	return span.Pages[:min(len(span.Pages), ceilDiv(span.Start+len(span.Tokens), backend.PageTokens))]
}

func recordOf(span *backend.Span, firstColumn, firstPage int) spanRecord {
	record := spanRecord{
		slot: int32(span.Slot), start: int32(span.Start), source: int32(span.Source),
		firstColumn: int32(firstColumn), columns: int32(len(span.Tokens)), firstPage: int32(firstPage),
		tentative: flag(span.Tentative), replay: int32(span.Replay), resetCounts: flag(span.ResetCounts),
	}
	record.countedCount = int32(copy(record.counted[:], span.Counted))
	return record
}

func (b *Backend) uploadStep(step *backend.Step) {
	s := &b.step
	s.shape, s.longestSpan = step.Shape(), 0
	used := 0
	spans, spansAt := table[spanRecord](s, &used, s.shape.Spans)
	columns, columnsAt := table[columnRecord](s, &used, s.shape.Columns)
	draws, drawsAt := table[drawRecord](s, &used, s.shape.Draws)
	outputs, outputsAt := table[int32](s, &used, s.shape.Outputs)
	pages, pagesAt := table[int32](s, &used, 0)
	s.stepArgs, s.draws, s.outputs = stepArgs{spansAt, columnsAt, pagesAt}, drawsAt, outputsAt

	for i := range step.Spans {
		span := &step.Spans[i]
		s.longestSpan = max(s.longestSpan, len(span.Tokens))
		spans = append(spans, recordOf(span, len(columns), len(pages)))
		pages = append(pages, pagesOf(span)...)
		for j, token := range span.Tokens {
			if j >= len(span.Tokens)-span.Outputs {
				outputs = append(outputs, int32(len(columns)))
			}
			columns = append(columns, columnRecord{token, int32(i), int32(span.Start + j), span.Position(j)})
		}
		for j, d := range span.Draws {
			mask := -1
			if d.Mask != nil {
				mask = len(pages)
				pages = append(pages, valuesOf[int32](bytesOf(d.Mask[:min(len(d.Mask), s.maskWords)]))...)
			}
			later := len(span.Draws) - j
			draws = append(draws, drawRecord{
				int32(span.Slot), int32(len(outputs) - later), int32(mask),
				int32(len(columns) - len(span.Draws) + 1), int32(j), int32(min(d.TopK, math.MaxInt32)),
				d.Temperature, d.TopP, d.MinP, d.Presence, d.Frequency, d.Uniform,
			})
		}
	}
	b.copyIn(s.device.at, s.host[:used+4*len(pages)])
}
