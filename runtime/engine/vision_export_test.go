package engine

import (
	"context"
	"slices"
)

// LastLogits is Score for the last count tokens of a prompt with media.
func (e *Engine) LastLogits(ctx context.Context, request Request, count int) (rows [][]float32, err error) {
	seq := newSequence(ctx, request)
	seq.scoring = &scoring{first: len(request.Prompt) - count, visit: func(_ int, logits []float32) error {
		rows = append(rows, slices.Clone(logits))
		return nil
	}}
	if err := e.attachMedia(seq); err != nil {
		return nil, err
	}
	if err := e.scheduler.submit(seq); err != nil {
		return nil, err
	}
	_, err = seq.Wait()
	return rows, err
}
