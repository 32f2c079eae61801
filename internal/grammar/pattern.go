package grammar

import (
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

const maxPatternBytes = 4096

// compilePattern returns the texts in which an ECMA-262 pattern finds a match.
// Lookaheads are taken where validators' libraries put them: after a leading ^.
func compilePattern(b *budget, pattern string) (dfa, error) {
	if len(pattern) > maxPatternBytes {
		return nil, fmt.Errorf("it is longer than %d bytes", maxPatternBytes)
	}
	positive := strings.HasPrefix(pattern, "^(?=")
	end, branches := scanGroups(pattern)
	if !positive && !strings.HasPrefix(pattern, "^(?!") || branches || end == 0 {
		return compileRegexp(b, pattern)
	}
	ahead, err := compileRegexp(b, "^(?:"+pattern[len("^(?="):end])
	if err != nil {
		return nil, err
	}
	rest, err := compilePattern(b, "^"+pattern[end:])
	return rest.product(b, ahead, positive), err
}

// scanGroups returns where the first group ends, and whether there is a | outside all groups.
func scanGroups(pattern string) (end int, branches bool) {
	depth, inClass := 0, false
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\':
			i++
		case inClass || c == '[':
			inClass = c != ']'
		case c == '(':
			depth++
		case c == ')':
			if depth--; depth == 0 && end == 0 {
				end = i + 1
			}
		case c == '|' && depth == 0:
			branches = true
		}
	}
	if end > 0 && end < len(pattern) && strings.Contains("?*+{", pattern[end:end+1]) {
		return 0, branches
	}
	return end, branches
}

// The bodies of classes that ECMA-262 and Go define differently.
const (
	spaces    = `\t-\r \x{A0}\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000}\x{FEFF}`
	nonSpaces = `\x00-\x08\x0E-\x1F!-\x{9F}\x{A1}-\x{167F}\x{1681}-\x{1FFF}\x{200B}-\x{2027}\x{202A}-\x{202E}` +
		`\x{2030}-\x{205E}\x{2060}-\x{2FFF}\x{3001}-\x{FEFE}\x{FF00}-\x{10FFFF}`
	dot = `[^\n\r\x{2028}\x{2029}]`
)

var (
	outsideClass = []string{`\s`, "[" + spaces + "]", `\S`, "[" + nonSpaces + "]", ".", dot, "[^]", `[\x00-\x{10FFFF}]`, "[]", `[^\x00-\x{10FFFF}]`}
	// An empty class on either side keeps a neighbouring '-' from making a range.
	insideClass = []string{`\s`, `\P{Any}` + spaces + `\P{Any}`, `\S`, `\P{Any}` + nonSpaces + `\P{Any}`, `\b`, `\x08`, "[", `\[`}
)

// toGoSyntax respells an ECMA-262 pattern.
func toGoSyntax(pattern string) string {
	var out strings.Builder
	inClass := false
	for pattern != "" {
		from, to := respell(pattern, inClass)
		inClass = to == "[" || inClass && to != "]"
		out.WriteString(to)
		pattern = pattern[len(from):]
	}
	return out.String()
}

// respell returns the first element of a pattern in both spellings.
func respell(pattern string, inClass bool) (from, to string) {
	table := outsideClass
	if inClass {
		table = insideClass
	}
	for pair := range slices.Chunk(table, 2) {
		if strings.HasPrefix(pattern, pair[0]) {
			return pair[0], pair[1]
		}
	}
	switch {
	case strings.HasPrefix(pattern, `\u{`):
		return `\u`, `\x`
	case strings.HasPrefix(pattern, `\u`) && len(pattern) >= len(`\u0000`):
		return pattern[:6], `\x{` + pattern[2:6] + "}"
	case pattern[0] == '\\' && len(pattern) > 1:
		return pattern[:2], pattern[:2]
	}
	return pattern[:1], pattern[:1]
}

var ignoresCase = regexp.MustCompile(`\(\?[a-zA-Z]*i`)

func compileRegexp(b *budget, pattern string) (dfa, error) {
	b.spend(len(pattern) + 500*strings.Count(strings.ToLower(pattern), `\p`))
	if pattern = toGoSyntax(pattern); ignoresCase.MatchString(pattern) {
		b.spend(20_000 * strings.Count(pattern, "-")) // the parser folds a range one character at a time
	}
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, fmt.Errorf("back-references and most lookarounds are not supported (%w)", err)
	}
	b.spend(8 * unrolledSize(tree))
	program, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil, err
	}
	for _, inst := range program.Inst {
		if inst.Op == syntax.InstEmptyWidth && syntax.EmptyOp(inst.Arg)&^(syntax.EmptyBeginText|syntax.EmptyEndText) != 0 {
			return nil, errors.New("word boundaries and line anchors are not supported")
		}
	}
	s := &subsets{budget: b, program: program, seen: make([]int, len(program.Inst))}
	return explore(b, s.closure(nil, syntax.EmptyBeginText), s.visit).and(b, anyText), nil
}

// unrolledSize estimates a program's size once its counted repeats are written out.
func unrolledSize(tree *syntax.Regexp) int {
	size := 1
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune)
	}
	for _, sub := range tree.Sub {
		size += unrolledSize(sub)
	}
	return size * max(1, tree.Min, tree.Max)
}

// subsets turns a regexp program into an automaton whose states are sets of its threads.
type subsets struct {
	budget  *budget
	program *syntax.Prog
	seen    []int // the pass in which each instruction was last reached
	pass    int
}

type subset struct {
	threads string // the instructions that wait for a character, four bytes each
	accepts bool   // there is a match if the text ends here
	matched bool   // there is one whatever follows
}

// closure follows threads up to their next character. A match may start anywhere,
// so a new thread joins them.
func (s *subsets) closure(threads []uint32, at syntax.EmptyOp) subset {
	threads = append(threads, uint32(s.program.Start))
	waiting, matched := s.follow(threads, at)
	if matched {
		return subset{accepts: true, matched: true}
	}
	_, accepts := s.follow(threads, at|syntax.EmptyEndText)
	slices.Sort(waiting)
	var key []byte
	for _, pc := range waiting {
		key = binary.LittleEndian.AppendUint32(key, pc)
	}
	return subset{threads: string(key), accepts: accepts}
}

func (s *subsets) follow(threads []uint32, at syntax.EmptyOp) (waiting []uint32, matched bool) {
	s.pass++
	for stack := slices.Clone(threads); len(stack) > 0; {
		s.budget.spend(1)
		pc := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; s.seen[pc] == s.pass {
			continue
		}
		s.seen[pc] = s.pass
		switch inst := &s.program.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			matched = true
		case syntax.InstAlt, syntax.InstAltMatch:
			stack = append(stack, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			stack = append(stack, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^at == 0 {
				stack = append(stack, inst.Out)
			}
		case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
			waiting = append(waiting, pc)
		}
	}
	return waiting, matched
}

func (s *subsets) visit(state subset, add func(low, high rune, to subset)) bool {
	if state.matched {
		add(0, unicode.MaxRune, state)
		return true
	}
	var threads []*syntax.Inst
	cuts := []rune{0, unicode.MaxRune + 1}
	for pc := range slices.Chunk([]byte(state.threads), 4) {
		inst := &s.program.Inst[binary.LittleEndian.Uint32(pc)]
		s.budget.spend(len(inst.Rune))
		threads, cuts = append(threads, inst), appendCuts(cuts, inst)
	}
	slices.Sort(cuts)
	cuts = slices.Compact(cuts)
	for i, low := range cuts[:len(cuts)-1] {
		s.budget.spend(len(threads))
		var next []uint32
		for _, inst := range threads {
			if inst.MatchRune(low) {
				next = append(next, inst.Out)
			}
		}
		add(low, cuts[i+1]-1, s.closure(next, 0))
	}
	return state.accepts
}

// appendCuts adds the characters at which an instruction's verdict may change.
func appendCuts(cuts []rune, inst *syntax.Inst) []rune {
	if len(inst.Rune) == 1 { // a literal, perhaps in any case
		for r := unicode.SimpleFold(inst.Rune[0]); ; r = unicode.SimpleFold(r) {
			if cuts = append(cuts, r, r+1); r == inst.Rune[0] {
				return cuts
			}
		}
	}
	for bounds := range slices.Chunk(inst.Rune, 2) {
		cuts = append(cuts, bounds[0], bounds[1]+1)
	}
	return cuts
}

// builtin returns the automaton of one of this package's own patterns.
func builtin(pattern string) dfa {
	d, err := compilePattern(new(budget), pattern)
	if err != nil {
		panic(err)
	}
	return d
}
