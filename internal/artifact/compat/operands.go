package compat

import (
	"fmt"
	"slices"
	"strings"

	"ninferkit/internal/artifact"
)

// layers returns the parameters that a pattern matches, a list for each layer.
func (s *subject) layers(pattern string) (layers [][]*parameter) {
	for rest := s.byPattern[pattern]; len(rest) > 0; {
		n := slices.IndexFunc(rest, func(p *parameter) bool { return p.layer != rest[0].layer })
		if n < 0 {
			n = len(rest)
		}
		layers, rest = append(layers, rest[:n]), rest[n:]
	}
	return layers
}

// operands returns, for each layer, the members of the operand that these names
// form. Names that match several, as those of experts do, take turns.
func (s *subject) operands(in string, names []string) (layers [][]*parameter) {
	var byName [][][]*parameter
	for _, name := range names {
		byName = append(byName, s.layers(in+"/"+name))
		if !slices.EqualFunc(byName[0], byName[len(byName)-1], func(a, b []*parameter) bool { return len(a) == len(b) }) {
			return nil // some are not bound, which is reported already
		}
	}
	for layer, first := range byName[0] {
		var members []*parameter
		for i := range first {
			for _, matches := range byName {
				members = append(members, matches[layer][i])
			}
		}
		layers = append(layers, members)
	}
	return layers
}

func (j *judge) checkOneFormat(in string, names []string) {
	pattern := spell(in, names)
	for _, members := range j.operands(in, names) {
		var pieces []artifact.Piece
		for _, p := range members {
			pieces = append(pieces, p.pieces...)
		}
		if formats := artifact.Formats(pieces); formats != string(pieces[0].Format) {
			j.find(members[0].component, Refused, pattern, "%s mixes %s, and must have one format", label(members[0].layer, pattern), formats)
		}
	}
}

// A run is members of an operand that lie one after another in one object.
type run struct {
	artifact.Piece
	members []*parameter
}

func runsOf(members []*parameter) (runs []run) {
	for _, p := range members {
		if last := len(runs) - 1; last >= 0 && p.pieces[0].Follows(runs[last].Piece) {
			runs[last].End, runs[last].members = p.pieces[0].End, append(runs[last].members, p)
		} else {
			runs = append(runs, run{p.pieces[0], []*parameter{p}})
		}
	}
	return runs
}

// form spells how an operand is stored: "q8" for one run, or "2 q4 + 2 q5".
func (s *subject) form(runs []run) string {
	const longest = 4
	switch {
	case len(runs) == 1:
		return s.book.short(runs[0].Format)
	case len(runs) > longest:
		return fmt.Sprintf("%d separate runs", len(runs))
	}
	terms := make([]string, len(runs))
	for i, r := range runs {
		terms[i] = fmt.Sprintf("%d %s", len(r.members), s.book.short(r.Format))
	}
	return strings.Join(terms, " + ")
}

// checkOperands judges the operands of one kernel, in each layer.
func (j *judge) checkOperands(r rule, in string, operands [][]string) {
	pattern := spell(in, slices.Concat(operands...))
	forms := map[string][]string{} // by layer
	split := map[string]bool{}
	for _, names := range operands {
		for _, members := range j.operands(in, names) {
			layer, runs := members[0].layer, runsOf(members)
			if !j.checkRuns(runs) {
				continue
			}
			forms[layer], split[layer] = append(forms[layer], j.form(runs)), split[layer] || len(runs) > 1
		}
	}
	for _, members := range j.layers(in + "/" + operands[0][0]) {
		if p := members[0]; len(forms[p.layer]) == len(operands) {
			j.checkForm(r, p, pattern, strings.Join(forms[p.layer], " with "), split[p.layer])
		}
	}
}

// checkRuns applies the demands of single formats. It reports false for an
// operand that has no form to judge: one that is cut, or in a foreign format.
func (j *judge) checkRuns(runs []run) bool {
	for _, r := range runs {
		first, name := r.members[0], j.book.short(r.Format)
		if r.Format.Layout() == "" || slices.ContainsFunc(r.members, func(p *parameter) bool { return len(p.pieces) > 1 }) {
			return false
		}
		if (name == "fp8" || name == "nvfp4") && r.End-r.Begin < r.Elements() {
			j.find(first.component, Refused, "whole", "%s shares its %s object with the weights of another kernel", first.Name, name)
		}
		if name == "nvfp4" {
			j.checkDivisors(r.members)
		}
	}
	return true
}

func (j *judge) checkForm(r rule, first *parameter, pattern, form string, split bool) {
	known := r.Runs
	if r.Also.Engine == j.engine.ID {
		known = slices.Concat(known, r.Also.Runs)
		feature := Feature{j.engine.ID, r.Also.Feature, true}
		if feature.Name != "" && slices.Contains(r.Also.Runs, form) && !slices.Contains(j.verdict.Features, feature) {
			j.verdict.Features = append(j.verdict.Features, feature)
		}
	}
	if slices.Contains(known, form) {
		return
	}
	status, verb := Refused, "takes"
	if slices.Contains(r.Unverified, form) || slices.Contains(r.Unverified, anyForm) || !split && slices.Contains(r.Unverified, oneObjectForm) {
		status, verb = Unverified, "is known to take"
	}
	reason := fmt.Sprintf("%s is stored as %s; it %s %s", label(first.layer, pattern), form, verb, alternatives(known))
	if split && !strings.Contains(strings.Join(known, ""), "+") {
		reason += " in one object"
	}
	j.find(first.component, status, pattern+form, "%s", reason)
}

// spell writes names under a prefix as one pattern.
func spell(in string, names []string) string {
	if len(names) == 1 {
		return in + "/" + names[0]
	}
	return in + "/{" + strings.Join(names, ",") + "}"
}

// label puts a layer's number into a pattern.
func label(layer, pattern string) string {
	if layer == "" {
		return pattern
	}
	_, rest, _ := strings.Cut(pattern, "*")
	return layer + rest
}

func alternatives(forms []string) string {
	last := len(forms) - 1
	if last == 0 {
		return forms[0]
	}
	return strings.Join(forms[:last], ", ") + " or " + forms[last]
}
