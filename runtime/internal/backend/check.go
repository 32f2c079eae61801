package backend

import (
	"errors"
	"fmt"
)

// Check refuses a step that would reach outside what the limits reserved. On a GPU
// that would end every request, or spoil another's cache.
func (l Limits) Check(step *Step) error {
	shape := step.Shape()
	switch {
	case shape.Spans == 0:
		return errors.New("a step needs at least one span")
	case shape.Columns > l.Columns:
		return fmt.Errorf("a step of %d columns exceeds the limit of %d", shape.Columns, l.Columns)
	case shape.Outputs > l.Outputs:
		return fmt.Errorf("a step of %d outputs exceeds the limit of %d", shape.Outputs, l.Outputs)
	}
	for i := range step.Spans {
		if err := l.checkSpan(&step.Spans[i]); err != nil {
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

func (l Limits) checkSpan(span *Span) error {
	n := len(span.Tokens)
	switch {
	case n == 0:
		return errors.New("it has no tokens")
	case span.Slot < 0 || span.Slot >= l.Slots:
		return fmt.Errorf("slot %d is not among the %d slots", span.Slot, l.Slots)
	case span.Start < 0 || span.Start > l.Context-n:
		return fmt.Errorf("%d tokens from index %d do not fit a context of %d", n, span.Start, l.Context)
	case span.Positions != nil && len(span.Positions) != n:
		return fmt.Errorf("it has %d positions for %d tokens", len(span.Positions), n)
	case span.Outputs < 0 || span.Outputs > n:
		return fmt.Errorf("it has %d outputs for %d tokens", span.Outputs, n)
	case len(span.Draws) > span.Outputs:
		return fmt.Errorf("it asks for %d tokens but has %d outputs to draw from", len(span.Draws), span.Outputs)
	case len(span.Draws) == 0 && (len(span.Counted) > 0 || span.ResetCounts):
		return errors.New("it changes its slot's counts but draws nothing")
	case max(len(span.Draws), len(span.Counted)) > MaxTentative:
		return fmt.Errorf("it draws %d tokens and counts %d; the limit for each is %d", len(span.Draws), len(span.Counted), MaxTentative)
	case span.Tentative && n > MaxTentative:
		return fmt.Errorf("a tentative span has at most %d tokens, not %d", MaxTentative, n)
	case span.Replay < 0 || span.Replay > span.Start:
		return fmt.Errorf("%d tokens before index %d cannot be replayed", span.Replay, span.Start)
	case len(span.Pages)*PageTokens < span.Start+n:
		return fmt.Errorf("%d pages do not hold %d tokens", len(span.Pages), span.Start+n)
	}
	for _, page := range span.Pages {
		if page < 0 || int(page) >= l.Pages {
			return fmt.Errorf("page %d is not among the %d pages", page, l.Pages)
		}
	}
	return nil
}
