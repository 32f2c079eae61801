package recipes

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	plainSpacing = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ")
	// The lexer would add these to the column of the value before them.
	trailingSpaces = regexp.MustCompile(`(?m)[ \t]+$`)
	afterTab       = regexp.MustCompile(`\t[ \t]*`)
)

// tokenize accepts text as editors save it and browsers copy it: with a
// byte-order mark, in UTF-16, with any line ending, or with no-break spaces.
func (r *yamlReader) tokenize(data []byte) token.Tokens {
	if r.bytes += len(data); r.bytes > maxBytes {
		r.fail(nil, "the recipe is larger than the %d KiB that it may have with all that it extends; use * and ranges of layers", maxBytes>>10)
		return nil
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	if err != nil || !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		r.fail(nil, "the file is not UTF-8 text; save it as UTF-8")
		return nil
	}
	text := trailingSpaces.ReplaceAllString(plainSpacing.Replace(string(data)), "")
	if slices.ContainsFunc(afterTab.FindAllString(text, -1), func(run string) bool { return len(run) > maxBlanks }) {
		r.fail(nil, "the file has over %d tabs and spaces in a row; remove them", maxBlanks)
		return nil
	}
	tokens := lexer.Tokenize(text)
	r.checkShape(tokens)
	return tokens
}

// checkShape refuses, before the parser runs, what would cost it more than
// linear time or memory.
func (r *yamlReader) checkShape(tokens token.Tokens) {
	var brackets, markers int
	var keys [maxIndent + 2]int // so far in the open mapping at each column
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets = max(brackets-1, 0)
		case token.MappingValueType, token.SequenceEntryType, token.CollectEntryType, token.MappingKeyType, token.AnchorType:
			r.values++
		case token.DocumentHeaderType, token.DocumentEndType, token.DirectiveType:
			markers++
		}
		isKey := t.NextType() == token.MappingValueType || t.PreviousType() == token.MappingKeyType
		column := 0 // of a token that its indentation puts into a mapping or a list
		if brackets == 0 && (isKey || t.Type == token.SequenceEntryType || t.Type == token.MappingKeyType) {
			column = min(max(t.Position.Column, 1), maxIndent+1)
			if clear(keys[column+1:]); isKey {
				keys[column]++
			}
		}
		switch {
		case isKey && len(t.Value) > maxKeyBytes:
			r.fail(t, "%.40q... is followed by a colon and too long for a key; if it is a value, put it in quotes", t.Value)
		case brackets > maxNesting, column > maxIndent, t.Type == token.AnchorType && t.Prev != nil && t.Prev.PreviousType() == token.AnchorType:
			r.fail(t, "values are nested deeper than any recipe needs")
		case keys[column] > maxKeys:
			r.fail(t, "a mapping may have at most %d keys; is this file a recipe?", maxKeys)
		case r.values > maxValues:
			r.fail(t, "a recipe may have at most %d values; use * and ranges of layers", maxValues)
		case markers > maxNesting:
			r.fail(t, "the file has many YAML documents or directives; a recipe file holds one")
		case t.Type == token.TagType:
			r.fail(t, "a recipe has no use for a YAML tag; write a plain value")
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
