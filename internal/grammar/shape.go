package grammar

import (
	"fmt"
	"slices"
)

// A shape is the values that may stand in one place of a document.
type shape struct {
	source conjunction

	constants []any
	numbers   []*textRule
	strings   []*textRule
	arrays    []*arrayShape
	objects   []*objectShape

	possible bool // some finite value has this shape
}

type arrayShape struct {
	span
	prefix []*shape
	rest   *shape
	unique bool // then rest has only constants, all different, and there is no prefix
}

func (a *arrayShape) item(i int) *shape {
	if i < len(a.prefix) {
		return a.prefix[i]
	}
	return a.rest
}

type objectShape struct {
	span
	properties []property
	required   int
	// Members with other names come after the properties.
	otherKeys, otherValues *shape
}

type property struct {
	name     string
	value    *shape
	required bool
}

// A builder turns one schema document into shapes.
type builder struct {
	budget *budget
	text   dfa // what a string may hold, where markup rules out some
	// terse objects that name properties have no others, unless additionalProperties invites them.
	terse bool

	shapes   map[string]*shape
	all      []*shape
	later    []func() // work that would recurse without end if done at once
	patterns map[string]dfa
	rules    map[string]*textRule
}

func newBuilder(work *budget, text dfa) *builder {
	return &builder{budget: work, text: text, shapes: map[string]*shape{}, patterns: map[string]dfa{}, rules: map[string]*textRule{}}
}

// build returns the shape of a document's root. Every array and object that is
// left in it can be finished.
func (b *builder) build(document any) *shape {
	r := reader{budget: b.budget, root: document, byPath: map[string]*schema{}}
	root := b.shape(conjunction{r.read(document, "#")})
	for i := 0; i < len(b.later); i++ {
		b.later[i]()
	}
	b.dropImpossible()
	if !root.possible {
		refuse("", "", "no value that can be generated satisfies it")
	}
	return root
}

func (b *builder) shape(c conjunction) *shape {
	b.budget.spend(16 + len(c)*len(c))
	ids := make([]int, len(c))
	for i, s := range c {
		ids[i] = s.id
	}
	slices.Sort(ids)
	key := fmt.Sprint(ids)
	s := b.shapes[key]
	if s == nil {
		s = &shape{source: c}
		b.shapes[key], b.all = s, append(b.all, s)
		b.later = append(b.later, func() {
			for _, alternative := range b.alternatives(c) {
				b.fill(s, alternative)
			}
		})
	}
	return s
}

func (b *builder) fill(s *shape, c conjunction) {
	b.budget.spend(32)
	if values, listed := b.constants(c); listed {
		s.constants = append(s.constants, values...)
		return
	}
	types := c.types()
	if types&typeNull != 0 {
		s.constants = append(s.constants, nil)
	}
	if types&typeBoolean != 0 {
		s.constants = append(s.constants, true, false)
	}
	if types&typeInteger != 0 {
		s.numbers = appendRule(s.numbers, b.numberRule(c))
	}
	if types&typeString != 0 {
		s.strings = appendRule(s.strings, b.stringRule(c, false))
	}
	if types&typeArray != 0 {
		s.arrays = append(s.arrays, b.array(c))
	}
	if types&typeObject != 0 {
		s.objects = append(s.objects, b.object(c))
	}
}

func appendRule(rules []*textRule, r *textRule) []*textRule {
	if r == nil {
		return rules
	}
	return append(rules, r)
}

func (b *builder) array(c conjunction) *arrayShape {
	rest := c.each(func(s *schema) *schema { return s.item })
	a := &arrayShape{span: c.items(), rest: b.shape(rest)}
	for i := 0; slices.ContainsFunc(c, func(s *schema) bool { return i < len(s.prefix) }); i++ {
		a.prefix = append(a.prefix, b.shape(c.each(func(s *schema) *schema {
			if i < len(s.prefix) {
				return s.prefix[i]
			}
			return s.item
		})))
	}
	if path, ok := c.pathOf(func(s *schema) bool { return s.unique }); ok && a.most > 1 {
		values, finite := b.allConstants(rest)
		if !finite || a.prefix != nil {
			refuse(path, "uniqueItems", "is supported only where the items come from an enum")
		}
		if len(values) > maxUnordered {
			refuse(path, "uniqueItems", "is supported for an enum of up to %d values", maxUnordered)
		}
		a.unique, a.most = true, min(a.most, len(values))
		a.rest = &shape{constants: values, possible: len(values) > 0}
	}
	return a
}

// allConstants returns the different values of c, if it only lists them.
func (b *builder) allConstants(c conjunction) (all []any, finite bool) {
	for _, alternative := range b.alternatives(c) {
		values, listed := b.constants(alternative)
		if !listed {
			return nil, false
		}
		all = append(all, values...)
	}
	return b.listed(conjunction{{types: allTypes, enums: [][]any{all}}})
}

func (b *builder) object(c conjunction) *objectShape {
	o := &objectShape{span: c.span(func(s *schema) span { return s.members })}
	keys := b.alternatives(c.each(func(s *schema) *schema { return s.keys }))
	names, required := b.propertyNames(c)
	for _, name := range names {
		b.budget.spend(64 + len(keys) + len(c)*len(name)/4) // also for the terms that will spell it
		p := property{name: name, value: new(shape), required: required[name]}
		if slices.ContainsFunc(keys, func(key conjunction) bool { return b.allowsKey(key, name) }) {
			p.value = b.shape(c.property(name))
		}
		o.properties = append(o.properties, p)
	}
	if o.required = len(required); o.least > max(1, o.required) {
		path, _ := c.pathOf(func(s *schema) bool { return s.members.least == o.least })
		refuse(path, "minProperties", "is supported up to 1, or up to the number of required properties")
	}
	others := c.each(func(s *schema) *schema { return s.other })
	o.otherKeys, o.otherValues = new(shape), b.shape(others)
	if others.types() != 0 && (!b.terse || len(names) == 0 || len(others) > 0) {
		o.otherKeys = b.otherKeys(keys, names)
	}
	return o
}

// propertyNames returns the declared names in order, then those that are only required.
func (b *builder) propertyNames(c conjunction) (names []string, required map[string]bool) {
	var declared, needed []string
	for _, s := range c {
		declared, needed = append(declared, s.names...), append(needed, s.required...)
	}
	b.budget.spend(4 * (len(declared) + len(needed)))
	seen, required := map[string]bool{}, map[string]bool{}
	for _, name := range needed {
		required[name] = true
	}
	for _, name := range slices.Concat(declared, needed) {
		if !seen[name] {
			seen[name], names = true, append(names, name)
		}
	}
	return names, required
}

func (b *builder) allowsKey(c conjunction, name string) bool {
	if len(c) == 0 {
		return true
	}
	values, listed := b.listed(c)
	return c.types()&typeString != 0 && (!listed || slices.Contains(values, any(name))) && b.satisfies(c, name)
}

// otherKeys returns the strings that satisfy one of keys and are not among names.
func (b *builder) otherKeys(keys []conjunction, names []string) *shape {
	s, taken := new(shape), oneOfWords(b.budget, names)
	for _, c := range keys {
		values, listed := b.constants(c)
		for _, value := range values {
			if name, ok := value.(string); ok && !taken.matches(name) {
				s.constants = append(s.constants, name)
			}
		}
		if length := c.length(); !listed && c.types()&typeString != 0 {
			d := b.stringAutomaton(c, b.text).minus(b.budget, taken)
			s.strings = appendRule(s.strings, newTextRule(b.budget, d, length.least, length.most, true))
		}
	}
	s.possible = len(s.constants)+len(s.strings) > 0
	return s
}

// dropImpossible finds the shapes that have a finite value, from the leaves up,
// and removes the arrays and objects that need one that has none.
func (b *builder) dropImpossible() {
	for changed := true; changed; {
		changed = false
		for _, s := range slices.Backward(b.all) {
			if b.budget.spend(1); !s.possible {
				s.possible = len(s.constants)+len(s.numbers)+len(s.strings) > 0 ||
					slices.ContainsFunc(s.arrays, b.possibleArray) || slices.ContainsFunc(s.objects, b.possibleObject)
				changed = changed || s.possible
			}
		}
	}
	for _, s := range b.all {
		s.arrays = slices.DeleteFunc(s.arrays, func(a *arrayShape) bool { return !b.possibleArray(a) })
		s.objects = slices.DeleteFunc(s.objects, func(o *objectShape) bool { return !b.possibleObject(o) })
	}
}

func (b *builder) possibleArray(a *arrayShape) bool {
	b.budget.spend(1 + len(a.prefix))
	for i := range min(a.least, len(a.prefix)+1) {
		if !a.item(i).possible {
			return false
		}
	}
	return a.least <= a.most
}

func (b *builder) possibleObject(o *objectShape) bool {
	b.budget.spend(1 + len(o.properties))
	anyMember := o.otherKeys.possible && o.otherValues.possible
	for _, p := range o.properties {
		if p.required && !p.value.possible {
			return false
		}
		anyMember = anyMember || p.value.possible
	}
	return max(o.least, o.required) <= o.most && (o.least == 0 || anyMember)
}
