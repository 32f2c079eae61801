package recipes

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// maxGlobs bounds what the braces of one file expand to.
const maxGlobs = 1 << 13

var errTooManyGlobs = fmt.Errorf("the file's patterns expand to more than %d names; use * or layers", maxGlobs)

// A pattern is one selector of a rule, with its braces expanded.
type pattern struct {
	at    position
	globs []glob
}

// A glob is a pattern without braces.
type glob struct {
	text  string
	picks []int  // the offsets in the pattern of the alternatives that made it
	flat  string // text as path.Match needs it

	// The literal ends of flat rule out most names faster than path.Match does.
	head, tail string
}

// flatten hides slashes from path.Match, so that its * crosses them.
func flatten(name string) string { return strings.ReplaceAll(name, "/", "\x00") }

// matches takes a flattened name.
func (g glob) matches(flat string) bool {
	if !strings.HasPrefix(flat, g.head) || !strings.HasSuffix(flat, g.tail) {
		return false
	}
	ok, _ := path.Match(g.flat, flat) // the syntax was checked by expand
	return ok
}

// expand returns the globs that text stands for, at most limit, in the order written.
func expand(text string, limit int) ([]glob, error) {
	p := braceParser{text: text, limit: limit}
	globs, err := p.sequence(false)
	if err != nil {
		return nil, err
	}
	if len(globs) > limit {
		return nil, errTooManyGlobs
	}
	for i, g := range globs {
		globs[i].flat = flatten(strings.ReplaceAll(g.text, "[!", "[^"))
		if flat := globs[i].flat; !strings.Contains(flat, `\`) {
			globs[i].head = flat[:strings.IndexAny(flat+"*", "*?[")]
			globs[i].tail = flat[strings.LastIndexAny(flat, "*?]")+1:]
		}
		if _, err := path.Match(globs[i].flat, ""); err != nil {
			return nil, errors.New("a set must look like [abc], [a-c] or [!abc]")
		}
	}
	return globs, nil
}

type braceParser struct {
	text       string
	pos, limit int
}

// sequence reads up to the end of the text or, inside braces, of the alternative.
func (p *braceParser) sequence(inside bool) ([]glob, error) {
	globs := []glob{{}}
	special := "{}"
	if inside {
		special = "{},"
	}
	for {
		literal := p.text[p.pos:]
		if end := strings.IndexAny(literal, special); end >= 0 {
			literal = literal[:end]
		}
		p.pos += len(literal)
		for i := range globs {
			globs[i].text += literal
		}
		switch end := p.pos == len(p.text); {
		case end && inside:
			return nil, errors.New("a { is never closed")
		case end, inside && p.text[p.pos] != '{':
			return globs, nil
		case p.text[p.pos] == '}':
			return nil, errors.New("a } has no { before it")
		}
		alternatives, err := p.alternatives()
		if err != nil {
			return nil, err
		}
		if len(globs)*len(alternatives) > p.limit {
			return nil, errTooManyGlobs
		}
		globs = product(globs, alternatives)
	}
}

// alternatives reads from an opening brace to just past its partner.
func (p *braceParser) alternatives() ([]glob, error) {
	var all []glob
	for p.text[p.pos] != '}' {
		p.pos++
		p.skipSpaces()
		start := p.pos
		globs, err := p.sequence(true)
		if err != nil {
			return nil, err
		}
		all = append(all, product([]glob{{picks: []int{start}}}, globs)...)
	}
	p.pos++
	return all, nil
}

// skipSpaces allows {gate, up}: no name has a space.
func (p *braceParser) skipSpaces() {
	p.pos = len(p.text) - len(strings.TrimLeft(p.text[p.pos:], " "))
}

func product(heads, tails []glob) []glob {
	globs := make([]glob, 0, len(heads)*len(tails))
	for _, head := range heads {
		for _, tail := range tails {
			globs = append(globs, glob{text: head.text + tail.text, picks: slices.Concat(head.picks, tail.picks)})
		}
	}
	return globs
}

// idle returns a glob that shows a part of the pattern to be useless, given
// which globs found something. Not every glob has to: {attention,gdn}/{key,z}
// is sound, since each alternative takes part in some match.
func (p pattern) idle(found []bool) (glob, bool) {
	useful := map[int]bool{}
	for i, g := range p.globs {
		for _, pick := range g.picks {
			useful[pick] = useful[pick] || found[i]
		}
	}
	for i, g := range p.globs {
		if !found[i] && (g.picks == nil || slices.ContainsFunc(g.picks, func(pick int) bool { return !useful[pick] })) {
			return g, true
		}
	}
	return glob{}, false
}
