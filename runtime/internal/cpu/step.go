package cpu

import "ninferkit/runtime/internal/backend"

// column is one token of the current step.
type column struct {
	span   *backend.Span
	offset int // within the span
}

// index returns the token's place in its sequence.
func (c column) index() int { return c.span.Start + c.offset }

// begin makes step current.
func (b *Backend) begin(step *backend.Step) {
	b.step, b.err = step, nil
	b.columns, b.outputs, b.draws, b.drawn = b.columns[:0], b.outputs[:0], b.draws[:0], b.drawn[:0]
	for i := range step.Spans {
		span := &step.Spans[i]
		for offset := range span.Tokens {
			if offset >= len(span.Tokens)-span.Outputs {
				b.outputs = append(b.outputs, len(b.columns))
			}
			b.columns = append(b.columns, column{span, offset})
		}
		if len(span.Draws) > 0 {
			b.draws = append(b.draws, draws{span: span, output: len(b.outputs) - len(span.Draws), result: len(b.drawn)})
		}
		for range span.Draws {
			b.drawn = append(b.drawn, backend.NoToken)
		}
	}
}

// span returns the step's span i and the number of its first column.
func (b *Backend) span(i int) (span *backend.Span, first int) {
	for j := range i {
		first += len(b.step.Spans[j].Tokens)
	}
	return &b.step.Spans[i], first
}
