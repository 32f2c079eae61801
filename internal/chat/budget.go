package chat

// wrapUp is the text with which Qwen's models were taught to stop thinking.
const wrapUp = "\n\n Considering the limited time by the user, I have to give the solution based on the thinking directly now.\n</think>\n\n"

// A Constraint limits a reply token by token, as the engine's interface of that name describes.
type Constraint interface {
	Mask(drafts []int32, allowed []uint32) bool
	Accept(token int32)
}

// A Budget is a [Constraint] for a reply that starts as reasoning. If that runs
// too long, it forces a text that closes the think block.
type Budget struct {
	codec  *Codec
	limit  int
	forced []int32
	inner  Constraint
	state  budgetState
}

type budgetState struct {
	tokens  int // generated before the budget had done its work
	matched int // bytes of </think> that end the text
	done    bool
}

// NewBudget allows limit tokens of reasoning. The inner constraint, which may be
// nil, sees every token and decides wherever the budget does not.
func (c *Codec) NewBudget(limit int, inner Constraint) *Budget {
	forced := c.tokenizer.Encode(wrapUp) // empty if the vocabulary has none of its bytes
	return &Budget{codec: c, limit: limit, forced: forced, inner: inner, state: budgetState{done: len(forced) == 0}}
}

// Forced returns how many tokens it takes to close the think block.
func (b *Budget) Forced() int { return len(b.forced) }

// Mask implements [Constraint].
func (b *Budget) Mask(drafts []int32, allowed []uint32) bool {
	state := b.state
	for _, token := range drafts {
		state = b.advance(state, token)
	}
	if state.done || state.tokens < b.limit {
		return b.inner != nil && b.inner.Mask(drafts, allowed)
	}
	next := b.forced[state.tokens-b.limit]
	clear(allowed)
	allowed[next/32] = 1 << (next % 32)
	return true
}

// Accept implements [Constraint].
func (b *Budget) Accept(token int32) {
	if b.state = b.advance(b.state, token); b.inner != nil {
		b.inner.Accept(token)
	}
}

// advance looks for </think> in bytes, as the decoder does, since a model can
// spell it in ordinary tokens.
func (b *Budget) advance(s budgetState, token int32) budgetState {
	if s.done {
		return s
	}
	if s.tokens++; s.tokens > b.limit {
		s.done = s.tokens == b.limit+len(b.forced)
		return s
	}
	for _, c := range []byte(b.codec.tokenizer.Bytes(token)) {
		if c != thinkClose[s.matched] {
			s.matched = 0
		}
		if c == thinkClose[s.matched] {
			s.matched++
		}
		if s.done = s.matched == len(thinkClose); s.done {
			break
		}
	}
	return s
}
