package model

import (
	"fmt"
	"sync/atomic"

	"ninferkit/internal/arch"
	"ninferkit/runtime/internal/backend"
)

// A head turns the output columns of a residual stream into logits and tokens.
type head struct {
	matrix  backend.Matrix
	sampler backend.Sampler
	rows    int     // how many of them may be drawn
	ids     []int32 // the token of each row; nil if that is its number

	final  backend.Buffer // [outputs, hidden], before the norm
	logits backend.Buffer // [outputs, rows of the matrix]

	nonFinite atomic.Int64 // drafts from logits that were not finite
}

func (h *head) forward(b backend.Backend, step *backend.Step, x backend.Buffer, norm backend.Norm) {
	shape := step.Shape()
	if shape.Outputs > 0 {
		b.Gather(h.final, x)
		b.NormProject(h.logits, h.final, norm, h.matrix)
	}
	if shape.Draws > 0 {
		b.Sample(h.logits, h.sampler)
	}
}

// draft returns the token of a drawn row. Logits that are not finite give a
// worthless draft: a broken drafter costs speed, and shows in its acceptance.
func (h *head) draft(row int32) int32 {
	if row == backend.NoToken {
		h.nonFinite.Add(1)
		row = 0
	}
	if h.ids != nil {
		return h.ids[row]
	}
	return row
}

func (l *loader) head(name string, rows int) *head {
	return &head{
		matrix:  made(l, l.backend.NewMatrix, l.rows(name)),
		sampler: made(l, l.backend.NewSampler, rows),
		rows:    rows,
		final:   l.buffer("final", backend.PerOutput, l.text.Hidden),
		logits:  l.buffer("logits", backend.PerOutput, int(l.shapes[name][0])),
	}
}

// draftHead returns the proposal head, or without one the model's own. Drafts
// neither read nor change its counts.
func (l *loader) draftHead(m *Model, proposal *arch.Proposal) *head {
	switch {
	case proposal == nil:
		return m.head
	case !proposal.Indexed:
		return l.head(arch.ProposalHead, m.head.rows)
	}
	h := l.head(arch.ProposalHead, proposal.Rows)
	for row, id := range l.values(arch.ProposalTokenIDs) {
		if valid := id >= 0 && id < float32(m.head.rows); !valid {
			l.fail(fmt.Errorf("row %d of the proposal head is for token %v, but the tokenizer has %d; convert the model again, or draft with the full head",
				row, id, m.head.rows))
			break
		}
		h.ids = append(h.ids, int32(id))
	}
	return h
}
