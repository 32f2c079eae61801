package tokenizer

import (
	"encoding/json"
	"fmt"
	"strings"
)

const maxJSONDepth = 64

// A scanner walks JSON text without building values. A vocabulary is a few
// hundred thousand short strings, which it returns as slices of the text;
// encoding/json would take several times as long to copy each into a map.
//
// The first error sticks and moves the scanner to the end, so every loop stops.
type scanner struct {
	text  string
	pos   int
	depth int
	err   error
}

func (s *scanner) stop(err error) {
	if s.err == nil {
		s.err = err
	}
	s.pos = len(s.text)
}

func (s *scanner) fail(want string) {
	s.stop(fmt.Errorf("expected %s at byte %d of %d", want, s.pos, len(s.text)))
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for i := s.pos; i < len(s.text); i++ {
		if c := s.text[i]; c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			s.pos = i
			return c
		}
	}
	s.pos = len(s.text)
	return 0
}

func (s *scanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.pos++
	return true
}

func (s *scanner) expect(c byte) {
	if !s.accept(c) {
		s.fail(fmt.Sprintf("%q", c))
	}
}

// finish reports the first error, or text left over after the value.
func (s *scanner) finish() error {
	if s.peek(); s.pos < len(s.text) {
		s.fail("the end of the file")
	}
	return s.err
}

// list calls item, which must consume it, for each entry between two brackets.
func (s *scanner) list(opening, closing byte, item func()) {
	if s.depth++; s.depth > maxJSONDepth {
		s.fail(fmt.Sprintf("at most %d levels of nesting", maxJSONDepth))
	}
	s.expect(opening)
	if !s.accept(closing) {
		for more := s.err == nil; more; more = s.accept(',') {
			item()
		}
		s.expect(closing)
	}
	s.depth--
}

// object calls member with each key; member must consume the value.
func (s *scanner) object(member func(key string)) {
	s.list('{', '}', func() {
		key := s.str()
		s.expect(':')
		member(key)
	})
}

func (s *scanner) str() string {
	s.expect('"')
	text, start, escaped := s.text, s.pos, false
	for i := start; i < len(text) && text[i] >= ' '; i++ {
		switch text[i] {
		case '\\':
			escaped = true
			i++
		case '"':
			s.pos = i + 1
			if escaped {
				return s.unescape(text[start-1 : s.pos])
			}
			return text[start:i]
		}
	}
	s.fail("a complete string")
	return ""
}

func (s *scanner) unescape(quoted string) string {
	var text string
	if json.Unmarshal([]byte(quoted), &text) != nil {
		s.fail("valid escapes in the string that ends")
	}
	return text
}

// literal returns the text of a number, true, false or null, unchecked.
func (s *scanner) literal() string {
	s.peek()
	n := strings.IndexAny(s.text[s.pos:], ",]} \t\r\n")
	if n < 0 {
		n = len(s.text) - s.pos
	}
	s.pos += n
	return s.text[s.pos-n : s.pos]
}

// id reads a token id.
func (s *scanner) id() int32 {
	s.peek()
	start, id := s.pos, int32(0)
	for ; s.pos < len(s.text) && s.text[s.pos]-'0' <= 9; s.pos++ {
		id = id*10 + int32(s.text[s.pos]-'0')
	}
	if digits := s.pos - start; digits == 0 || digits > 9 || digits > 1 && s.text[start] == '0' {
		s.pos = start
		s.fail("a token id")
		return 0
	}
	return id
}

// raw checks the next value and returns its text.
func (s *scanner) raw() string {
	first := s.peek()
	start := s.pos
	switch first {
	case '"':
		s.str()
	case '{':
		s.object(func(string) { s.raw() })
	case '[':
		s.list('[', ']', func() { s.raw() })
	default:
		if !json.Valid([]byte(s.literal())) {
			s.pos = start
			s.fail("a JSON value")
		}
	}
	return s.text[start:s.pos]
}
