package compat

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"

	"ninferkit/format"
	"ninferkit/internal/artifact"
	"ninferkit/internal/ordered"
)

// checks are the demands that need no parameters, by their names in rules.yaml.
var checks = map[string]func(*judge){
	"geometry":    (*judge).checkGeometry,
	"config-keys": (*judge).checkConfigKeys,
	"uncut":       (*judge).checkUncut,
	"direct":      (*judge).checkDirect,
	"auxiliaries": (*judge).checkAuxiliaries,
}

func (j *judge) checkFormats() {
	for _, p := range j.parameters {
		for _, piece := range p.pieces {
			switch name := j.book.short(piece.Format); {
			case slices.Contains(j.engine.Formats, name):
			case slices.Contains(j.engine.Unverified, name):
				j.find(p.component, Unverified, name, "%s is %s, a format not known to run there", p.Name, piece.Format)
			default:
				j.find(p.component, Refused, name, "%s is %s, a format that it lacks", p.Name, piece.Format)
			}
		}
	}
}

// checkGeometry demands one of the listed geometries, and explains by the one
// whose first key, the type of model, fits.
func (j *judge) checkGeometry() {
	if j.geometry != "" {
		return
	}
	const shown = 2
	var names, nearest []string
	for _, g := range j.book.Geometries {
		names = append(names, g.Name)
		if config := j.configs[textComponent]; nearest == nil || mismatches(config, g.Config[:1], equal) == nil {
			nearest = mismatches(config, g.Config, equal)
		}
	}
	j.find(textComponent, Refused, "geometry", "it has kernels for the %s only; here %s",
		strings.Join(names, " and the "), strings.Join(nearest[:min(shown, len(nearest))], ", and "))
}

func (j *judge) checkConfigKeys() {
	for component, accepted := range j.accepted {
		j.compareKeys(component, j.configs[component], accepted)
	}
}

func (j *judge) compareKeys(component string, stored, accepted ordered.Object) {
	for _, m := range stored {
		known, ok := accepted.Get(m.Key)
		if !ok {
			j.find(component, Refused, "key", "it does not know the config key %q", m.Key)
		}
		storedInner, _ := m.Value.(ordered.Object)
		if knownInner, ok := known.(ordered.Object); ok {
			j.compareKeys(component, storedInner, knownInner)
		}
	}
}

func (j *judge) checkUncut() {
	for _, p := range j.parameters {
		if len(p.pieces) > 1 {
			j.find(p.component, Refused, "uncut", "%s is cut into %d pieces, and must be one", p.Name, len(p.pieces))
		}
	}
}

func (j *judge) checkDirect() {
	for _, p := range j.parameters {
		if stored := p.pieces[0].Format; !artifact.IsMatrix(p.Parameter) && stored != p.Direct {
			j.find(p.component, Refused, "direct", "%s is %s, and must be %s", p.Name, j.book.short(stored), p.Direct)
		}
	}
}

func (j *judge) checkAuxiliaries() {
	for _, p := range j.parameters {
		for _, use := range j.UsesOf(p.Name) {
			for _, a := range use.Auxiliaries {
				if a.Name != artifact.InputDivisor {
					j.find(p.component, Refused, "auxiliary", "%s has the auxiliary %q, which it does not know", p.Name, a.Name)
				}
			}
		}
	}
}

// checkDivisors applies to an operand whose members all allow 4-bit activations,
// since the strictest policy among them counts.
func (j *judge) checkDivisors(members []*parameter) {
	var uses []*format.Use
	for _, p := range members {
		uses = append(uses, j.UsesOf(p.Name)...)
	}
	if slices.ContainsFunc(uses, func(u *format.Use) bool { return u.Policy != format.AllowA4 }) {
		return
	}
	var values []float32
	for _, use := range uses {
		i := slices.IndexFunc(use.Auxiliaries, func(a format.Binding) bool { return a.Name == artifact.InputDivisor })
		if i < 0 {
			j.find(members[0].component, Refused, "no divisor", "%s allows 4-bit activations but has no %s", use.Parameter, artifact.InputDivisor)
		} else if value, ok := j.divisors[use.Auxiliaries[i].Object]; ok {
			values = append(values, value)
		}
	}
	if values = slices.Compact(values); len(values) > 1 {
		j.find(members[0].component, Refused, "divisors", "%s and those fused with it need one activation divisor, not %v", members[0].Name, values)
	}
}

// A comparison says how a config's value fails a rule's, or returns "".
type comparison func(have, want string) string

func equal(have, want string) string {
	if have == want {
		return ""
	}
	return "not " + want
}

func atMost(have, want string) string {
	value, _ := strconv.Atoi(have)
	if limit, _ := strconv.Atoi(want); value <= limit {
		return ""
	}
	return "above its limit of " + want
}

// mismatches passes over absent keys: a model without some kind of layer has none for it.
func mismatches(config ordered.Object, wanted yaml.MapSlice, compare comparison) (faults []string) {
	for _, item := range wanted {
		if have, ok := config.Get(fmt.Sprint(item.Key)); ok {
			if fault := compare(fmt.Sprint(have), fmt.Sprint(item.Value)); fault != "" {
				faults = append(faults, fmt.Sprintf("%s is %v, %s", item.Key, have, fault))
			}
		}
	}
	return faults
}

func (j *judge) checkConfig(r rule, component string) {
	status := Refused
	if slices.Contains(r.Unverified, anyForm) {
		status = Unverified
	}
	config := j.configs[component]
	for _, fault := range slices.Concat(mismatches(config, r.Equal, equal), mismatches(config, r.AtMost, atMost)) {
		j.find(component, status, fault, "%s", fault)
	}
}
