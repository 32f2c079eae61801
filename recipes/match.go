package recipes

import (
	"fmt"
	"slices"
	"strings"

	"ninferkit/internal/suggest"
)

const proposal = "proposal"

// optionalComponents may be absent from a model without a rule for them being wrong.
var optionalComponents = []string{"vision", "mtp", "dflash", "dflash2", proposal}

// A step is about one byte compared by path.Match. Other work is priced to match.
const (
	stepsToRuleOut = 16 // a name by the ends of a glob
	stepsToApply   = 32 // a rule to a parameter
	stepsToShare   = 256
)

// spend counts work, which is patterns times parameters and so could be hours'
// worth. It reports whether there was enough left; if not, resolving is over.
func (r *resolver) spend(at position, steps int) bool {
	if r.steps += steps; r.steps > maxSteps {
		r.stop(at, "the rules up to here take too long on a model of %d parameters; join rules, and begin patterns with more of the name", len(r.all))
	}
	return !r.stopped
}

// stop records the fault after which no rule is applied.
func (r *resolver) stop(at position, message string, args ...any) {
	if !r.stopped {
		r.stopped = true
		r.faults.list = append(r.faults.list, &Error{at.file, at.line, at.column, fmt.Sprintf(message, args...)})
	}
}

// selected returns the parameters that a rule applies to, in the order matched.
func (r *resolver) selected(rule *rule) []*state {
	matches, excused := r.search(rule, rule.match)
	if len(matches) == 0 {
		return nil
	}
	r.search(rule, rule.except) // which marks what it finds
	if !r.spend(rule.at("layers"), len(matches)*len(rule.layers)) {
		return nil
	}
	filters := []struct {
		key  string
		drop func(*state) bool
	}{
		{"layers", func(s *state) bool { return !rule.coversLayer(s.layer) }},
		{"kind", func(s *state) bool { return !s.isOfKind(rule.Kind) }},
		{"except", func(s *state) bool { return s.foundBy == r.searches }},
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
	r.searches++
	for _, p := range patterns {
		found := make([]bool, len(p.globs))
		for i := range p.globs {
			component := componentOf(p.globs[i].text)
			if r.unselected(component) {
				found[i], excused = true, true
				continue
			}
			named := r.named(&p.globs[i], p.at)
			if !r.spend(p.at, stepsToApply*len(named)) {
				return nil, false
			}
			for _, s := range named {
				if hidden := s.component == proposal && component != proposal && !r.overriding; hidden {
					continue
				}
				if found[i] = true; s.foundBy != r.searches {
					s.foundBy, matches = r.searches, append(matches, s)
				}
			}
		}
		if g, idle := p.idle(found); idle && !rule.Optional && !r.faults.full() {
			r.faults.add(p.at, "no parameter matches %q%s", g.text, r.hint(g.text))
		}
	}
	return matches, excused
}

// named returns the parameters whose names a glob matches, in the model's order.
// It looks only at those that begin as the glob does, and only once.
func (r *resolver) named(g *glob, at position) []*state {
	found, known := r.byGlob[g.text]
	if known {
		return found
	}
	first, _ := slices.BinarySearchFunc(r.sorted, g.head, func(s *state, head string) int { return strings.Compare(s.flat, head) })
	for _, s := range r.sorted[first:] {
		if !strings.HasPrefix(s.flat, g.head) {
			break
		}
		ok, steps := g.match(s.flat)
		if !r.spend(at, steps) {
			return nil
		} else if ok {
			found = append(found, s)
		}
	}
	slices.SortFunc(found, func(a, b *state) int { return a.index - b.index })
	r.byGlob[g.text] = found
	return found
}

func (r *resolver) unselected(component string) bool {
	return !r.components[component] && slices.Contains(optionalComponents, component)
}

// selectedUses returns the uses of the matches that the rule's input allows.
func (r *resolver) selectedUses(rule *rule, matches []*state) (uses []*Use) {
	if rule.Policy == "" && rule.Auxiliaries == nil {
		return nil
	}
	for _, s := range matches {
		for i := range s.uses {
			uses = append(uses, &s.uses[i])
		}
	}
	if rule.input == nil {
		return uses
	}
	inputs, flat, allowed := make([]string, len(uses)), make([]string, len(uses)), make([]bool, len(uses))
	for i, use := range uses {
		inputs[i], flat[i] = use.Input, flatten(use.Input)
	}
	for _, p := range rule.input {
		found := r.searchInputs(p, flat, allowed)
		if g, idle := p.idle(found); idle && !rule.Optional && !r.faults.full() && !r.stopped {
			hint := ""
			if r.affordsHint(len(inputs)) {
				hint = suggest.Hint(g.text, inputs)
			}
			r.faults.add(p.at, "none of the rule's matches has an input %q%s", g.text, hint)
		}
	}
	kept := uses[:0]
	for i, use := range uses {
		if allowed[i] {
			kept = append(kept, use)
		}
	}
	return kept
}

// searchInputs marks the flattened inputs that a pattern matches, and returns
// which of its globs found any or need not.
func (r *resolver) searchInputs(p pattern, inputs []string, matched []bool) (found []bool) {
	found = make([]bool, len(p.globs))
	for i := range p.globs {
		found[i] = r.unselected(componentOf(p.globs[i].text))
		for j, input := range inputs {
			ok, steps := p.globs[i].match(input)
			if !r.spend(p.at, steps) {
				return found
			} else if ok {
				found[i], matched[j] = true, true
			}
		}
	}
	return found
}
