// Package chattemplates holds the built-in chat templates and renders any.
//
// A chat template is a Jinja program that turns a conversation into the text of
// a prompt. [Builtin] returns the source of one of ours; [Parse] prepares a
// source for [Template.Render], which follows Hugging Face transformers: blocks
// are trimmed, nothing is HTML-escaped, and tojson is Python's json.dumps.
//
// A template may come from a stranger. It can reach nothing but its context and
// the date, and each operation is paid for beforehand from a budget of time,
// memory and output that grows in proportion to the context. A template that
// exceeds it gives an error.
package chattemplates

import (
	"embed"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"

	"ninferkit/internal/ordered"
)

//go:embed *.jinja
var builtins embed.FS

const (
	extension      = ".jinja"
	maxSourceBytes = 16 << 20
)

// Names returns the names of the built-in templates, sorted.
func Names() []string {
	entries, _ := builtins.ReadDir(".") // the root of an embedded folder always exists
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = strings.TrimSuffix(entry.Name(), extension)
	}
	return names
}

// Builtin returns the source of a built-in template, such as "qwen3_6".
func Builtin(name string) ([]byte, error) {
	source, err := builtins.ReadFile(name + extension)
	if err != nil {
		return nil, fmt.Errorf("no built-in chat template is named %q; choose from %s", name, strings.Join(Names(), ", "))
	}
	return source, nil
}

// A Template is a parsed chat template. It is safe for concurrent use.
type Template struct {
	program *jinja.Template
}

// Parse reads the source of a template. An error gives the line where it can.
func Parse(source []byte) (t *Template, err error) {
	switch {
	case len(source) == 0:
		return nil, errors.New("the template is empty")
	case len(source) > maxSourceBytes:
		return nil, fmt.Errorf("the template has %d bytes, and the limit is %d", len(source), maxSourceBytes)
	case !utf8.Valid(source):
		return nil, errors.New("the template is not UTF-8")
	}
	pieces, err := lex(string(source))
	if err != nil {
		return nil, err
	}
	rewritten, err := rewrite(pieces)
	if err != nil {
		return nil, err
	}
	defer recoverTo(&err)
	program, err := jinja.Compile(rewritten)
	if err != nil {
		return nil, err
	}
	return &Template{program}, nil
}

// Render runs the template. The context is a JSON object with one member for
// each variable, such as "messages"; the order of keys inside it is kept.
// An error gives the template's line, and its own words if it raised the error.
func (t *Template) Render(context []byte) (string, error) {
	return t.render(context, newBudget(len(context)))
}

func (t *Template) render(context []byte, b *budget) (string, error) {
	parsed, err := ordered.Parse(context)
	if err != nil {
		return "", fmt.Errorf("the template's context: %w", err)
	}
	members, ok := parsed.(ordered.Object)
	if !ok {
		return "", errors.New("the template's context must be a JSON object")
	}
	variables := make(map[string]jinja.Value)
	for _, m := range members {
		variables[m.Key] = fromJSON(m.Value)
	}
	b.define(variables)
	text, err := t.run(variables)
	if err != nil {
		return "", fmt.Errorf("line %d: %w", b.line, err)
	}
	return text, nil
}

func (t *Template) run(variables map[string]jinja.Value) (text string, err error) {
	defer recoverTo(&err)
	return t.program.RenderValues(variables)
}

// recoverTo turns a panic into an error. The engine panics on a value of the
// wrong type, where Python would raise.
func recoverTo(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("invalid operation: %v", r)
	}
}
