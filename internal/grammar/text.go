package grammar

import (
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// text matches the bytes of a [textRule]. It decodes UTF-8 and escapes, and
// takes a part of a character only if some way to finish it leads on.
type text struct {
	rule        *textRule
	state       int32
	least, most int // characters still needed, and still allowed

	phase phase
	left  int  // continuation bytes or hex digits to come
	value rune // the bits read so far
	floor rune // in UTF-8, the lowest character of this length; in a pair, its first half
}

type phase uint8

const (
	between      phase = iota // characters
	inUTF8                    // the character is not known well enough yet
	inKnownUTF8               // the automaton has moved on, since any ending takes the same edge
	afterSlash                // \
	inHex                     // \u
	betweenPairs              // \ud83d
)

func (r *textRule) start() machine { return text{rule: r, least: r.least, most: r.most} }

func (t text) complete() bool {
	return t.phase == between && t.least == 0 && t.rule.dfa[t.state].accepts
}

func (t text) first() (set byteSet) {
	switch t.phase {
	case between:
		if set = leadingBytes(t.rule.dfa[t.state].edges); t.rule.escapes {
			set.addRange('\\', '\\')
		}
	case inUTF8, inKnownUTF8:
		set.addRange(0x80, 0xBF)
	default:
		set.addRange('"', 'u')
	}
	return set
}

func (t text) plainRoom() int {
	room := t.rule.room[t.state]
	if t.most != unbounded {
		room = t.rule.endingRoom[t.state]
	}
	// With no room this may be the end of a number, which plain characters do follow.
	if t.phase != between || room == 0 || room != unbounded && t.least > 0 {
		return noPlainRoom
	}
	return min(room, t.most)
}

func (t text) step(b byte) machine {
	switch t.phase {
	case between:
		return t.begin(b)
	case inUTF8, inKnownUTF8:
		if utf8.RuneStart(b) {
			return nil
		}
		return t.continueUTF8(rune(b & 0x3F))
	case afterSlash:
		return t.escape(b)
	case betweenPairs:
		if t.phase = afterSlash; b != '\\' {
			return nil
		}
		return t
	}
	digit, err := strconv.ParseUint(string(rune(b)), 16, 4)
	if err != nil {
		return nil
	}
	return t.continueHex(rune(digit))
}

func (t text) begin(b byte) machine {
	switch length := bits.LeadingZeros8(^b); {
	case t.rule.escapes && b == '\\' && t.leadsOn(0, utf8.MaxRune):
		t.phase = afterSlash
		return t
	case t.rule.escapes && (b < ' ' || b == '"' || b == '\\'):
		return nil
	case length == 0:
		return t.take(rune(b))
	case length >= 2 && length <= utf8.UTFMax:
		t.phase, t.left, t.floor = inUTF8, length, [...]rune{2: 0x80, 3: 0x800, 4: 0x10000}[length]
		return t.continueUTF8(rune(b & (0x7F >> length)))
	}
	return nil
}

func (t text) continueUTF8(part rune) machine {
	if t.left--; t.phase == inKnownUTF8 {
		if t.left == 0 {
			t.phase = between
		}
		return t
	}
	t.value = t.value<<6 | part
	low, high := t.value<<(6*t.left), (t.value+1)<<(6*t.left)-1
	if high < t.floor || !t.leadsOn(max(low, t.floor), high) {
		return nil
	}
	if e := overlapping(t.rule.dfa[t.state].edges, low, high)[0]; low >= max(e.low, t.floor) && high <= e.high {
		next := t.after(e)
		if next.left = t.left; t.left > 0 {
			next.phase = inKnownUTF8
		}
		return next
	}
	return t
}

func (t text) escape(b byte) machine {
	if b == 'u' {
		t.phase, t.left = inHex, 4
		return t
	}
	if i := strings.IndexByte(`"\/bfnrt`, b); i >= 0 && t.floor == 0 {
		return t.take(rune("\"\\/\b\f\n\r\t"[i]))
	}
	return nil
}

func (t text) continueHex(digit rune) machine {
	t.value, t.left = t.value<<4|digit, t.left-1
	low, high := t.value<<(4*t.left), (t.value+1)<<(4*t.left)-1
	if t.floor != 0 {
		low, high = max(low, lowSurrogates), min(high, afterSurrogates-1)
		if low > high {
			return nil
		}
		low, high = utf16.DecodeRune(t.floor, low), utf16.DecodeRune(t.floor, high)
	}
	switch {
	case t.left == 0 && !utf16.IsSurrogate(low):
		return t.take(low)
	case !t.leadsOn(low, high) && !t.pairLeadsOn(max(low, surrogates), min(high, lowSurrogates-1)):
		return nil
	case t.left == 0:
		t.phase, t.floor, t.value = betweenPairs, t.value, 0
	}
	return t
}

// pairLeadsOn is like leadsOn, for the characters whose first halves are low to high.
func (t text) pairLeadsOn(low, high rune) bool {
	return low <= high && t.leadsOn(utf16.DecodeRune(low, lowSurrogates), utf16.DecodeRune(high, afterSurrogates-1))
}

// leadsOn reports whether the text can be finished after some character from low to high.
func (t text) leadsOn(low, high rune) bool {
	for _, e := range overlapping(t.rule.dfa[t.state].edges, low, high) {
		if next := t.after(e); t.rule.canEnd(next.state, next.least, next.most) {
			return true
		}
	}
	return false
}

func (t text) take(r rune) machine {
	for _, e := range overlapping(t.rule.dfa[t.state].edges, r, r) {
		if next := t.after(e); t.rule.canEnd(next.state, next.least, next.most) {
			return next
		}
	}
	return nil
}

func (t text) after(e edge) text {
	next := text{rule: t.rule, state: e.to, least: max(t.least-1, 0), most: t.most}
	if t.most != unbounded {
		next.most--
	}
	return next
}
