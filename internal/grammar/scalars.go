package grammar

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"unicode/utf8"
)

// stringAutomaton returns the texts that c's patterns and formats allow, out of those in within.
func (b *builder) stringAutomaton(c conjunction, within dfa) dfa {
	for _, s := range c {
		if s.pattern != "" {
			within = within.and(b.budget, b.pattern(s))
		}
		format, known := formats[s.format]
		if s.format != "" && !known {
			refuse(s.path, "format", "is %.40q, which is not supported; give a pattern in its place", s.format)
		}
		if format != nil {
			within = within.and(b.budget, format())
		}
	}
	return within
}

func (b *builder) pattern(s *schema) dfa {
	d, known := b.patterns[s.pattern]
	if !known {
		var err error
		if refused := attempt(func() { d, err = compilePattern(b.budget, s.pattern) }); refused != nil {
			refuse(s.path, "pattern", "makes the schema too complex; simplify it")
		} else if err != nil {
			refuse(s.path, "pattern", "cannot be used: %.200v", err)
		}
		b.patterns[s.pattern] = d
	}
	return d
}

// stringRule returns the rule of c's strings, or nil if there are none. They are
// spelled as JSON, or bare as in a tool's parameter.
func (b *builder) stringRule(c conjunction, bare bool) *textRule {
	length, within := c.length(), b.text
	if bare {
		within = bareText()
	}
	key := fmt.Append(nil, "string", bare, length)
	for _, s := range c {
		if s.pattern != "" || s.format != "" {
			key = fmt.Appendf(key, "%q%q", s.pattern, s.format)
		}
	}
	return b.rule(key, func() *textRule {
		return newTextRule(b.budget, b.stringAutomaton(c, within), length.least, length.most, !bare)
	})
}

func (b *builder) numberRule(c conjunction) *textRule {
	fractions, bounds := c.types()&typeFraction != 0, c.bounds()
	stepped := slices.DeleteFunc(slices.Clone(c), func(s *schema) bool { return s.multipleOf == nil })
	key := fmt.Append(nil, "number", fractions)
	for _, bound := range bounds {
		key = fmt.Append(key, " ", bound.value, bound.side, bound.exclusive)
	}
	for _, s := range stepped {
		key = fmt.Append(key, " step ", s.multipleOf)
	}
	return b.rule(key, func() *textRule {
		d := anyInteger()
		if fractions && len(bounds)+len(stepped) == 0 {
			d = anyNumber()
		} else if fractions {
			d = decimalNumbers()
		}
		for _, bound := range bounds {
			d = d.and(b.budget, bound.automaton(b.budget))
		}
		for _, s := range stepped {
			steps, ok := multiples(b.budget, s.multipleOf)
			if !ok {
				refuse(s.path, "multipleOf", "is supported if its digits, without the point, make at most %d", maxDivisor)
			}
			d = d.and(b.budget, steps)
		}
		return newTextRule(b.budget, d, 0, unbounded, false)
	})
}

// rule lets values with the same keywords share a rule.
func (b *builder) rule(key []byte, build func() *textRule) *textRule {
	b.budget.spend(len(key))
	r, known := b.rules[string(key)]
	if !known {
		r = build()
		b.rules[string(key)] = r
	}
	return r
}

// constants returns the listed values that also satisfy the rest of c, and whether it has a list.
func (b *builder) constants(c conjunction) ([]any, bool) {
	values, listed := b.listed(c)
	return slices.DeleteFunc(values, func(value any) bool { return !b.satisfies(c, value) }), listed
}

// satisfies checks a value of an allowed type against c's keywords for that type.
func (b *builder) satisfies(c conjunction, value any) bool {
	b.budget.spend(4 * len(c))
	switch value := value.(type) {
	case nil, bool:
		return true
	case string:
		length, bounds := utf8.RuneCountInString(value), c.length()
		b.budget.spend(length)
		return length >= bounds.least && length <= bounds.most && b.stringAutomaton(c, oneOfWords(b.budget, []string{value})).matches(value)
	case json.Number:
		exact, _ := rational(value)
		b.budget.spend(len(c) * (8 + (exact.Num().BitLen()+exact.Denom().BitLen())/8))
		return !slices.ContainsFunc(c.bounds(), func(b bound) bool { return !b.holds(exact.Cmp(b.value)) }) &&
			!slices.ContainsFunc(c, func(s *schema) bool { return s.multipleOf != nil && !new(big.Rat).Quo(exact, s.multipleOf).IsInt() })
	}
	if path, ok := c.pathOf((*schema).describesContents); ok {
		refuse(path, "enum", "lists an array or object beside other keywords for its contents; keep one or the other")
	}
	return true
}

func (s *schema) describesContents() bool {
	return s.items != anyCount || s.members != anyCount || s.unique || s.item != nil || s.other != nil || s.keys != nil ||
		len(s.prefix)+len(s.names)+len(s.required) > 0
}
