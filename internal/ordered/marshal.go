package ordered

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// A Style holds the options of Python's json.dumps. The zero Style is compact.
type Style struct {
	ItemSeparator string // "," if empty
	KeySeparator  string // ":" if empty
	Indent        string // if not empty, each item gets a line, with one Indent a level
	Multiline     bool   // each item gets a line even if Indent is empty
	SortKeys      bool
	EnsureASCII   bool
}

// Marshal returns the compact text of v. Besides parsed values it takes Go's
// integers, floats and strings, json.RawMessage (which it respells), and slices
// of any of these.
func Marshal(v any) ([]byte, error) { return Style{}.Marshal(v) }

// Marshal is like the function [Marshal], in this style.
func (s Style) Marshal(v any) ([]byte, error) {
	if s.ItemSeparator == "" {
		s.ItemSeparator = ","
	}
	if s.KeySeparator == "" {
		s.KeySeparator = ":"
	}
	p := printer{Style: s}
	if err := p.value(v, 0); err != nil {
		return nil, err
	}
	return p.text, nil
}

type printer struct {
	Style
	text []byte
}

func (p *printer) write(s string) { p.text = append(p.text, s...) }

func (p *printer) value(v any, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("values are nested more than %d deep", maxDepth)
	}
	switch v := v.(type) {
	case nil:
		p.write("null")
		return nil
	case Object:
		return p.object(v, depth)
	case json.Number:
		return p.number(v)
	case json.RawMessage:
		parsed, err := Parse(v)
		if err != nil {
			return err
		}
		return p.value(parsed, depth)
	}
	return p.byKind(reflect.ValueOf(v), depth)
}

func (p *printer) byKind(v reflect.Value, depth int) error {
	switch kind := v.Kind(); {
	case kind == reflect.String:
		return p.quoted(v.String())
	case kind == reflect.Slice, kind == reflect.Array:
		return p.sequence("[", "]", v.Len(), depth, func(i int) error {
			return p.value(v.Index(i).Interface(), depth+1)
		})
	case v.CanFloat():
		return p.float(v.Float())
	case kind == reflect.Bool:
		p.text = strconv.AppendBool(p.text, v.Bool())
	case v.CanInt():
		p.text = strconv.AppendInt(p.text, v.Int(), 10)
	case v.CanUint():
		p.text = strconv.AppendUint(p.text, v.Uint(), 10)
	default:
		return fmt.Errorf("a value of type %s cannot be written as JSON", v.Type())
	}
	return nil
}

func (p *printer) object(o Object, depth int) error {
	if p.SortKeys {
		o = slices.SortedStableFunc(slices.Values(o), func(a, b Member) int { return strings.Compare(a.Key, b.Key) })
	}
	return p.sequence("{", "}", len(o), depth, func(i int) error {
		if err := p.quoted(o[i].Key); err != nil {
			return err
		}
		p.write(p.KeySeparator)
		return p.value(o[i].Value, depth+1)
	})
}

func (p *printer) sequence(opening, closing string, count, depth int, item func(int) error) error {
	p.write(opening)
	for i := range count {
		if i > 0 {
			p.write(p.ItemSeparator)
		}
		p.newline(depth + 1)
		if err := item(i); err != nil {
			return err
		}
	}
	if count > 0 {
		p.newline(depth)
	}
	p.write(closing)
	return nil
}

func (p *printer) newline(depth int) {
	if p.Multiline || p.Indent != "" {
		p.write("\n" + strings.Repeat(p.Indent, depth))
	}
}

// number writes n as Python would after reading it: 1E3 becomes 1000.0.
func (p *printer) number(n json.Number) error {
	if parsed, err := Parse([]byte(n)); err != nil || parsed != n {
		return fmt.Errorf("%q is not a JSON number", n)
	}
	switch {
	case strings.ContainsAny(string(n), ".eE"):
		x, err := n.Float64()
		if err != nil {
			return err
		}
		return p.float(x)
	case n == "-0":
		p.write("0")
	default:
		p.write(string(n))
	}
	return nil
}

func (p *printer) float(x float64) error {
	switch size := math.Abs(x); {
	case math.IsNaN(x) || math.IsInf(x, 0):
		return fmt.Errorf("%v cannot be written as JSON", x)
	case x != 0 && (size < 1e-4 || size >= 1e16):
		p.text = strconv.AppendFloat(p.text, x, 'e', -1, 64)
	default:
		p.text = strconv.AppendFloat(p.text, x, 'f', -1, 64)
		if x == math.Trunc(x) {
			p.write(".0")
		}
	}
	return nil
}

func (p *printer) quoted(s string) error {
	if !utf8.ValidString(s) {
		return fmt.Errorf("%.40q is not valid UTF-8", s)
	}
	p.write(`"`)
	for _, r := range s {
		if r >= ' ' && r != '"' && r != '\\' && (r <= '~' || !p.EnsureASCII) {
			p.text = utf8.AppendRune(p.text, r)
		} else if i := strings.IndexRune(escapedBytes, r); i >= 0 {
			p.text = append(p.text, '\\', escapeLetters[i])
		} else {
			for _, unit := range utf16.AppendRune(nil, r) {
				p.text = fmt.Appendf(p.text, `\u%04x`, unit)
			}
		}
	}
	p.write(`"`)
	return nil
}
