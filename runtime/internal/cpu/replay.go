package cpu

import (
	"fmt"

	"ninferkit/runtime/internal/backend"
)

// recurrentToken is all that a DeltaNet needs to advance through a token.
type recurrentToken struct {
	input     []float32 // a column of the stage's input
	convolved []float32 // its channels after the convolution and silu
}

// token returns column c of the step.
func (j *deltaNetJob) token(c int) recurrentToken {
	return recurrentToken{j.in.column(c), j.convolved[c*j.Channels():][:j.Channels()]}
}

func (l *deltaNetLayer) recordSize() int { return l.InputWidth() + l.Channels() }

// record returns column t of a slot's tentative span.
func (l *deltaNetLayer) record(slot, t int) recurrentToken {
	record := l.records[(slot*backend.MaxTentative+t)*l.recordSize():][:l.recordSize()]
	return recurrentToken{record[:l.InputWidth()], record[l.InputWidth():]}
}

// keepRecord replaces the record of a span's slot, which has been replayed by now.
func (j *deltaNetJob) keepRecord(span *backend.Span, first int) {
	j.recorded[span.Slot] = 0
	if !span.Tentative {
		return
	}
	j.recorded[span.Slot] = len(span.Tokens)
	for t := range span.Tokens {
		dst, src := j.record(span.Slot, t), j.token(first+t)
		copy(dst.input, src.input)
		copy(dst.convolved, src.convolved)
	}
}

// CopySlot implements [backend.Memory].
func (b *Backend) CopySlot(dst, src int) error {
	if b.closed {
		return errClosed
	}
	if min(dst, src) < 0 || max(dst, src) >= b.limits.Slots {
		return fmt.Errorf("cannot copy slot %d to slot %d: there are %d", src, dst, b.limits.Slots)
	}
	for _, l := range b.deltaNets {
		copyPart(l.states, l.ValueHeads*l.KeyDim*l.width, dst, src)
		copyPart(l.history, (l.Taps-1)*l.Channels(), dst, src)
		l.recorded[dst] = l.recorded[src]
		for t := range l.recorded[src] {
			copyPart(l.records, l.recordSize(), dst*backend.MaxTentative+t, src*backend.MaxTentative+t)
		}
	}
	return nil
}

// copyPart copies within an array whose parts have the given size.
func copyPart[T any](array []T, size, dst, src int) {
	copy(array[dst*size:][:size], array[src*size:])
}
