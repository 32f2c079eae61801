package conformance

import (
	"strings"

	"ninferkit/runtime/internal/backend"
)

// testRefusals checks that a step beyond the limits issues nothing and harms no later step.
func testRefusals(h *harness) {
	a := h.newAttention(attentionCase{heads: 2, kvHeads: 1, dim: 64, axes: 1})
	s := h.newSession(a.mixer)
	s.feed(1, 3)
	for want, spoil := range map[string]func(step *backend.Step, span *backend.Span){
		"at least one span":   func(step *backend.Step, _ *backend.Span) { step.Spans = nil },
		"both use slot 0":     func(step *backend.Step, span *backend.Span) { step.Spans = append(step.Spans, *span) },
		"301 columns":         func(_ *backend.Step, span *backend.Span) { span.Tokens = make([]int32, 301) },
		"no tokens":           func(_ *backend.Step, span *backend.Span) { span.Tokens = nil },
		"step of 21 outputs":  func(_ *backend.Step, span *backend.Span) { span.Outputs = 21 },
		"19 outputs for 18":   func(_ *backend.Step, span *backend.Span) { span.Outputs = 19 },
		"0 outputs to draw":   func(_ *backend.Step, span *backend.Span) { span.Draws = make([]backend.Draw, 1) },
		"draws 17 tokens":     func(_ *backend.Step, span *backend.Span) { span.Outputs, span.Draws = 17, make([]backend.Draw, 17) },
		"draws nothing":       func(_ *backend.Step, span *backend.Span) { span.ResetCounts = true },
		"slot 5":              func(_ *backend.Step, span *backend.Span) { span.Slot = 5 },
		"context of 4200":     func(_ *backend.Step, span *backend.Span) { span.Start = 4183 },
		"1 positions":         func(_ *backend.Step, span *backend.Span) { span.Positions = make([][3]int32, 1) },
		"page 96":             func(_ *backend.Step, span *backend.Span) { span.Pages[0] = 96 },
		"1 pages do not hold": func(_ *backend.Step, span *backend.Span) { span.Start = 47 },
		"at most 16 tokens":   func(_ *backend.Step, span *backend.Span) { span.Tentative = true },
		"cannot be replayed":  func(_ *backend.Step, span *backend.Span) { span.Replay = 1 },
	} {
		step := freshStep(18)
		spoil(step, &step.Spans[0])
		program := programOf(func() { h.Errorf("the step that should fail with %q was issued", want) })
		if _, err := h.backend.Run(step, program); err == nil || !strings.Contains(err.Error(), want) {
			h.Errorf("got error %v, want one with %q", err, want)
		}
		s.feed(1, 1)
	}
}
