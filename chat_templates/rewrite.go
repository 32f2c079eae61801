package chattemplates

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The engine has no limits and no hooks, and its built-in filters cannot be
// replaced. So a template is rewritten to call the functions of a [budget],
// whose names start with a prefix that templates may not use. No tag reaches
// the engine as the template wrote it.
const reserved = "__"

const maxBlockDepth = 64

type rewriter struct {
	out    []string
	line   int // of the end of out
	tokens int // in the tag being rewritten
	blocks []block
}

// A block is a statement whose end has not been reached.
type block struct {
	keyword string
	line    int
	filter  code // for a filter block, what to print at its end

	// For a loop:
	header  int      // the index in out of its tag
	targets []string // the loop variables
	locals  []string // the other variables that its body sets
}

// rewrite returns the source that the engine runs. Lines keep their numbers.
func rewrite(pieces []piece) (string, error) {
	w := &rewriter{line: 1}
	for _, piece := range pieces {
		w.out = append(w.out, strings.Repeat("\n", piece.line-w.line))
		w.line, w.tokens = piece.line, len(piece.tokens)
		p := &parser{tokens: piece.tokens}
		if piece.kind == statement {
			w.statement(p)
		} else {
			w.call("__print(%s)", w.counted(p.expression()))
		}
		if err := p.finish(); err != nil {
			return "", fmt.Errorf("line %d: %w", piece.line, err)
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
func tag(words ...string) string { return " {%- " + strings.Join(words, " ") + " -%} " }

func output(expression string) string { return " {{- " + expression + " -}} " }

func (w *rewriter) tag(words ...string) { w.out = append(w.out, tag(words...)) }

func (w *rewriter) call(format string, args ...any) {
	w.out = append(w.out, output(fmt.Sprintf(format, args...)))
}

func step(line, tokens int) string { return fmt.Sprintf("__step(%d, %d)", line, tokens) }

// step pays for the tag being rewritten.
func (w *rewriter) step() { w.out = append(w.out, output(step(w.line, w.tokens))) }

// counted returns an expression that pays for its tag before it is evaluated.
func (w *rewriter) counted(c code) string {
	return "(" + step(w.line, w.tokens) + " or " + c.text + ")"
}

func (w *rewriter) statement(p *parser) {
	keyword := p.next()
	if opened, ok := strings.CutPrefix(keyword, "end"); ok {
		w.end(p, opened)
		return
	}
	switch keyword {
	case "if":
		w.tag(keyword, w.counted(p.expression()))
		w.open(p, block{keyword: keyword})
	case "elif":
		w.tag(keyword, w.counted(p.expression()))
	case "else", "break", "continue":
		w.tag(keyword)
	case "for":
		w.loop(p)
	case "set":
		w.set(p)
	case "macro":
		w.macro(p)
	case "call":
		w.callBlock(p)
	case "filter":
		w.step()
		w.tag("set __text")
		name := p.name()
		w.open(p, block{keyword: keyword, filter: p.suffixes(p.filter("|"+name, code{text: "__text"}), true)})
	case "generation": // only marks text for training
		w.open(p, block{keyword: keyword})
	default:
		p.fail(fmt.Errorf("unknown statement %.40q", keyword))
	}
}

func (w *rewriter) open(p *parser, b block) {
	if len(w.blocks) == maxBlockDepth {
		p.fail(fmt.Errorf("blocks are nested more than %d deep", maxBlockDepth))
	}
	b.line = w.line
	w.blocks = append(w.blocks, b)
}

func (w *rewriter) end(p *parser, keyword string) {
	n := len(w.blocks) - 1
	if n < 0 || w.blocks[n].keyword != keyword {
		p.fail(fmt.Errorf("unexpected end%s", keyword))
		return
	}
	b := w.blocks[n]
	w.blocks = w.blocks[:n]
	switch keyword {
	case "generation":
		return
	case "filter":
		w.tag("endset")
		w.call("__print(%s)", b.filter.text)
		return
	case "macro", "call":
		w.call("__leave()")
	case "for":
		w.resetLocals(b)
	}
	w.tag("end" + keyword)
}

// variable reads the name of a variable that is being given a value.
func variable(p *parser) string {
	if slices.Contains(keywordTokens, p.peek(0)) {
		p.unexpected("a name")
	}
	return p.name()
}

func (w *rewriter) loop(p *parser) {
	bracketed := p.accept("(")
	targets := []string{variable(p)}
	if p.accept(",") {
		targets = append(targets, variable(p))
	}
	if bracketed {
		p.expect(")")
	}
	p.expect("in")
	words := []string{"for", strings.Join(targets, ", "), "in", w.counted(p.paid("for", "%s%s", p.binary(0)))}
	if p.accept("if") {
		if len(targets) > 1 {
			p.fail(errors.New("a loop over pairs cannot have a condition; move the if into its body"))
		}
		words = append(words, "if", w.counted(p.expression()))
	}
	w.open(p, block{keyword: "for", header: len(w.out), targets: targets})
	w.tag(words...)
}

// resetLocals makes each pass of a loop start from the values outside it, and
// pay for that. The engine would let one pass see what the pass before had set.
func (w *rewriter) resetLocals(loop block) {
	var save, restore strings.Builder
	slices.Sort(loop.locals)
	locals := slices.Compact(loop.locals)
	for _, name := range locals {
		saved := fmt.Sprintf("__outer%d_%s", loop.header, name)
		save.WriteString(tag("set", saved, "=", name))
		restore.WriteString(tag("set", name, "=", saved))
	}
	pay := output(step(loop.line, 8*len(locals)))
	w.out[loop.header] = pay + save.String() + w.out[loop.header] + pay + restore.String()
}

func (w *rewriter) set(p *parser) {
	target := variable(p)
	if p.accept(".") {
		target += "." + p.name()
	} else if w.noteLocal(target); p.peek(0) == "" {
		w.step()
		w.tag("set", target)
		w.open(p, block{keyword: "set"})
		return
	}
	if !p.accept("=") {
		p.fail(errors.New("set takes one name, or one attribute of a namespace"))
	}
	w.tag("set", target, "=", w.counted(p.expression()))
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

// macro moves the defaults of parameters into the body, where the depth of
// calls has been counted.
func (w *rewriter) macro(p *parser) {
	var parameters, defaults []string
	name := variable(p)
	p.expect("(")
	p.commas(")", func() {
		parameter := variable(p)
		if p.accept("=") {
			defaults = append(defaults, tag("if __isOmitted("+parameter+")"), tag("set", parameter, "=", p.expression().text), tag("endif"))
			parameter += "=__omitted"
		}
		parameters = append(parameters, parameter)
	})
	w.step()
	w.tag("macro", name+"("+strings.Join(parameters, ", ")+")")
	w.enter(p, "macro", parameters)
	w.out = append(w.out, defaults...)
}

func (w *rewriter) callBlock(p *parser) {
	var parameters []string
	if p.accept("(") {
		p.commas(")", func() { parameters = append(parameters, variable(p)) })
	}
	arguments, ok := strings.CutPrefix(p.expression().text, "__call(")
	if !ok {
		p.fail(errors.New("call needs a macro and its arguments"))
	}
	w.step()
	w.tag("call", "("+strings.Join(parameters, ", ")+")", "__printCall("+arguments)
	w.enter(p, "call", parameters)
}

// enter starts a body that can be called.
func (w *rewriter) enter(p *parser, keyword string, parameters []string) {
	w.step()
	w.call("__enter(%d)", len(parameters))
	w.open(p, block{keyword: keyword})
}
