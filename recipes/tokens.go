package recipes

import (
	"bytes"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxNesting = 32 // of brackets
	maxIndent  = 64
	maxKey     = 64
)

var (
	plainSpacing = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ")
	// The lexer would add these to the column of the value before them.
	trailingSpaces = regexp.MustCompile(`(?m)[ \t]+$`)
)

// tokenize accepts text as editors save it and browsers copy it: with a
// byte-order mark, in UTF-16, with any line ending, or with no-break spaces.
func (r *yamlReader) tokenize(data []byte) token.Tokens {
	if len(data) > maxFileBytes {
		r.fail(nil, "the file is larger than the %d KiB that a recipe may have", maxFileBytes>>10)
		return nil
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	if err != nil || !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		r.fail(nil, "the file is not UTF-8 text; save it as UTF-8")
		return nil
	}
	tokens := lexer.Tokenize(trailingSpaces.ReplaceAllString(plainSpacing.Replace(string(data)), ""))
	r.checkPaths(tokens)
	return tokens
}

// checkPaths runs before the parser, which stores with every value the whole
// path of keys that leads to it.
func (r *yamlReader) checkPaths(tokens token.Tokens) {
	brackets := 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets = max(brackets-1, 0)
		}
		isKey := t.NextType() == token.MappingValueType || t.PreviousType() == token.MappingKeyType
		indented := brackets == 0 && (isKey || t.Type == token.SequenceEntryType || t.Type == token.MappingKeyType)
		switch {
		case isKey && len(t.Value) > maxKey:
			r.fail(t, "%.40q... is followed by a colon and too long for a key; if it is a value, put it in quotes", t.Value)
		case brackets > maxNesting, indented && t.Position.Column > maxIndent:
			r.fail(t, "values are nested deeper than any recipe needs")
		}
		if r.failed {
			return
		}
	}
}

// syntaxHint names the likely cause of a syntax error, from the tokens of its line.
func syntaxHint(tokens token.Tokens, at *token.Token) string {
	for _, t := range tokens {
		if at == nil || t.Position.Line != at.Position.Line {
			continue
		}
		switch {
		case t.Type == token.InvalidType && strings.Contains(t.Origin, "\t"):
			return "; indent with spaces, not tabs"
		case t.Type == token.AliasType, t.Type == token.MappingStartType, t.Type == token.SequenceStartType:
			return "; put quotes around a pattern that begins with *, { or [, or that stands inside [...]"
		}
	}
	return ""
}
