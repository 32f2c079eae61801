package recipes

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"ninferkit/internal/suggest"
)

const proposal = "proposal"

// optionalComponents may be absent from a model without a rule for them being wrong.
var optionalComponents = []string{"vision", "mtp", "dflash", "dflash2", proposal}

// selected returns the parameters that a rule applies to, in the order matched.
func (r *resolver) selected(rule *rule) []*state {
	matches, excused := r.search(rule, rule.match)
	if len(matches) == 0 {
		return nil
	}
	excepted := map[*state]bool{}
	exceptions, _ := r.search(rule, rule.except)
	for _, s := range exceptions {
		excepted[s] = true
	}
	filters := []struct {
		key  string
		drop func(*state) bool
	}{
		{"layers", func(s *state) bool { return !rule.coversLayer(s.layer) }},
		{"kind", func(s *state) bool { return !s.isOfKind(rule.Kind) }},
		{"except", func(s *state) bool { return excepted[s] }},
	}
	for _, filter := range filters {
		last := matches[len(matches)-1]
		if matches = slices.DeleteFunc(matches, filter.drop); len(matches) == 0 {
			if !rule.Optional && !excused {
				r.faults.add(rule.at(filter.key), "%s leaves none of the rule's matches, the last of which is %s; if that is intended, add optional: true",
					filter.key, last.Name)
			}
			break
		}
	}
	return matches
}

// search returns the matches of each glob in turn, without repeats, and whether
// any glob was excused because its component is not selected.
func (r *resolver) search(rule *rule, patterns []pattern) (matches []*state, excused bool) {
	seen := map[*state]bool{}
	for _, p := range patterns {
		found := make([]bool, len(p.globs))
		for i, g := range p.globs {
			component := componentOf(g.text)
			if r.unselected(component) {
				found[i], excused = true, true
				continue
			}
			for _, s := range r.all {
				hidden := s.component == proposal && component != proposal && !r.overriding
				if hidden || !g.matches(s.flat) {
					continue
				}
				found[i] = true
				if !seen[s] {
					seen[s] = true
					matches = append(matches, s)
				}
			}
		}
		if g, idle := p.idle(found); idle && !rule.Optional && !r.faults.full() {
			r.faults.add(p.at, "no parameter matches %q%s", g.text, r.hint(g.text))
		}
	}
	return matches, excused
}

func (r *resolver) unselected(component string) bool {
	return !r.components[component] && slices.Contains(optionalComponents, component)
}

// selectedUses returns the uses of the matches that the rule's input allows.
func (r *resolver) selectedUses(rule *rule, matches []*state) []*Use {
	var all []*Use
	var inputs []string
	for _, s := range matches {
		for i := range s.uses {
			all = append(all, &s.uses[i])
		}
		inputs = append(inputs, s.Inputs...)
	}
	if rule.input == nil {
		return all
	}
	var uses []*Use
	for _, p := range rule.input {
		found := make([]bool, len(p.globs))
		for i, g := range p.globs {
			found[i] = r.unselected(componentOf(g.text))
			for _, use := range all {
				if g.matches(flatten(use.Input)) {
					found[i] = true
					uses = append(uses, use)
				}
			}
		}
		if g, idle := p.idle(found); idle && !rule.Optional && !r.faults.full() {
			r.faults.add(p.at, "none of the rule's matches has an input %q%s", g.text, suggest.Hint(g.text, inputs))
		}
	}
	return uses
}

// hint suggests the name, or the simple pattern, that a glob was meant to be.
func (r *resolver) hint(text string) string {
	if component := componentOf(text); r.unselected(component) {
		return "; the component " + component + " is not selected"
	}
	var names, patterns []string
	for _, s := range r.all {
		names = append(names, s.Name)
		general := strings.Replace(s.Name, "/layers/"+strconv.Itoa(s.layer)+"/", "/layers/*/", 1)
		patterns = append(patterns, general)
		for i, c := range general {
			if c == '/' {
				patterns = append(patterns, general[:i]+"/*", "*"+general[i:])
			}
		}
	}
	slices.Sort(patterns)
	patterns = slices.DeleteFunc(slices.Compact(patterns), func(p string) bool { return p == text })
	if !strings.Contains(text, "*") {
		patterns = append(names, patterns...)
	}
	// Whoever is far from every name has probably used the checkpoint's own.
	example := ""
	if i := slices.IndexFunc(r.all, func(s *state) bool { return s.layer >= 0 && len(s.Inputs) > 0 }); i >= 0 {
		example = "; names look like " + r.all[i].Name
	}
	return cmp.Or(suggest.Hint(text, patterns), example)
}
