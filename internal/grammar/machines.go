package grammar

import "math/bits"

type byteSet [4]uint64

var allBytes = byteSet{^uint64(0), ^uint64(0), ^uint64(0), ^uint64(0)}

func bytesOf(text string) (set byteSet) {
	for _, b := range []byte(text) {
		set.addRange(b, b)
	}
	return set
}

func (s *byteSet) has(b byte) bool { return s[b/64]>>(b%64)&1 != 0 }

func (s *byteSet) addRange(low, high byte) {
	for b := int(low); b <= int(high); b++ {
		s[b/64] |= 1 << (b % 64)
	}
}

func (s *byteSet) addAll(other *byteSet) {
	for i := range s {
		s[i] |= other[i]
	}
}

func (s *byteSet) meets(other *byteSet) bool {
	return s[0]&other[0]|s[1]&other[1]|s[2]&other[2]|s[3]&other[3] != 0
}

// bounds returns the lowest and the highest byte of a set that is not empty.
func (s *byteSet) bounds() (low, high int) {
	low = 255
	for i, word := range s {
		if word != 0 {
			low, high = min(low, 64*i+bits.TrailingZeros64(word)), 64*i+bits.Len64(word)-1
		}
	}
	return low, high
}

// literal matches exactly its bytes.
type literal string

func (l literal) complete() bool { return l == "" }
func (l literal) first() byteSet { return bytesOf(string(l[:min(1, len(l))])) }

func (l literal) step(b byte) machine {
	if l == "" || l[0] != b {
		return nil
	}
	return l[1:]
}

// maxIndent is enough for eight levels of four spaces.
const maxIndent = 32

// gap matches the whitespace between JSON's tokens: nothing, one space, or one
// line break and an indent. A model that likes whitespace soon has to move on.
type gap struct{}

func (gap) complete() bool { return true }
func (gap) first() byteSet { return bytesOf(" \n") }

func (gap) step(b byte) machine {
	switch b {
	case ' ':
		return literal("")
	case '\n':
		return run{" \t", maxIndent}
	}
	return nil
}

// run matches up to left bytes out of chars.
type run struct {
	chars string
	left  int
}

func blankLines(most int) run { return run{" \n", most} }

func (run) complete() bool   { return true }
func (r run) first() byteSet { return bytesOf(r.chars) }

func (r run) step(b byte) machine {
	if set := r.first(); !set.has(b) {
		return nil
	}
	if r.left == 1 {
		return literal("")
	}
	return run{r.chars, r.left - 1}
}

// prose matches any bytes up to and including the first marker or, with without
// set, any bytes that hold no marker. The marker is a tag: '<' occurs in it
// only at the start, and it ends in a character that is not plain.
type prose struct {
	marker  string
	without bool
	matched int
}

func (p prose) complete() bool { return p.without }
func (prose) first() byteSet   { return allBytes }

func (p prose) step(b byte) machine {
	switch b {
	case p.marker[p.matched]:
		p.matched++
	case p.marker[0]:
		p.matched = 1
	default:
		p.matched = 0
	}
	switch {
	case p.matched < len(p.marker):
		return p
	case p.without:
		return nil
	}
	return literal("")
}
