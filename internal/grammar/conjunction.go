package grammar

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"ninferkit/internal/ordered"
)

// maxAlternatives bounds the ways in which one value may satisfy its schema.
const maxAlternatives = 1024

// A conjunction is schemas that a value must all satisfy. An empty one allows anything.
type conjunction []*schema

func (c conjunction) with(more ...*schema) conjunction {
	c = slices.Clip(c)
	for _, s := range more {
		if s != nil && !slices.Contains(c, s) {
			c = append(c, s)
		}
	}
	return c
}

// each collects one subschema of every member that has it.
func (c conjunction) each(part func(*schema) *schema) (parts conjunction) {
	for _, s := range c {
		if p := part(s); p != nil && !slices.Contains(parts, p) {
			parts = append(parts, p)
		}
	}
	return parts
}

func (c conjunction) property(name string) conjunction {
	return c.each(func(s *schema) *schema { return cmp.Or(s.properties[name], s.other) })
}

func (c conjunction) types() typeSet {
	types := typeSet(allTypes)
	for _, s := range c {
		types &= s.types
	}
	return types
}

func (c conjunction) span(of func(*schema) span) span {
	all := anyCount
	for _, s := range c {
		all = all.within(of(s))
	}
	return all
}

func (c conjunction) length() span { return c.span(func(s *schema) span { return s.length }) }
func (c conjunction) items() span  { return c.span(func(s *schema) span { return s.items }) }

// pathOf returns the path of the first member for which has is true.
func (c conjunction) pathOf(has func(*schema) bool) (path string, ok bool) {
	if i := slices.IndexFunc(c, has); i >= 0 {
		return c[i].path, true
	}
	return "", false
}

// alternatives resolves $ref, allOf, anyOf and oneOf. A value satisfies c if it
// satisfies the other keywords of all members of one of the results.
func (b *builder) alternatives(c conjunction) []conjunction {
	all := []conjunction{nil}
	for _, s := range c {
		all = b.cross(all, b.expand(s), s)
	}
	return all
}

func (b *builder) expand(s *schema) []conjunction {
	if s.expanded != nil {
		return *s.expanded
	}
	if s.expanding {
		refuse(s.path, "$ref", "refers to itself with no object or array in between")
	}
	s.expanding = true
	all := []conjunction{{s}}
	for _, part := range s.allOf {
		all = b.cross(all, b.expand(part), s)
	}
	if common := all; s.oneOf != nil {
		// The proof looks into properties, which may lead back to s.
		b.later = append(b.later, func() { b.proveExclusive(s, common) })
	}
	for _, branches := range [][]*schema{s.anyOf, s.oneOf} {
		var options []conjunction
		for _, branch := range branches {
			options = append(options, b.expand(branch)...)
			b.budget.spend(len(b.expand(branch)))
		}
		if branches != nil {
			all = b.cross(all, options, s)
		}
	}
	s.expanded = &all
	return all
}

func (b *builder) cross(left, right []conjunction, at *schema) (all []conjunction) {
	for _, l := range left {
		for _, r := range right {
			b.budget.spend(4 + len(l) + len(r) + (len(l)+len(r))*len(r)/16)
			if both := l.with(r...); both.types() != 0 {
				all = append(all, both)
			}
		}
		if len(all) > maxAlternatives {
			refuse(at.path, "anyOf", "makes more than %d alternatives for one value", maxAlternatives)
		}
	}
	return all
}

// proveExclusive makes sure that a oneOf means the same as anyOf.
func (b *builder) proveExclusive(s *schema, common []conjunction) {
	const depth = 3 // of required properties within required properties
	for i, first := range s.oneOf {
		with := b.cross(common, b.expand(first), s)
		for j, second := range s.oneOf[:i] {
			b.budget.spend(1)
			if !b.impossible(b.cross(with, b.expand(second), s), depth) {
				refuse(s.path, "oneOf", "has branches %d and %d, which one value might both satisfy; "+
					"use anyOf, or tell them apart by type or by a required constant", j, i)
			}
		}
	}
}

// impossible reports that certainly no value satisfies any of the alternatives.
func (b *builder) impossible(alternatives []conjunction, depth int) bool {
	for _, c := range alternatives {
		types := c.types()
		if values, listed := b.listed(c); listed && len(values) == 0 {
			continue
		}
		if length := c.length(); length.least > length.most {
			types &^= typeString
		}
		if items := c.items(); items.least > items.most {
			types &^= typeArray
		}
		if b.boundsCross(c) {
			types &^= typeInteger | typeFraction
		}
		if types != 0 && (types != typeObject || depth == 0 || !b.needsImpossibleProperty(c, depth-1)) {
			return false
		}
	}
	return true
}

func (b *builder) needsImpossibleProperty(c conjunction, depth int) bool {
	for _, s := range c {
		for _, name := range s.required {
			if b.budget.spend(len(c) * (1 + len(name)/64)); b.impossible(b.alternatives(c.property(name)), depth) {
				return true
			}
		}
	}
	return false
}

func (c conjunction) bounds() (all []bound) {
	for _, s := range c {
		all = append(all, s.bounds...)
	}
	return all
}

func (b *builder) boundsCross(c conjunction) bool {
	bounds := c.bounds()
	b.budget.spend(4 * len(bounds) * len(bounds))
	for _, one := range bounds {
		for _, other := range bounds {
			if one.side != other.side && !one.holds(other.value.Cmp(one.value)) {
				return true
			}
		}
	}
	return false
}

// listed returns the values that every enum and const of c lists and whose type
// it allows, and whether c has any such list.
func (b *builder) listed(c conjunction) (values []any, ok bool) {
	types := c.types()
	for _, s := range c {
		for _, enum := range s.enums {
			if !ok {
				values, ok = slices.Clone(enum), true
			}
			unseen := map[string]bool{}
			for _, value := range enum {
				unseen[b.identity(value)] = true
			}
			values = slices.DeleteFunc(values, func(value any) bool {
				key := b.identity(value)
				defer delete(unseen, key)
				return !unseen[key] || typeOf(value)&types == 0
			})
		}
	}
	return values, ok
}

// identity is the same for values that JSON Schema calls equal.
func (b *builder) identity(value any) (key string) {
	var parts []string
	switch value := value.(type) {
	case nil:
		key = "null"
	case bool:
		key = strconv.FormatBool(value)
	case string:
		key = strconv.Quote(value)
	case json.Number:
		exact, ok := rational(value)
		if !ok {
			refuse("", "", "the constant %.40s has too many digits; the limit is %d", value, maxDigits)
		}
		key = exact.RatString()
	case []any:
		for _, item := range value {
			parts = append(parts, b.identity(item))
		}
		key = "[" + strings.Join(parts, ",") + "]"
	case ordered.Object:
		for _, m := range value {
			parts = append(parts, strconv.Quote(m.Key)+b.identity(m.Value))
		}
		slices.Sort(parts)
		key = "{" + strings.Join(parts, ",") + "}"
	}
	b.budget.spend(4 + len(key)/4)
	return key
}

func typeOf(value any) typeSet {
	switch value := value.(type) {
	case bool:
		return typeBoolean
	case string:
		return typeString
	case json.Number:
		if exact, ok := rational(value); ok && exact.IsInt() {
			return typeInteger
		}
		return typeFraction
	case []any:
		return typeArray
	case ordered.Object:
		return typeObject
	}
	return typeNull
}
