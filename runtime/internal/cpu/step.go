package cpu

import (
	"errors"
	"fmt"

	"ninferkit/runtime/internal/backend"
)

// column is one token of the current step.
type column struct {
	span   *backend.Span
	offset int // within the span
}

// index returns the token's place in its sequence.
func (c column) index() int { return c.span.Start + c.offset }

// checkStep refuses a step that would reach outside what the limits reserved.
func (b *Backend) checkStep(step *backend.Step) error {
	shape := step.Shape()
	switch {
	case shape.Spans == 0:
		return errors.New("a step needs at least one span")
	case shape.Columns > b.limits.Columns:
		return fmt.Errorf("a step of %d columns exceeds the limit of %d", shape.Columns, b.limits.Columns)
	case shape.Outputs > b.limits.Outputs:
		return fmt.Errorf("a step of %d outputs exceeds the limit of %d", shape.Outputs, b.limits.Outputs)
	}
	for i := range step.Spans {
		if err := b.checkSpan(&step.Spans[i]); err != nil {
			return fmt.Errorf("span %d: %w", i, err)
		}
		for j := range i {
			if slot := step.Spans[i].Slot; slot == step.Spans[j].Slot {
				return fmt.Errorf("spans %d and %d both use slot %d", j, i, slot)
			}
		}
	}
	return nil
}

func (b *Backend) checkSpan(span *backend.Span) error {
	n := len(span.Tokens)
	switch {
	case n == 0:
		return errors.New("it has no tokens")
	case span.Slot < 0 || span.Slot >= b.limits.Slots:
		return fmt.Errorf("slot %d is not among the %d slots", span.Slot, b.limits.Slots)
	case span.Start < 0 || span.Start > b.limits.Context-n:
		return fmt.Errorf("%d tokens from index %d do not fit a context of %d", n, span.Start, b.limits.Context)
	case span.Positions != nil && len(span.Positions) != n:
		return fmt.Errorf("it has %d positions for %d tokens", len(span.Positions), n)
	case span.Outputs < 0 || span.Outputs > n:
		return fmt.Errorf("it has %d outputs for %d tokens", span.Outputs, n)
	case len(span.Draws) > span.Outputs:
		return fmt.Errorf("it asks for %d tokens but has %d outputs to draw from", len(span.Draws), span.Outputs)
	case len(span.Draws) == 0 && (len(span.Counted) > 0 || span.ResetCounts):
		return errors.New("it changes its slot's counts but draws nothing")
	case span.Tentative && n > backend.MaxTentative:
		return fmt.Errorf("a tentative span has at most %d tokens, not %d", backend.MaxTentative, n)
	case span.Replay < 0 || span.Replay > span.Start:
		return fmt.Errorf("%d tokens before index %d cannot be replayed", span.Replay, span.Start)
	}
	for _, page := range span.Pages {
		if page < 0 || int(page) >= b.limits.Pages {
			return fmt.Errorf("page %d is not among the %d pages", page, b.limits.Pages)
		}
	}
	return nil
}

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
