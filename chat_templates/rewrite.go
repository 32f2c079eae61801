package chattemplates

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The engine has no limits and no hooks, and its built-in filters cannot be
// replaced. So a template is rewritten to call the functions of a [budget],
// whose names start with a prefix that templates may not use.
const reserved = "__"

const maxBlockDepth = 64

var (
	ourFilters = []string{"tojson", "trim", "string"}
	ourMethods = []string{"strip", "lstrip", "rstrip"}
	// transformers refuses these, and they could make a value contain itself.
	mutators = []string{"append", "insert", "update", "pop"}
)

type rewriter struct {
	out    []string
	line   int // of the end of out
	blocks []block
}

// A block is a statement whose end has not been reached.
type block struct {
	keyword string
	line    int

	// For a loop:
	header  int      // the index in out of its tag
	targets []string // the loop variables
	locals  []string // the other variables that its body sets
}

// rewrite returns the source that the engine runs. Lines keep their numbers.
func rewrite(pieces []piece) (string, error) {
	w := &rewriter{line: 1}
	for _, p := range pieces {
		w.out = append(w.out, strings.Repeat("\n", p.line-w.line))
		w.line = p.line
		if p.kind != statement {
			w.call("__print(%s)", w.counted(p.tokens))
		} else if err := w.statement(p.tokens[0], p.tokens[1:]); err != nil {
			return "", fmt.Errorf("line %d: %w", p.line, err)
		}
	}
	if n := len(w.blocks); n > 0 {
		open := w.blocks[n-1]
		return "", fmt.Errorf("line %d: %s has no end%s", open.line, open.keyword, open.keyword)
	}
	return strings.Join(w.out, ""), nil
}

// Every tag we write stands between spaces and trims them, so that the engine's
// own rules for white space never apply.
func tag(body string) string { return " {%- " + body + " -%} " }

func (w *rewriter) tag(words ...string) { w.out = append(w.out, tag(strings.Join(words, " "))) }

func (w *rewriter) call(format string, args ...any) {
	w.out = append(w.out, " {{- "+fmt.Sprintf(format, args...)+" -}} ")
}

// counted returns an expression that takes a step before it is evaluated.
func (w *rewriter) counted(tokens []string) string {
	return fmt.Sprintf("__step(%d) or (%s)", w.line, translate(tokens))
}

func (w *rewriter) statement(keyword string, rest []string) error {
	if opened, ok := strings.CutPrefix(keyword, "end"); ok {
		return w.end(opened)
	}
	switch keyword {
	case "if":
		w.tag(keyword, w.counted(rest))
	case "elif":
		w.tag(keyword, w.counted(rest))
		return nil
	case "for":
		return w.loop(rest)
	case "set":
		return w.set(rest)
	case "macro":
		return w.macro(rest)
	case "call":
		w.tag(keyword, translate(rest))
		w.call("__enter()")
	case "filter", "generation":
		w.tag(keyword, strings.Join(rest, " "))
	case "else", "break", "continue":
		w.tag(keyword)
		return nil
	default:
		return fmt.Errorf("unknown statement %q", keyword)
	}
	return w.open(block{keyword: keyword})
}

func (w *rewriter) open(b block) error {
	if len(w.blocks) == maxBlockDepth {
		return fmt.Errorf("blocks are nested more than %d deep", maxBlockDepth)
	}
	b.line = w.line
	w.blocks = append(w.blocks, b)
	return nil
}

func (w *rewriter) end(keyword string) error {
	n := len(w.blocks) - 1
	if n < 0 || w.blocks[n].keyword != keyword {
		return fmt.Errorf("unexpected end%s", keyword)
	}
	switch keyword {
	case "macro", "call":
		w.call("__leave()")
	case "for":
		w.resetLocals(w.blocks[n])
	}
	w.blocks = w.blocks[:n]
	w.tag("end" + keyword)
	return nil
}

func (w *rewriter) loop(rest []string) error {
	in := slices.Index(rest, "in")
	if in < 0 {
		return errors.New(`for needs "in"`)
	}
	if in > 1 && slices.Contains(rest, "if") && !slices.Contains(rest, "else") {
		return errors.New("a loop over pairs cannot have a condition; move the if into its body")
	}
	w.call("__step(%d)", w.line)
	header := len(w.out)
	w.tag("for", translate(rest))
	w.call("__step(%d)", w.line)
	return w.open(block{keyword: "for", header: header, targets: rest[:in]})
}

// resetLocals makes each pass of a loop start from the values outside it. The
// engine would let one pass see what the pass before had set.
func (w *rewriter) resetLocals(loop block) {
	var save, restore strings.Builder
	slices.Sort(loop.locals)
	for _, name := range slices.Compact(loop.locals) {
		saved := fmt.Sprintf("__outer%d_%s", loop.header, name)
		save.WriteString(tag("set " + saved + " = " + name))
		restore.WriteString(tag("set " + name + " = " + saved))
	}
	w.out[loop.header] = save.String() + w.out[loop.header] + restore.String()
}

func (w *rewriter) set(rest []string) error {
	switch equals := slices.Index(rest, "="); {
	case len(rest) == 1:
		w.noteLocal(rest[0])
		w.tag("set", rest[0])
		return w.open(block{keyword: "set"})
	case equals == 1:
		w.noteLocal(rest[0])
		w.tag("set", rest[0], "=", "__keep("+w.counted(rest[2:])+")")
	case equals == 3 && rest[1] == ".":
		w.tag("set", rest[0]+"."+rest[2], "=", "__keep("+w.counted(rest[4:])+", "+rest[0]+")")
	default:
		return errors.New("set takes one name, or one attribute of a namespace")
	}
	return nil
}

func (w *rewriter) noteLocal(name string) {
	for i, b := range slices.Backward(w.blocks) {
		if b.keyword == "for" {
			if !slices.Contains(b.targets, name) {
				w.blocks[i].locals = append(b.locals, name)
			}
			return
		}
	}
}

func (w *rewriter) macro(rest []string) error {
	if len(rest) < 3 || rest[1] != "(" {
		return errors.New("macro needs a name and a list of parameters")
	}
	var parameters []string
	for i, token := range rest[2:] {
		// A call here would run before the depth is counted.
		if token == "(" || token == "|" {
			return errors.New("the default of a macro's parameter cannot call a function or filter")
		}
		if previous := rest[i+1]; token != ")" && (previous == "(" || previous == ",") {
			parameters = append(parameters, token)
		}
	}
	w.tag("macro", translate(rest))
	w.call("__enter(%s)", strings.Join(parameters, ", "))
	return w.open(block{keyword: "macro"})
}

// translate writes out an expression, with our filters in place of the engine's.
func translate(tokens []string) string {
	out := slices.Clone(tokens)
	for i := 1; i < len(tokens); i++ {
		previous, token := tokens[i-1], tokens[i]
		method := previous == "." && i+1 < len(tokens) && tokens[i+1] == "("
		switch {
		case previous == "|" && slices.Contains(ourFilters, token), method && slices.Contains(ourMethods, token):
			out[i-1], out[i] = "|", reserved+token
		case method && slices.Contains(mutators, token):
			out[i-1], out[i] = "|", "__mutate"
		case token == "sequence" && (previous == "is" || previous == "not" && i > 1 && tokens[i-2] == "is"):
			out[i] = "iterable" // to Jinja, strings and maps are sequences too
		}
	}
	return strings.Join(out, " ")
}
