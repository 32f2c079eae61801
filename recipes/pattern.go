package recipes

import (
	"errors"
	"path"
	"slices"
	"strings"
)

// A pattern is one selector of a rule, with its braces expanded.
type pattern struct {
	at    position
	globs []glob
}

// A glob is a pattern without braces.
type glob struct {
	text  string
	picks []int // the offsets in the pattern of the alternatives that made it

	// The flattened text is its literal ends and, between them, what needs path.Match.
	head, wild, tail string
}

// flatten hides slashes from path.Match, so that its * crosses them.
func flatten(name string) string { return strings.ReplaceAll(name, "/", "\x00") }

func (g *glob) compile() error {
	flat := flatten(strings.ReplaceAll(g.text, "[!", "[^"))
	if _, err := path.Match(flat, ""); err != nil {
		return errors.New("a set must look like [abc], [a-c] or [!abc]")
	}
	switch begin, end := strings.IndexAny(flat, "*?["), strings.LastIndexAny(flat, "*?]")+1; {
	case strings.Contains(flat, `\`):
		g.wild = flat
	case begin < 0:
		g.head = flat
	default:
		g.head, g.wild, g.tail = flat[:begin], flat[begin:end], flat[end:]
	}
	return nil
}

// match takes a flattened name. It also returns a bound on the bytes it compared.
func (g *glob) match(flat string) (ok bool, steps int) {
	if flat, ok = strings.CutPrefix(flat, g.head); ok {
		flat, ok = strings.CutSuffix(flat, g.tail)
	}
	if !ok || g.wild == "*" {
		return ok, stepsToRuleOut
	}
	ok, _ = path.Match(g.wild, flat) // compile has checked the syntax
	return ok, stepsToRuleOut + len(g.wild)*(len(flat)+1)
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
