package recipes

import (
	"path"
	"slices"
	"strings"
)

// share makes a parameter an alias of the rule's target.
func (r *resolver) share(s *state, rule *rule) {
	name, at := r.targetName(s, rule), rule.at("share")
	switch target := r.byName[name]; {
	case !r.spend(at, stepsToShare+len(name)):
	case target == nil:
		if !rule.Optional && !r.faults.seen[at] {
			r.faults.add(at, "there is no parameter %.200q to share%s", name, r.hint(name))
		}
	case !slices.Equal(s.Shape, target.Shape):
		r.faults.add(at, "%s has shape %v and cannot share %s, which has %v", s.Name, s.Shape, name, target.Shape)
	case r.leadsTo(target, s, at):
		r.faults.add(at, "sharing %s with %s would make it an alias of itself", s.Name, name)
	case r.countCuts(at, len(target.pieces)-1):
		if s.target == nil {
			r.shares++
			s.sharedAs = r.shares
		}
		// The pieces count only if a later rule ends the alias.
		s.target, s.pieces = target, slices.Clone(target.pieces)
	}
}

func (r *resolver) targetName(s *state, rule *rule) string {
	name := rule.Share
	if !strings.HasPrefix(name, "./") {
		return name
	}
	r.spend(rule.at("share"), len(name))
	if stem, open := strings.CutSuffix(name, "*"); open {
		name = stem + r.ending(s, rule)
	}
	return path.Join(path.Dir(s.Name), name)
}

// ending returns what the * at the end of the rule's pattern stands for in the
// last segment of a name that it matches.
func (r *resolver) ending(s *state, rule *rule) string {
	for _, p := range rule.match {
		for i := range p.globs {
			ok, steps := p.globs[i].match(s.flat)
			if !r.spend(p.at, steps) {
				return "*"
			} else if !ok {
				continue
			}
			if stem, open := strings.CutSuffix(path.Base(p.globs[i].text), "*"); open {
				return strings.TrimPrefix(path.Base(s.Name), stem)
			}
		}
	}
	return "*"
}

func (r *resolver) leadsTo(from, to *state, at position) bool {
	for from != nil && from != to && r.spend(at, stepsToRuleOut) {
		from = from.target
	}
	return from == to
}

// aliases returns them in the order shared, each with the end of its chain.
func (r *resolver) aliases() (aliases []Alias) {
	shared := slices.DeleteFunc(slices.Clone(r.all), func(s *state) bool { return s.target == nil })
	slices.SortFunc(shared, func(a, b *state) int { return a.sharedAs - b.sharedAs })
	for _, s := range shared {
		aliases = append(aliases, Alias{s.Name, s.stored().Name})
	}
	return aliases
}

// stored follows a chain of aliases, and shortens it for the next caller.
func (s *state) stored() *state {
	if s.target == nil {
		return s
	}
	s.target = s.target.stored()
	return s.target
}
