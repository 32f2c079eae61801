package compat

import (
	"fmt"
	"slices"
	"strings"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/artifact"
	"ninferkit/internal/ordered"
)

const (
	textComponent     = arch.ComponentText
	proposalComponent = "proposal"
)

// Check judges a directory. Divisors holds the values of its activation
// divisors by object id; those that it lacks are not compared.
func Check(d *format.Directory, divisors map[string]float32) Verdict {
	s := newSubject(d, divisors)
	v := Verdict{Features: s.features()}
	for _, e := range s.book.Engines {
		j := &judge{subject: s, engine: e, verdict: &v}
		j.checkFormats()
		for _, section := range s.book.Sections {
			if slices.Contains(section.Engines, e.ID) && (section.Geometries == nil || slices.Contains(section.Geometries, s.geometry)) {
				j.apply(section)
			}
		}
		v.Engines = append(v.Engines, j.conclude())
	}
	return v
}

// A subject is a directory, prepared once for all engines.
type subject struct {
	*artifact.Index
	book     *ruleBook
	divisors map[string]float32

	components []string
	configs    map[string]ordered.Object // as stored, by component
	accepted   map[string]ordered.Object // as the architecture would write them
	geometry   string                    // the name of the one that the text config matches
	parameters []*parameter              // those that are bound soundly
	byPattern  map[string][]*parameter   // by name, with "*" for each number
	faults     []finding                 // what no engine could run
}

type parameter struct {
	arch.Parameter
	component string
	layer     string // the name up to its first number
	pieces    []artifact.Piece
}

// A finding is a reason against a component. Those of one kind are reported as one.
type finding struct {
	component string
	status    Status
	kind      string
	reason    string
}

func newSubject(d *format.Directory, divisors map[string]float32) *subject {
	s := &subject{
		Index: artifact.NewIndex(d), book: rules(), divisors: divisors,
		configs: map[string]ordered.Object{}, accepted: map[string]ordered.Object{}, byPattern: map[string][]*parameter{},
	}
	for _, c := range d.Components {
		var config ordered.Object
		_ = config.UnmarshalJSON(c.Config) // the architecture reports a bad config
		s.components, s.configs[c.Name] = append(s.components, c.Name), config
	}
	if text, _ := d.Component(textComponent); text.Proposal != nil {
		s.components = append(s.components, proposalComponent)
	}
	for _, g := range s.book.Geometries {
		if len(mismatches(s.configs[textComponent], g.Config, equal)) == 0 {
			s.geometry = g.Name
		}
	}
	model, faults := artifact.ReadModel(d)
	for component, err := range faults {
		s.faults = append(s.faults, finding{component, Refused, "config", strings.ReplaceAll(err.Error(), "\n", "; ")})
	}
	if model != nil {
		s.addModel(model)
	}
	return s
}

func (s *subject) addModel(model *arch.Model) {
	if model.Proposal != nil {
		s.configs[proposalComponent] = ordered.Object{{Key: "rows", Value: model.Proposal.Rows}}
	}
	for _, c := range model.Components() {
		s.accepted[c.Name] = c.Config
		stored, _ := s.Component(c.Name)
		for _, role := range c.Resources {
			if !slices.ContainsFunc(stored.Resources, func(r format.Resource) bool { return r.Role == role }) {
				s.faults = append(s.faults, finding{c.Name, Refused, role, role + " is missing"})
			}
		}
	}
	for _, p := range model.Parameters() {
		component := p.Component()
		if err := s.CheckBinding(p); err != nil {
			s.faults = append(s.faults, finding{component, Refused, "binding", err.Error()})
			continue
		}
		pattern, layer := generalize(p.Name)
		bound := &parameter{p, component, layer, s.Pieces(p.Name)}
		s.parameters, s.byPattern[pattern] = append(s.parameters, bound), append(s.byPattern[pattern], bound)
	}
}

// generalize returns a name with "*" for each number, and the name up to the first of them.
func generalize(name string) (pattern, layer string) {
	segments := strings.Split(name, "/")
	for i, segment := range segments {
		if strings.Trim(segment, "0123456789") != "" {
			continue
		}
		if layer == "" {
			layer = strings.Join(segments[:i+1], "/")
		}
		segments[i] = "*"
	}
	return strings.Join(segments, "/"), layer
}

func (s *subject) features() []Feature {
	used := []Feature{}
	for _, f := range s.book.Features {
		hasPolicy := func(u *format.Use) bool { return u.Policy == f.Policy }
		if slices.ContainsFunc(s.parameters, func(p *parameter) bool {
			return slices.Contains(f.Formats, s.book.short(p.pieces[0].Format)) && (f.Policy == "" || slices.ContainsFunc(s.UsesOf(p.Name), hasPolicy))
		}) {
			used = append(used, Feature{f.Engine, f.Name, !f.Optional})
		}
	}
	return used
}

// A judge collects the findings of one engine.
type judge struct {
	*subject
	engine   engine
	verdict  *Verdict
	findings []finding
}

// find records a reason. Its kind is what stays the same from layer to layer.
func (j *judge) find(component string, status Status, kind, reason string, args ...any) {
	j.findings = append(j.findings, finding{component, status, kind, fmt.Sprintf(reason, args...)})
}

func (j *judge) apply(s section) {
	for _, name := range s.Checks {
		checks[name](j)
	}
	for _, r := range s.Rules {
		for _, in := range r.In {
			j.checkConfig(r, in)
			for _, names := range r.OneFormat {
				j.checkOneFormat(in, names)
			}
			for _, name := range r.Each {
				j.checkOperands(r, in, [][]string{{name}})
			}
			if r.Fused != nil {
				j.checkOperands(r, in, r.Fused)
			}
		}
	}
}

func (j *judge) conclude() Engine {
	e := Engine{ID: j.engine.ID, Title: j.engine.Title, Status: Runs}
	findings := slices.Concat(j.faults, j.findings)
	text := summarize(textComponent, findings)
	for _, name := range j.components {
		c := summarize(name, findings)
		if name != textComponent && text.Status == Refused {
			c.Status, c.Reasons = Refused, append(c.Reasons, "it needs the text model")
		}
		e.Status, e.Components = worse(e.Status, c.Status), append(e.Components, c)
	}
	return e
}

// summarize gives the first finding of each kind, among those that decide the status.
func summarize(component string, findings []finding) Component {
	c := Component{Name: component, Status: Runs, Reasons: []string{}}
	counts := map[string]int{}
	for _, f := range findings {
		if f.component == component {
			c.Status = worse(c.Status, f.status)
			counts[f.kind]++
		}
	}
	for _, f := range findings {
		if f.component != component || f.status != c.Status || counts[f.kind] == 0 {
			continue
		}
		if more := counts[f.kind] - 1; more > 0 {
			f.reason += fmt.Sprintf(" (and %d more)", more)
		}
		c.Reasons, counts[f.kind] = append(c.Reasons, f.reason), 0
	}
	return c
}
