package recipes

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"ninferkit/format/quant"
	"ninferkit/internal/suggest"
)

// Resolve applies a recipe, and then any overrides, to a model.
//
// The proposal head is derived from what the recipe leaves, so the recipe
// reaches it only with patterns that begin with "proposal/". To an override it
// is a parameter like any other.
func Resolve(m Model, recipe *Recipe, overrides ...*Recipe) (*Choices, error) {
	r, err := newResolver(m)
	if err != nil {
		return nil, err
	}
	for i, recipe := range append([]*Recipe{recipe}, overrides...) {
		r.overriding = i > 0
		r.applyRecipe(recipe)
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
	flat      string // the name, for globs
	component string
	layer     int // -1 outside the layers

	pieces   []piece
	uses     []Use
	separate bool
	target   *state // nil unless it is an alias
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
	byName     map[string]*state
	components map[string]bool

	overriding bool
	groups     []group
	aliases    []*state
	faults     faults
}

func newResolver(m Model) (*resolver, error) {
	r := &resolver{
		kind:       "dense",
		sources:    append([]string{BaseSource}, m.Sources...),
		byName:     make(map[string]*state, len(m.Parameters)),
		components: map[string]bool{},
	}
	if m.MoE {
		r.kind = "moe"
	}
	for _, p := range m.Parameters {
		if len(p.Shape) == 0 || p.Format.Bits() == 0 || r.byName[p.Name] != nil {
			return nil, fmt.Errorf("parameter %q needs a shape, a known format and a name of its own", p.Name)
		}
		s := &state{Parameter: p, flat: flatten(p.Name), component: componentOf(p.Name), layer: layerOf(p.Name)}
		s.pieces = []piece{{Selection: Selection{0, p.Shape[0], p.Format, usualMethod(p.Format), BaseSource}}}
		for _, input := range p.Inputs {
			s.uses = append(s.uses, Use{Input: input, Policy: "A16Only"})
		}
		r.all = append(r.all, s)
		r.byName[p.Name] = s
		r.components[s.component] = true
	}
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
		if r.faults.full() {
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
		begin, end = rule.Rows[0], rule.Rows[1]
		s.cut(begin)
		s.cut(end)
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
		p.Source = cmp.Or(rule.Source, p.Source)
	}
	if s.target != nil {
		s.target = nil
		r.aliases = slices.DeleteFunc(r.aliases, func(alias *state) bool { return alias == s })
	}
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

func (r *resolver) share(s *state, rule *rule) {
	name := rule.Share
	if strings.HasPrefix(name, "./") {
		name = path.Join(path.Dir(s.Name), name)
	}
	target, at := r.byName[name], rule.at("share")
	switch {
	case target == nil:
		if !rule.Optional && !r.faults.seen[at] {
			r.faults.add(at, "there is no parameter %q to share%s", name, r.hint(name))
		}
	case !slices.Equal(s.Shape, target.Shape):
		r.faults.add(at, "%s has shape %v and cannot share %s, which has %v", s.Name, s.Shape, name, target.Shape)
	case target.leadsTo(s):
		r.faults.add(at, "sharing %s with %s would make it an alias of itself", s.Name, name)
	default:
		if s.target == nil {
			r.aliases = append(r.aliases, s)
		}
		// The pieces count only if a later rule ends the alias.
		s.target, s.pieces = target, slices.Clone(target.pieces)
	}
}

func (s *state) leadsTo(other *state) bool {
	return s == other || s.target != nil && s.target.leadsTo(other)
}

// checkSelections runs last, since a later rule may mend an earlier one's pairing.
func (r *resolver) checkSelections() {
	for _, s := range r.all {
		if s.target != nil {
			continue
		}
		for _, p := range s.pieces {
			switch {
			case s.Format == quant.Int32 && p.Format != quant.Int32:
				r.faults.add(p.setAt, "%s holds integers and must stay int32; leave it out with except or kind: projection", s.Name)
			case s.Format != quant.Int32 && p.Format == quant.Int32:
				r.faults.add(p.setAt, "%s holds real numbers and cannot be int32", s.Name)
			case p.Method != usualMethod(p.Format):
				r.faults.add(p.setAt, "method %s cannot write %s, the format of %s; use %s", p.Method, p.Format, s.Name, usualMethod(p.Format))
			}
		}
	}
}

func (r *resolver) choices() *Choices {
	c := &Choices{Parameters: make([]Choice, len(r.all))}
	for i, s := range r.all {
		c.Parameters[i] = Choice{Name: s.Name, Uses: s.uses, Separate: s.separate}
		if s.target == nil {
			for _, p := range s.pieces {
				c.Parameters[i].Selections = append(c.Parameters[i].Selections, p.Selection)
			}
		}
	}
	for _, s := range r.aliases {
		target := s.target
		for target.target != nil {
			target = target.target
		}
		c.Aliases = append(c.Aliases, Alias{s.Name, target.Name})
	}
	placed := map[*state]position{}
	for _, g := range r.groups {
		c.Groups = append(c.Groups, r.checkGroup(g, placed))
	}
	return c
}

func (r *resolver) checkGroup(g group, placed map[*state]position) Group {
	at, first := g.rule.at("group"), g.members[0]
	checked := Group{Shape: slices.Clone(g.rule.Shape), Origin: g.rule.at("shape", "group").String()}
	for _, s := range g.members {
		switch earlier, taken := placed[s]; {
		case taken:
			r.faults.add(at, "%s is already in the group at %s", s.Name, earlier)
		case s.target != nil:
			r.faults.add(at, "%s shares the bytes of %s, so it cannot be in a group", s.Name, s.target.Name)
		case len(s.pieces) > 1:
			r.faults.add(at, "%s is cut by rows, so it cannot be in a group", s.Name)
		case s.component != first.component:
			r.faults.add(at, "%s and %s belong to different components, which are loaded separately; make a group for each", first.Name, s.Name)
		case !s.pieces[0].Compatible(first.pieces[0].Selection):
			r.faults.add(at, "a group needs one format and method, but %s is %s and %s is %s",
				first.Name, first.pieces[0].Format, s.Name, s.pieces[0].Format)
		}
		placed[s] = at
		checked.Members = append(checked.Members, s.Name)
	}
	return checked
}
