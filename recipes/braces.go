package recipes

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

var errTooManyGlobs = fmt.Errorf("the recipe's patterns expand to more than %d names; use * or layers", maxGlobs)

// expand returns the globs that text stands for, at most limit, in the order written.
func expand(text string, limit int) ([]glob, error) {
	p := braceParser{text: text, limit: limit}
	s, err := p.sequence(false)
	if err != nil {
		return nil, err
	}
	globs := make([]glob, 0, s.count)
	spell(s.parts, nil, nil, func(text []byte, picks []int) {
		globs = append(globs, glob{text: string(text), picks: slices.Clone(picks)})
	})
	for i := range globs {
		if err := globs[i].compile(); err != nil {
			return nil, err
		}
	}
	return globs, nil
}

// A sequence is a whole pattern, or one alternative in it.
type sequence struct {
	offset int // in the pattern
	parts  []part
	count  int // of the globs that it stands for
}

// A part is some text, and then any choice between alternatives.
type part struct {
	literal      string
	alternatives []sequence
}

// spell calls done with each way to continue text through parts.
func spell(parts []part, text []byte, picks []int, done func(text []byte, picks []int)) {
	for ; len(parts) > 0 && parts[0].alternatives == nil; parts = parts[1:] {
		text = append(text, parts[0].literal...)
	}
	if len(parts) == 0 {
		done(text, picks)
		return
	}
	for _, a := range parts[0].alternatives {
		spell(a.parts, append(text, parts[0].literal...), append(picks, a.offset), func(text []byte, picks []int) {
			spell(parts[1:], text, picks, done)
		})
	}
}

// A braceParser counts as it reads, so that nothing is expanded beyond the limit.
type braceParser struct {
	text       string
	pos, limit int
}

// sequence reads up to the end of the text or, inside braces, of the alternative.
func (p *braceParser) sequence(inside bool) (sequence, error) {
	s, special := sequence{offset: p.pos, count: 1}, "{}"
	if inside {
		special = "{},"
	}
	for s.count <= p.limit {
		literal := p.text[p.pos:]
		if end := strings.IndexAny(literal, special); end >= 0 {
			literal = literal[:end]
		}
		p.pos += len(literal)
		s.parts = append(s.parts, part{literal: literal})
		switch end := p.pos == len(p.text); {
		case end && inside:
			return s, errors.New("a { is never closed")
		case end, inside && p.text[p.pos] != '{':
			return s, nil
		case p.text[p.pos] == '}':
			return s, errors.New("a } has no { before it")
		}
		alternatives, count, err := p.alternatives()
		if err != nil {
			return s, err
		}
		if s.count *= count; len(alternatives) == 1 {
			s.parts = append(s.parts, alternatives[0].parts...)
		} else {
			s.parts[len(s.parts)-1].alternatives = alternatives
		}
	}
	return s, errTooManyGlobs
}

// alternatives reads from an opening brace to just past its partner.
func (p *braceParser) alternatives() (all []sequence, count int, err error) {
	for p.text[p.pos] != '}' {
		// No name has a space, so {gate, up} is allowed.
		p.pos = len(p.text) - len(strings.TrimLeft(p.text[p.pos+1:], " "))
		s, err := p.sequence(true)
		if err != nil {
			return nil, 0, err
		}
		all, count = append(all, s), count+s.count
	}
	p.pos++
	return all, count, nil
}
