package ordered

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// A SyntaxError says where a text stops being valid JSON. Both numbers count
// from 1, and columns are characters.
type SyntaxError struct {
	Line, Column int
	Reason       string
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("line %d, column %d: %s", e.Line, e.Column, e.Reason)
}

// Parse reads one JSON value. It refuses repeated keys, invalid UTF-8, lone
// surrogates, reals beyond float64, very deep nesting and text after the value,
// each with a [*SyntaxError].
func Parse(data []byte) (any, error) {
	p := parser{data: data}
	value, err := p.value(0)
	if err != nil {
		return nil, err
	}
	if p.skipSpace(); p.pos < len(data) {
		return nil, p.unexpected("the end of the text")
	}
	return value, nil
}

type parser struct {
	data []byte
	pos  int
}

func (p *parser) errorAt(pos int, format string, args ...any) error {
	before := p.data[:pos]
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return &SyntaxError{bytes.Count(before, []byte("\n")) + 1, utf8.RuneCount(line) + 1, fmt.Sprintf(format, args...)}
}

func (p *parser) unexpected(wanted string) error {
	if p.pos == len(p.data) {
		return p.errorAt(p.pos, "expected %s, but the text ends", wanted)
	}
	r, _ := utf8.DecodeRune(p.data[p.pos:])
	if r == '\uFEFF' {
		return p.errorAt(p.pos, "expected %s, found a byte-order mark", wanted)
	}
	return p.errorAt(p.pos, "expected %s, found %q", wanted, r)
}

// accept consumes the next byte if it is one of set.
func (p *parser) accept(set string) bool {
	if p.pos == len(p.data) || strings.IndexByte(set, p.data[p.pos]) < 0 {
		return false
	}
	p.pos++
	return true
}

// acceptRun consumes bytes of set and reports whether there were any.
func (p *parser) acceptRun(set string) bool {
	start := p.pos
	for p.accept(set) {
	}
	return p.pos > start
}

func (p *parser) acceptWord(word string) bool {
	if !bytes.HasPrefix(p.data[p.pos:], []byte(word)) {
		return false
	}
	p.pos += len(word)
	return true
}

func (p *parser) skipSpace() { p.acceptRun(" \t\r\n") }

func (p *parser) punctuation(mark string) bool {
	p.skipSpace()
	return p.accept(mark)
}

func (p *parser) value(depth int) (any, error) {
	p.skipSpace()
	switch {
	case depth > maxDepth:
		return nil, p.errorAt(p.pos, "values are nested more than %d deep", maxDepth)
	case p.accept(`"`):
		return p.quoted()
	case p.accept("{"):
		return p.object(depth + 1)
	case p.accept("["):
		return p.array(depth + 1)
	case p.acceptWord("true"):
		return true, nil
	case p.acceptWord("false"):
		return false, nil
	case p.acceptWord("null"):
		return nil, nil
	}
	return p.number()
}

func (p *parser) object(depth int) (any, error) {
	object := Object{}
	if p.punctuation("}") {
		return object, nil
	}
	seen := map[string]bool{}
	for {
		if !p.punctuation(`"`) {
			return nil, p.unexpected("a key in double quotes")
		}
		start := p.pos - 1
		key, err := p.quoted()
		if err != nil {
			return nil, err
		}
		if seen[key] {
			return nil, p.errorAt(start, "key %q is repeated", key)
		}
		seen[key] = true
		if !p.punctuation(":") {
			return nil, p.unexpected("':'")
		}
		value, err := p.value(depth)
		if err != nil {
			return nil, err
		}
		object = append(object, Member{key, value})
		if p.punctuation("}") {
			return object, nil
		}
		if !p.accept(",") {
			return nil, p.unexpected("',' or '}'")
		}
	}
}

func (p *parser) array(depth int) (any, error) {
	array := []any{}
	if p.punctuation("]") {
		return array, nil
	}
	for {
		value, err := p.value(depth)
		if err != nil {
			return nil, err
		}
		array = append(array, value)
		if p.punctuation("]") {
			return array, nil
		}
		if !p.accept(",") {
			return nil, p.unexpected("',' or ']'")
		}
	}
}

func (p *parser) number() (any, error) {
	const digits = "0123456789"
	start := p.pos
	p.accept("-")
	if !p.accept("0") && !p.acceptRun(digits) {
		return nil, p.unexpected("a value")
	}
	integerEnd := p.pos
	if p.accept(".") && !p.acceptRun(digits) {
		return nil, p.unexpected("a digit")
	}
	if p.accept("eE") {
		if p.accept("+-"); !p.acceptRun(digits) {
			return nil, p.unexpected("a digit")
		}
	}
	text := string(p.data[start:p.pos])
	if p.pos > integerEnd {
		if _, err := strconv.ParseFloat(text, 64); err != nil {
			return nil, p.errorAt(start, "the number is too large")
		}
	}
	return json.Number(text), nil
}

// quoted reads a string whose opening quote has been consumed.
func (p *parser) quoted() (string, error) {
	var unescaped []byte // stays nil for a string without escapes
	for start := p.pos; p.pos < len(p.data); {
		switch c := p.data[p.pos]; {
		case c == '"':
			p.pos++
			return string(unescaped) + string(p.data[start:p.pos-1]), nil
		case c == '\\':
			unescaped = append(unescaped, p.data[start:p.pos]...)
			r, err := p.escape()
			if err != nil {
				return "", err
			}
			unescaped, start = utf8.AppendRune(unescaped, r), p.pos
		case c < ' ':
			return "", p.errorAt(p.pos, "control character %q in a string must be escaped", c)
		case c < utf8.RuneSelf:
			p.pos++
		default:
			_, size := utf8.DecodeRune(p.data[p.pos:])
			if size == 1 {
				return "", p.errorAt(p.pos, "invalid UTF-8")
			}
			p.pos += size
		}
	}
	return "", p.unexpected("a closing quote")
}

// The two-character escapes, and what each stands for.
const (
	escapeLetters = `"\bfnrt/`
	escapedBytes  = "\"\\\b\f\n\r\t/"
)

func (p *parser) escape() (rune, error) {
	start := p.pos
	if r, ok := p.codeUnit(); ok {
		if !utf16.IsSurrogate(r) {
			return r, nil
		}
		low, _ := p.codeUnit()
		if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
			return 0, p.errorAt(start, "the escape is half of a surrogate pair")
		}
		return r, nil
	}
	if p.pos = start + 1; !p.accept(escapeLetters) {
		return 0, p.errorAt(start, "invalid escape")
	}
	return rune(escapedBytes[strings.IndexByte(escapeLetters, p.data[p.pos-1])]), nil
}

// codeUnit consumes an escape of the form \uXXXX.
func (p *parser) codeUnit() (rune, bool) {
	if !p.acceptWord(`\u`) || len(p.data)-p.pos < 4 {
		return 0, false
	}
	unit, err := strconv.ParseUint(string(p.data[p.pos:p.pos+4]), 16, 16)
	p.pos += 4
	return rune(unit), err == nil
}
