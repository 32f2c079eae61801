package chattemplates

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/ardanlabs/jinja"

	"ninferkit/internal/ordered"
)

// maxIndent is the most spaces that tojson puts before a level.
const maxIndent = 64

// fromJSON converts a parsed JSON value.
func fromJSON(v any) jinja.Value {
	switch v := v.(type) {
	case json.Number:
		return fromNumber(v)
	case []any:
		items := make([]jinja.Value, len(v))
		for i, item := range v {
			items[i] = fromJSON(item)
		}
		return jinja.NewList(items)
	case ordered.Object:
		dict := jinja.NewDict()
		for _, m := range v {
			dict.AsDict().Set(m.Key, fromJSON(m.Value))
		}
		return dict
	}
	return jinja.FromGoValue(v)
}

// The engine has no integer beyond 64 bits, and schemas do use 2^64-1. Such a
// number travels as the one opaque value there is, a callable, named for its digits.
const bigIntPrefix = "integer "

func fromNumber(n json.Number) jinja.Value {
	if strings.ContainsAny(n.String(), ".eE") {
		f, _ := n.Float64() // the parser has checked the range
		return jinja.NewFloat(f)
	}
	if i, err := n.Int64(); err == nil {
		return jinja.NewInt(i)
	}
	return jinja.NewCallable(bigIntPrefix+n.String(), uncallable)
}

// jsonValue is the reverse of fromJSON.
func jsonValue(v jinja.Value) (any, error) {
	switch {
	case v.IsNone():
		return nil, nil
	case v.IsBool():
		return v.AsBool(), nil
	case v.IsInt():
		return v.AsInt(), nil
	case v.IsFloat():
		return v.AsFloat(), nil
	case v.IsString():
		return v.AsString(), nil
	case v.IsList():
		return jsonList(v.AsList())
	case v.IsDict():
		return jsonObject(v.AsDict())
	case v.IsCallable():
		if digits, ok := strings.CutPrefix(v.AsCallable().Name, bigIntPrefix); ok {
			return json.Number(digits), nil
		}
	}
	return nil, fmt.Errorf("%s cannot be written as JSON", v)
}

func jsonList(list *jinja.List) (items []any, err error) {
	items = make([]any, list.Len())
	for i := 0; i < len(items) && err == nil; i++ {
		items[i], err = jsonValue(list.Get(i))
	}
	return items, err
}

func jsonObject(dict *jinja.Dict) (object ordered.Object, err error) {
	object = make(ordered.Object, dict.Len())
	for i := 0; i < len(object) && err == nil; i++ {
		object[i].Key = dict.Keys[i]
		object[i].Value, err = jsonValue(dict.Data[dict.Keys[i]])
	}
	return object, err
}

// toJSON is tojson(ensure_ascii=False, indent=None, separators=None, sort_keys=False).
func toJSON(args []jinja.Value, kwargs keywords) (jinja.Value, error) {
	option := func(position int, name string) jinja.Value {
		if position < len(args) {
			return args[position]
		}
		return kwargs[name]
	}
	style := ordered.Style{
		ItemSeparator: ", ",
		KeySeparator:  ": ",
		EnsureASCII:   option(1, "ensure_ascii").IsTruthy(),
		SortKeys:      option(4, "sort_keys").IsTruthy(),
	}
	switch indent := option(2, "indent"); {
	case indent.IsInt():
		style.Indent, style.Multiline = strings.Repeat(" ", int(min(max(indent.AsInt(), 0), maxIndent))), true
	case indent.IsString():
		style.Indent, style.Multiline = indent.AsString(), true
	}
	if separators := option(3, "separators"); separators.IsList() && separators.AsList().Len() == 2 {
		item, key := separators.AsList().Get(0), separators.AsList().Get(1)
		if !item.IsString() || !key.IsString() {
			return jinja.Undefined(), errors.New("the separators of tojson must be strings")
		}
		style.ItemSeparator, style.KeySeparator = item.AsString(), key.AsString()
	} else if style.Multiline {
		style.ItemSeparator = ","
	}
	value, err := jsonValue(args[0])
	if err != nil {
		return jinja.Undefined(), err
	}
	text, err := style.Marshal(value)
	return jinja.NewString(string(text)), err
}
