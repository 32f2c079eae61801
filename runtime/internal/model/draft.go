package model

import "ninferkit/runtime/internal/backend"

// A Lane tells the drafter what became of one span of the last step.
type Lane struct {
	Span *backend.Span
	// Next holds the token that follows each of the span's columns that stand, as
	// far as it is known. Embeddings is to Next what Run's is to a step's tokens.
	Next       []int32
	Embeddings []float32
	// Recalled marks the span of a [Model.Recall].
	Recalled bool
	// RopeDelta is what the positions of generated tokens add to their indices.
	RopeDelta int32

	// Want is the number of drafts to append to Drafts. They follow Next.
	Want   int
	Drafts []int32
}

// anchor returns the index and the id of the token that the drafts follow.
func (l *Lane) anchor() (int, int32) { return l.Span.Start + len(l.Next), l.Next[len(l.Next)-1] }

type drafter interface {
	draft(lanes []Lane) error
}

// Draft brings the drafter's cache up to date with the last step, which has a lane
// for each span, and makes the drafts that are wanted. It must follow each Run or
// Recall of a sequence that will want drafts, and it overwrites that step's outputs.
//
// A span's pages must reach DraftTokens past the token that its drafts follow.
func (m *Model) Draft(lanes []Lane) error { return m.drafter.draft(lanes) }

// NonFiniteDrafts counts the drafts made from logits that were not finite. Any goroutine may call it.
func (m *Model) NonFiniteDrafts() int64 {
	if m.draftHead == nil {
		return 0
	}
	return m.draftHead.nonFinite.Load()
}

// argmaxes are greedy draws without penalties.
var argmaxes = func() (draws [backend.MaxTentative]backend.Draw) {
	for i := range draws {
		draws[i].TopK = 1
	}
	return draws
}()
