package recipes

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"ninferkit/internal/suggest"
)

// hint suggests the name, or the simple pattern, that a glob was meant to be.
func (r *resolver) hint(text string) string {
	if component := componentOf(text); r.unselected(component) {
		return "; the component " + component + " is not selected"
	}
	// Whoever is far from every name has probably used the checkpoint's own.
	example := ""
	if i := slices.IndexFunc(r.all, func(s *state) bool { return s.layer >= 0 && len(s.Inputs) > 0 }); i >= 0 {
		example = "; names look like " + r.all[i].Name
	}
	if !r.affordsHint(len(r.all)) {
		return example
	}
	var known []string
	if !strings.Contains(text, "*") {
		for _, s := range r.all {
			known = append(known, s.Name)
		}
	}
	known = slices.DeleteFunc(append(known, r.simplePatterns()...), func(p string) bool { return p == text })
	return cmp.Or(suggest.Hint(text, known), example)
}

// affordsHint gives only the first faults a hint if the model is large.
func (r *resolver) affordsHint(names int) bool {
	r.hintNames += names
	return r.hintNames-names < maxHintNames
}

// simplePatterns returns the names with * for their layer, and for their beginning or end.
func (r *resolver) simplePatterns() []string {
	patterns := map[string]bool{}
	for _, s := range r.all {
		general := strings.Replace(s.Name, "/layers/"+strconv.Itoa(s.layer)+"/", "/layers/*/", 1)
		if patterns[general] {
			continue
		}
		patterns[general] = true
		for i, c := range general {
			if c == '/' {
				patterns[general[:i]+"/*"], patterns["*"+general[i:]] = true, true
			}
		}
	}
	return slices.Sorted(maps.Keys(patterns))
}
