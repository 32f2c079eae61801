package chattemplates

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// This file parses an expression, by Jinja's grammar, and writes it out so that
// every operation is paid for before the engine performs it:
//
//	a|join(b)   becomes   __pay('|join', a, b)|join(__operand(1))
//
// No code of the template runs between the two, so the operands cannot change.

// maxExpressionDepth bounds the stack that one tag needs. A chain such as
// a ~ b ~ c is as deep as it is long.
const maxExpressionDepth = 256

var errExpressionDepth = fmt.Errorf("the expression is nested or chained more than %d deep; split it with set", maxExpressionDepth)

// code is an expression for the engine, safe to use as an operand.
type code struct {
	text  string
	depth int
}

// An argument is positional if it has no name.
type argument struct {
	name string
	code
}

// A parser reads the tokens of one tag. After its first error it sees no more of them.
type parser struct {
	tokens  []string
	nesting int
	err     error
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
	p.tokens = nil
}

func (p *parser) peek(ahead int) string {
	if ahead < len(p.tokens) {
		return p.tokens[ahead]
	}
	return ""
}

func (p *parser) next() string {
	token := p.peek(0)
	p.tokens = p.tokens[min(1, len(p.tokens)):]
	return token
}

// accept consumes these tokens if they come next.
func (p *parser) accept(tokens ...string) bool {
	if len(tokens) > len(p.tokens) || !slices.Equal(p.tokens[:len(tokens)], tokens) {
		return false
	}
	p.tokens = p.tokens[len(tokens):]
	return true
}

func (p *parser) unexpected(wanted string) {
	if len(p.tokens) == 0 {
		p.fail(fmt.Errorf("expected %s, but the tag ends", wanted))
	} else {
		p.fail(fmt.Errorf("expected %s, found %.40q", wanted, p.tokens[0]))
	}
}

func (p *parser) expect(token string) {
	if !p.accept(token) {
		p.unexpected(fmt.Sprintf("%q", token))
	}
}

func (p *parser) name() string {
	if !isName(p.peek(0)) {
		p.unexpected("a name")
	}
	return p.next()
}

// finish returns the first error, if any, in a tag that should have been read to its end.
func (p *parser) finish() error {
	if len(p.tokens) > 0 {
		p.unexpected("the end of the tag")
	}
	return p.err
}

// commas calls item for each entry of a list, and consumes its closing bracket.
func (p *parser) commas(closing string, item func()) {
	for p.err == nil && !p.accept(closing) {
		if item(); p.peek(0) != closing {
			p.expect(",")
		}
	}
}

// node returns code that has these parts within it.
func (p *parser) node(text string, parts ...code) code {
	c := code{text: text}
	for _, part := range parts {
		c.depth = max(c.depth, part.depth+1)
	}
	if c.depth > maxExpressionDepth {
		p.fail(errExpressionDepth)
	}
	return c
}

// invoke returns a call of one of the budget's functions.
func (p *parser) invoke(function string, args ...argument) code {
	texts, parts := make([]string, len(args)), make([]code, len(args))
	for i, arg := range args {
		texts[i], parts[i] = arg.prefix()+arg.text, arg.code
	}
	return p.node(function+"("+strings.Join(texts, ", ")+")", parts...)
}

func (a argument) prefix() string {
	if a.name == "" {
		return ""
	}
	return a.name + "="
}

// paid returns an operation that [budget.charge] knows. In form, the first %s stands
// for the subject and the second for the arguments.
func (p *parser) paid(operation, form string, subject code, args ...argument) code {
	pay := p.invoke("__pay", append([]argument{{code: code{text: quote(operation)}}, {code: subject}}, args...)...)
	operands := make([]string, len(args))
	for i, arg := range args {
		if operands[i] = fmt.Sprintf("__operand(%d)", i+1); arg.name != "" {
			operands[i] = fmt.Sprintf("%s=__operand('%[1]s')", arg.name)
		}
	}
	return code{"(" + fmt.Sprintf(form, pay.text, strings.Join(operands, ", ")) + ")", pay.depth}
}

func (p *parser) expression() code {
	c := p.binary(0)
	for p.accept("if") {
		condition, otherwise := p.binary(0), code{text: "__undefined"}
		if p.accept("else") {
			otherwise = p.nested(p.expression)
		}
		c = p.node("("+c.text+" if "+condition.text+" else "+otherwise.text+")", c, condition, otherwise)
	}
	return c
}

// nested parses a part that may hold others of its kind.
func (p *parser) nested(part func() code) code {
	if p.nesting == maxExpressionDepth {
		p.fail(errExpressionDepth)
		return code{}
	}
	p.nesting++
	defer func() { p.nesting-- }()
	return part()
}

// operators go from the loosest to the tightest.
var operators = [][]string{
	{"or"}, {"and"},
	comparisons: {"==", "!=", "<", "<=", ">", ">=", "in", "not in"},
	{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"},
}

const comparisons = 2

func (p *parser) binary(level int) code {
	if level == len(operators) {
		return p.suffixes(p.signed(), true)
	}
	if level == comparisons && p.accept("not") {
		operand := p.nested(func() code { return p.binary(level) })
		return p.node("(not "+operand.text+")", operand)
	}
	left := p.binary(level + 1)
	for chained := false; ; chained = true {
		i := slices.IndexFunc(operators[level], func(op string) bool { return p.accept(strings.Fields(op)...) })
		if i < 0 {
			return left
		}
		op, right := operators[level][i], p.binary(level+1)
		switch {
		case level < comparisons:
			left = p.node("("+left.text+" "+op+" "+right.text+")", left, right)
		case level == comparisons && chained:
			p.fail(errors.New("comparisons cannot be chained; join them with and"))
		default:
			left = p.paid(op, "%s "+strings.ReplaceAll(op, "%", "%%")+" %s", left, argument{code: right})
		}
	}
}

func (p *parser) signed() code {
	if sign := p.peek(0); sign == "-" || sign == "+" {
		p.next()
		operand := p.nested(p.signed)
		return p.node("("+sign+operand.text+")", operand)
	}
	return p.suffixes(p.nested(p.atom), false)
}

func (p *parser) atom() code {
	var items []argument
	item := func() { items = append(items, argument{code: p.expression()}) }
	switch token := p.peek(0); {
	case p.accept("(", ")"):
	case p.accept("("):
		if item(); p.accept(")") {
			return items[0].code
		}
		p.expect(",")
		p.commas(")", item)
	case p.accept("["):
		p.commas("]", item)
	case p.accept("{"):
		p.commas("}", func() { item(); p.expect(":"); item() })
		return p.invoke("__map", items...)
	case isValue(token):
		return code{text: "(" + p.next() + ")"}
	default:
		p.unexpected("a value")
	}
	return p.invoke("__list", items...)
}

// suffixes reads what follows a value. Filters and tests bind more loosely than a sign.
func (p *parser) suffixes(c code, filters bool) code {
	for {
		switch {
		case p.accept("."):
			c = p.member(c)
		case p.accept("["):
			c = p.subscript(c)
		case p.peek(0) == "(":
			c = p.invoke("__call", append([]argument{{code: c}}, p.arguments()...)...)
		case filters && p.accept("|"):
			name := p.name()
			c = p.filter("|"+name, c)
		case filters && p.accept("is"):
			c = p.test(c)
		default:
			return c
		}
	}
}

// arguments reads a list of arguments, if one comes next.
func (p *parser) arguments() (args []argument) {
	if !p.accept("(") {
		return nil
	}
	p.commas(")", func() {
		var name string
		if p.peek(1) == "=" {
			name = p.name()
			p.next()
		} else if len(args) > 0 && args[len(args)-1].name != "" {
			p.fail(errors.New("an argument without a name follows one with a name"))
		}
		args = append(args, argument{name, p.nested(p.expression)})
	})
	return args
}

// filter reads the arguments of a filter ("|name") or a method (".name").
func (p *parser) filter(operation string, subject code) code {
	applied := operation
	if _, ok := replacements[operation]; ok {
		applied = "|" + replacementName(operation)
	}
	return p.paid(operation, "%s"+applied+"(%s)", subject, p.arguments()...)
}

func (p *parser) member(subject code) code {
	if isNumber(p.peek(0)) {
		return p.paid("[]", "%s[%s]", subject, argument{code: code{text: p.next()}})
	}
	name := p.name()
	if p.peek(0) == "(" {
		return p.filter("."+name, subject)
	}
	return p.node("(__member("+subject.text+"."+name+"))", subject)
}

func (p *parser) subscript(subject code) code {
	bound := func() argument {
		if token := p.peek(0); token == ":" || token == "]" {
			return argument{code: code{text: "none"}}
		}
		return argument{code: p.nested(p.expression)}
	}
	if p.peek(0) == "]" {
		p.unexpected("a value")
	}
	bounds := []argument{bound()}
	for len(bounds) < 3 && p.accept(":") {
		bounds = append(bounds, bound())
	}
	if p.expect("]"); len(bounds) == 1 {
		return p.paid("[]", "%s[%s]", subject, bounds...)
	}
	return p.paid("[:]", "%s|"+replacementName("[:]")+"(%s)", subject, bounds...)
}

func (p *parser) test(subject code) code {
	is := " is "
	if p.accept("not") {
		is = " is not "
	}
	name := p.name()
	if name == "sequence" {
		name = "iterable" // to Jinja, strings and maps are sequences too
	}
	args := p.arguments()
	if token := p.peek(0); args == nil && (isValue(token) || token == "[") {
		args = []argument{{code: p.suffixes(p.nested(p.atom), false)}}
	}
	if args == nil && name != "upper" && name != "lower" { // the others look only at the type
		return p.node("("+subject.text+is+name+")", subject)
	}
	return p.paid("is", "%s"+is+name+"(%s)", subject, args...)
}

var keywordTokens = []string{"and", "or", "not", "in", "is", "if", "else"}

func isNumber(token string) bool { return token != "" && token[0] >= '0' && token[0] <= '9' }

func isName(token string) bool {
	return token != "" && (token[0] == '_' || token[0]|0x20 >= 'a' && token[0]|0x20 <= 'z')
}

// isValue reports whether a token is a variable or a constant.
func isValue(token string) bool {
	return isName(token) && !slices.Contains(keywordTokens, token) || isNumber(token) || strings.HasPrefix(token, "'")
}
