package recipes

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ninferkit/format"
	"ninferkit/internal/suggest"
)

// Resolve applies a recipe, and then any overrides, to a model.
//
// The proposal head is derived from what the recipe leaves, so the recipe
// reaches it only with patterns that begin with "proposal/". To an override it
// is a parameter like any other.
//
// The work is bounded whatever the rules say: too many for the model are an error.
func Resolve(m Model, recipe *Recipe, overrides ...*Recipe) (*Choices, error) {
	r, err := newResolver(m)
	if err != nil {
		return nil, err
	}
	for i, recipe := range append([]*Recipe{recipe}, overrides...) {
		r.overriding = i > 0
		r.applyRecipe(recipe)
	}
	if r.stopped {
		return nil, r.faults.err()
	}
	r.checkSelections()
	choices := r.choices()
	if err := r.faults.err(); err != nil {
		return nil, err
	}
	return choices, nil
}

// A state is one parameter and what the rules so far have decided for it.
type state struct {
	Parameter
	index     int    // in the model
	flat      string // the name, for globs
	component string
	layer     int // -1 outside the layers

	pieces   []piece
	uses     []Use
	separate bool
	target   *state // nil unless it is an alias
	sharedAs int    // its place among the aliases
	foundBy  int    // the last search that found it
}

// A piece is a selection, and the place that last set its format or method.
type piece struct {
	Selection
	setAt position
}

type group struct {
	members []*state
	rule    *rule
}

type resolver struct {
	kind       string
	sources    []string
	all        []*state
	sorted     []*state // by flat
	byGlob     map[string][]*state
	byName     map[string]*state
	components map[string]bool

	overriding bool
	groups     []group
	faults     faults

	searches, shares       int // so far
	steps, cuts, hintNames int // held to their limits
	stopped                bool
}

func newResolver(m Model) (*resolver, error) {
	r := &resolver{
		kind:       "dense",
		sources:    append([]string{BaseSource}, m.Sources...),
		byName:     make(map[string]*state, len(m.Parameters)),
		byGlob:     map[string][]*state{},
		components: map[string]bool{},
	}
	if m.MoE {
		r.kind = "moe"
	}
	for i, p := range m.Parameters {
		if len(p.Shape) == 0 || p.Format.Bits() == 0 || r.byName[p.Name] != nil {
			return nil, fmt.Errorf("parameter %q needs a shape, a known format and a name of its own", p.Name)
		}
		s := &state{Parameter: p, index: i, flat: flatten(p.Name), component: componentOf(p.Name), layer: layerOf(p.Name)}
		s.pieces = []piece{{Selection: Selection{
			End: p.Shape[0], Format: p.Format, Method: cmp.Or(p.Method, usualMethod(p.Format)), Source: cmp.Or(p.Source, BaseSource),
		}}}
		for _, input := range p.Inputs {
			s.uses = append(s.uses, Use{Input: input, Policy: format.A16Only})
		}
		r.all = append(r.all, s)
		r.byName[p.Name] = s
		r.components[s.component] = true
	}
	r.sorted = slices.SortedFunc(slices.Values(r.all), func(a, b *state) int { return strings.Compare(a.flat, b.flat) })
	return r, nil
}

func componentOf(name string) string {
	component, _, _ := strings.Cut(name, "/")
	return component
}

func layerOf(name string) int {
	_, rest, _ := strings.Cut(name, "/layers/")
	number, _, _ := strings.Cut(rest, "/")
	if layer, err := strconv.Atoi(number); err == nil {
		return layer
	}
	return -1
}

func (r *resolver) applyRecipe(recipe *Recipe) {
	if cmp.Or(recipe.requires, r.kind) != r.kind {
		r.faults.add(recipe.requiresAt, "the recipe requires a %s model and this one is %s; choose another recipe", recipe.requires, r.kind)
		return
	}
	for _, rule := range recipe.rules {
		if r.faults.full() || r.stopped {
			return
		}
		if rule.When == nil || slices.Contains(r.sources, rule.When.Source) {
			r.applyRule(rule)
		}
	}
}

func (r *resolver) applyRule(rule *rule) {
	matches := r.selected(rule)
	if len(matches) == 0 {
		return
	}
	if rule.Source != "" && !slices.Contains(r.sources, rule.Source) {
		r.faults.add(rule.at("source"), "no source is named %q%s", rule.Source,
			cmp.Or(suggest.Hint(rule.Source, r.sources), "; give it with --source "+rule.Source+"=PATH"))
	}
	for _, s := range matches {
		if !r.spend(rule.at(), stepsToApply*len(s.pieces)) {
			return
		}
		if rule.assigns() {
			r.assign(s, rule)
		}
		if rule.Separate != nil {
			s.separate = *rule.Separate
		}
		if rule.Share != "" {
			r.share(s, rule)
		}
	}
	for _, use := range r.selectedUses(rule, matches) {
		use.Policy = cmp.Or(rule.Policy, use.Policy)
		if rule.Auxiliaries != nil {
			use.InputDivisor = rule.Auxiliaries.InputDivisor
		}
	}
	if rule.Group {
		r.groups = append(r.groups, group{matches, rule})
	}
}

func (r *resolver) assign(s *state, rule *rule) {
	begin, end := int64(0), s.Shape[0]
	if rule.Rows != nil {
		if rule.Rows[1] > end {
			r.faults.add(rule.at("rows"), "rows end at %d, but %s has only %d", rule.Rows[1], s.Name, end)
			return
		}
		if len(s.pieces) >= maxPieces {
			r.faults.add(rule.at("rows"), "%s is already cut into %d pieces; join some of the ranges", s.Name, len(s.pieces))
			return
		}
		begin, end = rule.Rows[0], rule.Rows[1]
		before := len(s.pieces)
		s.cut(begin)
		s.cut(end)
		r.countCuts(rule.at("rows"), len(s.pieces)-before)
	}
	for i := range s.pieces {
		p := &s.pieces[i]
		if p.Begin < begin || p.End > end {
			continue
		}
		if rule.Format != "" {
			p.Format, p.Method, p.setAt = rule.Format, usualMethod(rule.Format), rule.at("format")
		}
		if rule.Method != "" {
			p.Method, p.setAt = rule.Method, rule.at("method")
		}
		if rule.Layout != "" {
			p.Layout, p.setAt = strings.TrimPrefix(rule.Layout, "auto"), rule.at("layout")
		}
		p.Source = cmp.Or(rule.Source, p.Source)
	}
	s.target = nil
}

// countCuts reports whether there is room for so many more pieces, each of which becomes an object.
func (r *resolver) countCuts(at position, cuts int) bool {
	if r.cuts += cuts; r.cuts > maxCuts {
		r.stop(at, "the rules up to here cut parameters in more than %d places; give rows to fewer of them", maxCuts)
	}
	return !r.stopped
}

// isOfKind reports whether the parameter passes a rule's kind.
func (s *state) isOfKind(kind string) bool {
	switch kind {
	case "projection":
		return len(s.Inputs) > 0
	case "stored":
		return s.target == nil
	case "quantized":
		return s.target == nil && !slices.ContainsFunc(s.pieces, func(p piece) bool { return p.Format.GroupSize() == 0 })
	}
	return true
}

// cut makes a piece begin at row. Pieces never merge again, as in NInfer.
func (s *state) cut(row int64) {
	for i, p := range s.pieces {
		if p.Begin < row && row < p.End {
			s.pieces = slices.Insert(s.pieces, i, p)
			s.pieces[i].End, s.pieces[i+1].Begin = row, row
			return
		}
	}
}
