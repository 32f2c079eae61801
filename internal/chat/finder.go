package chat

import "strings"

// A finder looks for any of a few strings in a text that arrives in pieces.
type finder struct {
	patterns []pattern
	held     string // the longest end of the text so far that starts a pattern
}

// A pattern is one Knuth-Morris-Pratt search, which takes constant time for each
// byte on average however long the request has made its stop string.
type pattern struct {
	text    string
	borders []int // borders[i] is the longest proper prefix of text[:i+1] that also ends it
	matched int
}

// newFinder ignores empty strings, which would match everywhere.
func newFinder(texts ...string) *finder {
	f := &finder{}
	for _, text := range texts {
		if text == "" {
			continue
		}
		p := pattern{text: strings.ToValidUTF8(text, "\uFFFD")}
		p.borders = make([]int, len(p.text))
		for i := 1; i < len(p.text); i++ {
			p.borders[i] = p.advance(p.borders[i-1], p.text[i])
		}
		f.patterns = append(f.patterns, p)
	}
	return f
}

// advance returns how much of the pattern is matched when b follows matched bytes.
func (p *pattern) advance(matched int, b byte) int {
	for matched > 0 && p.text[matched] != b {
		matched = p.borders[matched-1]
	}
	if p.text[matched] == b {
		matched++
	}
	return matched
}

// feed takes the next piece and returns the text that cannot be part of a match.
// If a pattern is completed it is returned too, the longest if several are at
// once, with the rest of the piece; the search then starts afresh.
func (f *finder) feed(piece string) (before, match, after string) {
	held, partial := f.held, f.held
	for i := range len(piece) {
		partial = ""
		for j := range f.patterns {
			p := &f.patterns[j]
			if p.matched = p.advance(p.matched, piece[i]); p.matched > len(partial) {
				partial = p.text[:p.matched]
			}
			if p.matched == len(p.text) && len(p.text) > len(match) {
				match = p.text
			}
		}
		if match != "" {
			f.release()
			return joinExcept(held, piece[:i+1], len(match)), match, piece[i+1:]
		}
	}
	f.held = partial
	return joinExcept(held, piece, len(partial)), "", ""
}

// joinExcept returns a+b without its last n bytes, which it does not copy.
func joinExcept(a, b string, n int) string {
	if n >= len(b) {
		return a[:len(a)+len(b)-n]
	}
	return a + b[:len(b)-n]
}

// release returns the text held back, and starts the search afresh.
func (f *finder) release() string {
	held := f.held
	f.held = ""
	for i := range f.patterns {
		f.patterns[i].matched = 0
	}
	return held
}
