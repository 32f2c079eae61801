// Package grammar confines a model's answer to a JSON Schema, to well-formed
// tool calls, or to either, by saying at each step which tokens may come next.
//
// [NewCompiler] takes a model's vocabulary, [Compiler.Compile] turns a request's
// [Spec] into a [Grammar], and [Grammar.Start] gives the [Matcher] that follows
// one generation.
//
// An answer that ends in a stop token satisfies its spec, and no allowed token
// leads to a dead end. The reverse is not promised: a value may be allowed in
// only some of its spellings. A schema keyword is enforced, or is an annotation,
// or is refused with an [Error] that names it.
//
// A schema becomes a graph of shapes (schema.go, conjunction.go, shape.go), in which
// strings and numbers are automata over characters (dfa.go). Shapes unfold on
// demand into terms over bytes (json.go, tools.go). The derivative of a term by a
// byte is the next state (term.go), and each state's mask is found once, by a
// walk of the vocabulary's trie (mask.go).
package grammar

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"

	"ninferkit/internal/ordered"
)

const (
	maxSpecBytes   = 1 << 20
	cachedGrammars = 16
)

// Spec says what an answer may be. Schemas are values as [ordered.Parse] returns them.
type Spec struct {
	// Schema, if not nil, is what an answer that calls no tool must satisfy.
	Schema any
	// Tools may be called. To force one, list it alone and set MustCall.
	Tools []Tool
	// MustCall allows no answer but calls, and OneCall no second call.
	MustCall, OneCall bool
}

// Tool is a function that the model may call.
type Tool struct {
	Name       string
	Parameters any  // a schema; nil for none
	Strict     bool // the arguments must satisfy it
}

// Constrains reports whether the spec promises anything. If not, it needs no grammar.
func (s Spec) Constrains() bool {
	strict := slices.ContainsFunc(s.Tools, func(t Tool) bool { return t.Strict })
	return s.Schema != nil || strict || len(s.Tools) > 0 && (s.MustCall || s.OneCall)
}

func (s Spec) digest() ([sha256.Size]byte, error) {
	parts := []any{s.Schema, s.MustCall, s.OneCall}
	for _, tool := range s.Tools {
		parts = append(parts, tool.Name, tool.Parameters, tool.Strict)
	}
	text, err := ordered.Marshal(parts)
	if err != nil {
		return [sha256.Size]byte{}, &Error{Reason: err.Error()}
	}
	if len(text) > maxSpecBytes {
		return [sha256.Size]byte{}, &Error{Reason: fmt.Sprintf("the schemas have %d bytes and the limit is %d", len(text), maxSpecBytes)}
	}
	return sha256.Sum256(text), nil
}

// Tokens is a model's vocabulary.
type Tokens interface {
	Count() int
	Bytes(id int32) string
	IsSpecial(id int32) bool
}

// A Compiler makes grammars for one model and keeps the latest, with the masks
// found so far. It is safe for concurrent use.
type Compiler struct {
	vocabulary func() *vocabulary

	mu     sync.Mutex
	recent []*Grammar // the last one used comes first
}

// NewCompiler returns a compiler for a vocabulary whose stop tokens end an answer.
// The vocabulary is indexed when it is first needed.
func NewCompiler(tokens Tokens, stop []int32) *Compiler {
	return &Compiler{vocabulary: sync.OnceValue(func() *vocabulary { return newVocabulary(tokens, stop) })}
}

// Compile returns the grammar of a spec, or an [*Error].
func (c *Compiler) Compile(spec Spec) (*Grammar, error) {
	digest, err := spec.digest()
	if err != nil {
		return nil, err
	}
	if g := c.promote(digest, nil); g != nil {
		return g, nil
	}
	g := &Grammar{digest: digest, terms: newTerms()}
	if err := attempt(func() { g.answer = answerTerm(g.terms, spec) }); err != nil {
		return nil, err
	}
	g.vocabulary = c.vocabulary()
	return c.promote(digest, g), nil
}

// promote moves the grammar with this digest to the front and returns it. If
// there is none, fresh takes that place.
func (c *Compiler) promote(digest [sha256.Size]byte, fresh *Grammar) *Grammar {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := fresh
	if i := slices.IndexFunc(c.recent, func(g *Grammar) bool { return g.digest == digest }); i >= 0 {
		g = c.recent[i]
		c.recent = slices.Delete(c.recent, i, i+1)
	}
	if g != nil {
		c.recent = slices.Insert(c.recent[:min(len(c.recent), cachedGrammars-1)], 0, g)
	}
	return g
}
