package grammar

import (
	"crypto/sha256"
	"sync"
)

const thinkClose = "</think>"

// A Grammar is a compiled [Spec]. It is safe for concurrent use.
type Grammar struct {
	digest     [sha256.Size]byte
	vocabulary *vocabulary
	answer     *term

	mu    sync.Mutex // matching fills the caches of the terms
	terms *terms
	found []int32 // room for a walk's results
}

// Start returns a matcher for one generation. If the prompt ends inside a think
// block, any text may come up to </think>, and the grammar applies from there.
func (g *Grammar) Start(thinking bool) *Matcher {
	g.mu.Lock()
	defer g.mu.Unlock()
	state := g.answer
	if thinking {
		state = g.terms.seq(g.terms.leaf(prose{marker: thinkClose}), g.terms.leaf(blankLines(4)), state)
	}
	return &Matcher{grammar: g, state: state}
}

// A Matcher follows one generation. It is the engine's Constraint.
type Matcher struct {
	grammar *Grammar
	state   *term
}

// Mask sets bit id%32 of allowed[id/32] for each token that may follow those
// accepted and then the drafts, and clears the other bits. After a token that was
// not allowed it allows only to stop, or nothing if the grammar has reached
// maxReadings. It returns true.
func (m *Matcher) Mask(drafts []int32, allowed []uint32) bool {
	g := m.grammar
	g.mu.Lock()
	defer g.mu.Unlock()
	g.terms.trim()
	state := m.state
	for _, token := range drafts {
		state = g.advance(state, token)
	}
	g.writeMask(state, allowed)
	return true
}

// Accept advances the matcher by a generated token.
func (m *Matcher) Accept(token int32) {
	m.grammar.mu.Lock()
	defer m.grammar.mu.Unlock()
	m.state = m.grammar.advance(m.state, token)
}

func (g *Grammar) advance(state *term, token int32) *term {
	text := g.vocabulary.tokens.Bytes(token)
	for i := 0; i < len(text) && state != nil; i++ {
		state = g.terms.read(state, text[i])
	}
	return state
}
