package chattemplates

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// These bound the memory of a parsed template, and the time to look up a name.
const (
	maxTokens    = 100_000
	maxTagTokens = 4096
	maxNameBytes = 256
)

type pieceKind byte

// The kind of a tag is the second character of its opening.
const (
	literal    pieceKind = 0
	expression pieceKind = '{'
	statement  pieceKind = '%'
	comment    pieceKind = '#'
)

// A piece is one tag, or literal text with its white space already trimmed.
type piece struct {
	kind pieceKind
	line int
	// tokens are names, numbers, operators and strings as quote writes them.
	// Literal text is one string.
	tokens []string
}

var (
	tagOpening = regexp.MustCompile(`\{[{%#][-+]?`)
	rawEnd     = regexp.MustCompile(`\{%[-+]?\s*endraw\s*[-+]?%\}`)
	plainToken = regexp.MustCompile(`^(?:[A-Za-z_]\w*|\d+(?:\.\d+(?:[eE][-+]?\d+)?)?|[=!<>]=|\*\*|//|[-+*/%~<>=|.,:()\[\]{}])`)
)

type lexer struct {
	source string
	pos    int
	line   int
	pieces []piece
	count  int // of the tokens in pieces
}

// lex cuts a template into pieces, applying trim_blocks, lstrip_blocks and the
// - and + controls. The engine's own trimming reaches across neighbouring tags.
func lex(source string) ([]piece, error) {
	source = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source)
	l := &lexer{source: strings.TrimSuffix(source, "\n"), line: 1}
	for next := tagOpening; ; {
		at := next.FindStringIndex(l.rest())
		switch {
		case at == nil && next == rawEnd:
			return nil, fmt.Errorf("line %d: raw has no endraw", l.line)
		case at == nil:
			l.text(l.rest())
			return l.pieces, nil
		}
		tag, err := l.textAndTag(at[0])
		if l.count += len(tag.tokens); err == nil && l.count > maxTokens {
			err = fmt.Errorf("the template has more than %d tokens", maxTokens)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", tag.line, err)
		}
		switch {
		case next == rawEnd:
			next = tagOpening
		case tag.kind == statement && tag.tokens[0] == "raw":
			next = rawEnd
		case tag.kind != comment:
			l.pieces = append(l.pieces, tag)
		}
	}
}

func (l *lexer) rest() string { return l.source[l.pos:] }

func (l *lexer) advance(n int) {
	l.line += strings.Count(l.rest()[:n], "\n")
	l.pos += n
}

func (l *lexer) skipSpace() {
	l.advance(len(l.rest()) - len(strings.TrimLeftFunc(l.rest(), isSpace)))
}

func (l *lexer) text(text string) {
	if text != "" {
		l.pieces = append(l.pieces, piece{literal, l.line, []string{quote(text)}})
		l.count++
	}
}

// textAndTag emits the next n bytes as text and reads the tag that follows.
func (l *lexer) textAndTag(n int) (piece, error) {
	text, opening := l.rest()[:n], tagOpening.FindString(l.rest()[n:])
	kind, control := pieceKind(opening[1]), opening[2:]
	if control == "-" {
		text = strings.TrimRightFunc(text, isSpace)
	} else if control == "" && kind != expression {
		kept := strings.TrimRight(text, " \t")
		if end := l.pos + len(kept); end == 0 || l.source[end-1] == '\n' {
			text = kept
		}
	}
	l.text(text)
	l.advance(n + len(opening))

	tag := piece{kind: kind, line: l.line}
	if kind == comment {
		return tag, l.skipComment()
	}
	var err error
	tag.tokens, err = l.tokens(kind)
	return tag, err
}

func (l *lexer) skipComment() error {
	n := strings.Index(l.rest(), "#}")
	if n < 0 {
		return errors.New("the comment is not closed")
	}
	l.advance(max(n-1, 0))
	if !l.closes(comment) {
		l.advance(1)
		l.closes(comment)
	}
	return nil
}

// closes consumes the end of a tag, if it comes next, and the white space it trims.
func (l *lexer) closes(kind pieceKind) bool {
	closing := string(kind) + "}"
	if kind == expression {
		closing = "}}"
	}
	switch rest := l.rest(); {
	case strings.HasPrefix(rest, "-"+closing):
		l.advance(3)
		l.skipSpace()
	case kind != expression && (strings.HasPrefix(rest, "+"+closing) || strings.HasPrefix(rest, closing+"\n")):
		l.advance(3)
	case strings.HasPrefix(rest, closing):
		l.advance(2)
	default:
		return false
	}
	return true
}

// tokens reads up to the end of the tag.
func (l *lexer) tokens(kind pieceKind) ([]string, error) {
	var tokens []string
	for depth := 0; depth >= 0; {
		if l.skipSpace(); depth == 0 && l.closes(kind) {
			if len(tokens) == 0 {
				return nil, errors.New("the tag is empty")
			}
			return tokens, nil
		}
		token, err := l.token()
		if err != nil {
			return nil, err
		}
		if len(tokens) == maxTagTokens {
			return nil, fmt.Errorf("the tag has more than %d tokens", maxTagTokens)
		}
		depth += nesting(token)
		tokens = append(tokens, token)
	}
	return nil, fmt.Errorf("unexpected %q", tokens[len(tokens)-1])
}

func (l *lexer) token() (string, error) {
	if l.rest() == "" {
		return "", errors.New("the tag, or a bracket in it, is not closed")
	}
	if l.atString() {
		return l.stringToken()
	}
	token := plainToken.FindString(l.rest())
	if token == "" {
		r, _ := utf8.DecodeRuneInString(l.rest())
		return "", fmt.Errorf("unexpected %q", r)
	}
	if len(token) > maxNameBytes {
		return "", fmt.Errorf("a name or number has more than %d characters", maxNameBytes)
	}
	if strings.HasPrefix(token, reserved) {
		return "", fmt.Errorf("%s: names that start with %s are reserved", token, reserved)
	}
	l.advance(len(token))
	return token, nil
}

func (l *lexer) atString() bool {
	return strings.HasPrefix(l.rest(), `'`) || strings.HasPrefix(l.rest(), `"`)
}

// stringToken reads Python string literals, joining adjacent ones.
func (l *lexer) stringToken() (string, error) {
	var text strings.Builder
	for ; l.atString(); l.skipSpace() {
		delimiter, rest := l.rest()[0], l.rest()[1:]
		for rest != "" && rest[0] != delimiter {
			r, tail := unescape(rest)
			text.WriteRune(r)
			rest = tail
		}
		if rest == "" {
			return "", errors.New("the string is not closed")
		}
		l.advance(len(l.rest()) - len(rest) + 1)
	}
	return quote(text.String()), nil
}

// unescape returns the first character of the inside of a string literal.
func unescape(s string) (r rune, tail string) {
	if strings.HasPrefix(s, `\'`) || strings.HasPrefix(s, `\"`) {
		return rune(s[1]), s[2:]
	}
	r, _, tail, err := strconv.UnquoteChar(s, 0)
	if err != nil {
		return '\\', s[1:] // Python keeps an escape that it does not know
	}
	return r, tail
}

var quoter = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`)

// quote writes a string on one line, with only the escapes that the engine knows.
func quote(text string) string { return "'" + quoter.Replace(text) + "'" }

// nesting returns 1 for an opening bracket and -1 for a closing one.
func nesting(token string) int {
	switch token {
	case "(", "[", "{":
		return 1
	case ")", "]", "}":
		return -1
	}
	return 0
}

// isSpace is Python's str.isspace.
func isSpace(r rune) bool { return unicode.IsSpace(r) || r >= 0x1C && r <= 0x1F }
