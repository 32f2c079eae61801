package chattemplates

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"
)

// replacements are the operations where the engine differs from Python in ways
// that would change a prompt, or has a cost that cannot be told beforehand.
var replacements = map[string]function{
	"|tojson": toJSON,
	"|string": unary(toString),
	"|trim":   stripper(true, true),
	".strip":  stripper(true, true),
	".lstrip": stripper(true, false),
	".rstrip": stripper(false, true),
	".format": format,
	".items":  pairs,
	"[:]":     slice,
}

// replacementName returns the variable that holds a replacement.
func replacementName(operation string) string {
	if operation == "[:]" {
		return reserved + "slice"
	}
	return reserved + operation[1:]
}

// str is Python's str, with Jinja's rule that an undefined value is empty.
func str(v jinja.Value) string {
	switch {
	case v.IsUndefined():
		return ""
	case v.IsString():
		return v.AsString()
	case v.IsFloat(), v.IsCallable():
		if number, err := toJSON([]jinja.Value{v}, nil); err == nil {
			return number.AsString()
		}
	}
	return v.String()
}

func toString(v jinja.Value) jinja.Value { return jinja.NewString(str(v)) }

// stripper returns Python's strip, lstrip or rstrip.
func stripper(left, right bool) function {
	return func(args []jinja.Value, _ keywords) (jinja.Value, error) {
		text, unwanted := str(args[0]), isSpace
		if len(args) > 1 && args[1].IsString() {
			set := map[rune]bool{}
			for _, r := range args[1].AsString() {
				set[r] = true
			}
			unwanted = func(r rune) bool { return set[r] }
		}
		if left {
			text = strings.TrimLeftFunc(text, unwanted)
		}
		if right {
			text = strings.TrimRightFunc(text, unwanted)
		}
		return jinja.NewString(text), nil
	}
}

var formatField = regexp.MustCompile(`\{\{|\}\}|\{[^{}]*\}`)

// format is Python's str.format, for fields that are empty, a position or a name.
func format(args []jinja.Value, kwargs keywords) (result jinja.Value, err error) {
	if !args[0].IsString() {
		return result, errors.New("only a string has the method format")
	}
	next := 0
	text := formatField.ReplaceAllStringFunc(args[0].AsString(), func(field string) string {
		if field == "{{" || field == "}}" {
			return field[:1]
		}
		name := field[1 : len(field)-1]
		if name == "" {
			name = strconv.Itoa(next)
			next++
		}
		if i, notNumber := strconv.Atoi(name); notNumber == nil && i >= 0 && i < len(args)-1 {
			return str(args[i+1])
		}
		value, ok := kwargs[name]
		if !ok && err == nil {
			err = fmt.Errorf("format has no argument for %.40s", field)
		}
		return str(value)
	})
	return jinja.NewString(text), err
}

// pairs is Python's dict.items, which the engine hides behind a key of that
// name. The schema of an array has one.
func pairs(args []jinja.Value, _ keywords) (jinja.Value, error) {
	if !args[0].IsDict() {
		return jinja.Undefined(), errors.New("only a map has the method items")
	}
	dict := args[0].AsDict()
	items := make([]jinja.Value, dict.Len())
	for i, key := range dict.Keys {
		items[i] = jinja.NewList([]jinja.Value{jinja.NewString(key), dict.Data[key]})
	}
	return jinja.NewList(items), nil
}

// slice is Python's value[start:stop:step].
func slice(args []jinja.Value, _ keywords) (jinja.Value, error) {
	switch value := args[0]; {
	case value.IsList():
		items, err := sliceOf(value.AsList().Items, args[1:])
		return jinja.NewList(items), err
	case value.IsString():
		runes, err := sliceOf([]rune(value.AsString()), args[1:])
		return jinja.NewString(string(runes)), err
	}
	return jinja.Undefined(), nil
}

func sliceOf[T any](items []T, bounds []jinja.Value) ([]T, error) {
	for _, bound := range bounds {
		if !bound.IsInt() && !bound.IsNone() {
			return nil, errors.New("the bounds of a slice must be integers")
		}
	}
	n, step := int64(len(items)), int64(1)
	if len(bounds) == 3 && bounds[2].IsInt() {
		step = min(max(bounds[2].AsInt(), -n-1), n+1)
	}
	start, stop := int64(0), n
	if step == 0 {
		return nil, errors.New("the step of a slice cannot be 0")
	} else if step < 0 {
		start, stop = n-1, -1
	}
	lowest, highest := min(start, stop), max(start, stop)
	for i, end := range []*int64{&start, &stop} {
		if bounds[i].IsInt() {
			if *end = bounds[i].AsInt(); *end < 0 {
				*end += n
			}
			*end = min(max(*end, lowest), highest)
		}
	}
	picked := make([]T, 0, max(0, (stop-start)/step+1))
	for i := start; step > 0 && i < stop || step < 0 && i > stop; i += step {
		picked = append(picked, items[i])
	}
	return picked, nil
}
