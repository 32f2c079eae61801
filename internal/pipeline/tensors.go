package pipeline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"ninferkit/internal/arch"
	"ninferkit/internal/artifact"
	"ninferkit/internal/checkpoint"
	"ninferkit/internal/pipeline/plan"
	"ninferkit/internal/pipeline/take"
	"ninferkit/recipes"
)

const (
	maxTensorFaults = 20 // a wrong checkpoint has thousands
	parallelLookups = 16 // a lookup may read a divisor from the Hub
)

// A need is a parameter of which some rows come from a source.
type need struct {
	*arch.Parameter
	selection *recipes.Selection
}

// A supply is the tensor that holds a parameter, checked against the config,
// and the way to take the parameter from it.
type supply struct {
	*checkpoint.Weight
	from   arch.Source
	source *source
}

type supplies map[plan.Origin]supply

// findTensors opens the sources that the recipe draws on and finds every
// tensor needed. It reports all that are missing or unfit together.
func (c *conversion) findTensors(ctx context.Context) (supplies, error) {
	needs := map[string][]need{} // by source
	parameters := c.model.Parameters()
	for i := range parameters {
		for j := range c.choices.Parameters[i].Selections {
			p, selection := &parameters[i], &c.choices.Parameters[i].Selections[j]
			if p.Name != arch.ProposalTokenIDs || c.copiesProposalFrom(selection.Source) {
				needs[selection.Source] = append(needs[selection.Source], need{p, selection})
			}
		}
	}
	found := make(supplies, len(parameters))
	var errs []error
	for _, name := range append([]string{recipes.BaseSource}, slices.Sorted(maps.Keys(c.Sources))...) {
		switch {
		case len(needs[name]) > 0:
			errs = append(errs, c.findIn(ctx, name, needs[name], found))
		case c.opened(name) == nil && name != CalibrationSource:
			c.notef("--source %s has no effect, as no rule takes anything from it", name)
		}
	}
	c.divisors = map[plan.Origin]plan.Divisors{}
	for origin, s := range found {
		if s.Encoded != nil {
			c.divisors[origin] = plan.Divisors{Weight: s.Encoded.Divisor, Input: s.Encoded.InputDivisor}
		}
	}
	return found, errors.Join(errs...)
}

// findIn adds to found what one source supplies.
func (c *conversion) findIn(ctx context.Context, name string, needs []need, found supplies) error {
	s, err := c.sourceNamed(ctx, name)
	if err != nil {
		return err
	}
	if err := c.checkGeometry(ctx, s, needs); err != nil {
		return err
	}
	var errs []error
	if s.artifact != nil {
		errs = c.findInArtifact(s, needs, found)
	} else {
		errs = c.findInCheckpoint(ctx, s, needs, found)
	}
	errs = slices.DeleteFunc(append(errs, c.checkMethods(s, needs, found)), func(err error) bool { return err == nil })
	if more := len(errs) - maxTensorFaults; more > 0 {
		errs = append(errs[:maxTensorFaults], fmt.Errorf("%s has %d more such faults", s.location, more))
	}
	return errors.Join(errs...)
}

func (c *conversion) findInCheckpoint(ctx context.Context, s *source, needs []need, found supplies) []error {
	var names []string
	firstUser := map[string]*arch.Parameter{}
	for _, n := range needs {
		if _, seen := firstUser[n.Source.Name]; !seen {
			firstUser[n.Source.Name], names = n.Parameter, append(names, n.Source.Name)
		}
	}
	missing, err := s.Load(ctx, names)
	if err != nil {
		return []error{err}
	}
	errs := explainMissing(s, missing, firstUser)
	for _, name := range missing {
		delete(firstUser, name)
	}
	needs = slices.DeleteFunc(slices.Clone(needs), func(n need) bool { return firstUser[n.Source.Name] == nil })
	for _, l := range lookUp(s, needs) {
		switch {
		case !errors.Is(l.err, checkpoint.ErrNoTensor):
			errs = append(errs, l.err)
		case len(missing) == 0 || s.hub == nil: // else nothing was fetched
			errs = append(errs, noTensor(s, l.users[0].Source.Name, l.users[0].Name))
		}
		if l.err != nil {
			continue
		}
		for _, n := range l.users {
			found[plan.Origin{Source: s.name, Parameter: n.Name}] = supply{l.weight, n.Source, s}
		}
		for _, tensor := range l.weight.Tensors {
			s.used[tensor] = true
		}
	}
	return append(errs, c.account(s, errors.Join(errs...) == nil)...)
}

func (c *conversion) findInArtifact(s *source, needs []need, found supplies) (errs []error) {
	index := artifact.NewIndex(s.artifact.Directory())
	for _, n := range needs {
		from := arch.Source{Tensor: arch.Tensor{Name: n.Name, Shape: n.Shape}}
		if n.Source.Shortlist && !c.copiesProposalFrom(s.name) {
			from = arch.Source{Tensor: arch.Tensor{Name: "text/output_head", Shape: n.Source.Shape}, Shortlist: true}
		}
		var weight *checkpoint.Weight
		err := index.CheckBinding(arch.Parameter{Name: from.Name, Shape: from.Shape, Direct: n.Direct})
		if err == nil {
			weight, err = take.Stored(s.artifact, index.Pieces(from.Name), from.Tensor)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", s.location, err))
			continue
		}
		found[plan.Origin{Source: s.name, Parameter: n.Name}], s.used[from.Name] = supply{weight, from, s}, true
	}
	return errs
}

// A lookup is one tensor and the parameters that come from it.
type lookup struct {
	users  []need
	weight *checkpoint.Weight
	err    error
}

// lookUp finds each tensor once. Whether experts are stacked is decided for each
// layer, since an MTP head may differ from its model in that.
func lookUp(s *source, needs []need) []*lookup {
	var lookups []*lookup
	byName := map[string]*lookup{}
	for _, n := range needs {
		var twice error
		switch stack, single := n.Source.Name, n.Source.Unstacked; {
		case single == "":
		case !s.Has(stack):
			n.Parameter = &arch.Parameter{Name: n.Name, Source: arch.Source{Tensor: arch.Tensor{Name: single, Shape: n.Shape}}}
		case s.Has(single):
			twice = fmt.Errorf("%s has both %q and %q, which hold the same expert; remove one", s.location, stack, single)
		}
		l := byName[n.Source.Name]
		if l == nil {
			l = new(lookup)
			byName[n.Source.Name], lookups = l, append(lookups, l)
		}
		if l.users = append(l.users, n); l.err == nil {
			l.err = twice
		}
	}
	var group errgroup.Group
	group.SetLimit(parallelLookups)
	for _, l := range lookups {
		if from := l.users[0].Source; l.err == nil {
			group.Go(func() error {
				l.weight, l.err = s.Weight(from.Name, from.Shape)
				return nil
			})
		}
	}
	_ = group.Wait() // each lookup keeps its own error
	return lookups
}

func noTensor(s *source, tensor, parameter string) error {
	hint := ""
	if parameter == "text/output_head" {
		hint = `; if the model uses its embedding as its head, set "tie_word_embeddings": true in its config`
	}
	return fmt.Errorf("%s has no tensor %q, which %s needs%s", s.location, tensor, parameter, hint)
}

// explainMissing gives an error for each missing tensor, or one for all those
// of an optional component of which the source has nothing.
func explainMissing(s *source, missing []string, firstUser map[string]*arch.Parameter) (errs []error) {
	present := map[string]int{} // tensors, by component
	for _, p := range firstUser {
		present[p.Component()]++
	}
	for _, name := range missing {
		present[firstUser[name].Component()]--
	}
	explained := map[string]bool{}
	for _, name := range missing {
		switch component := firstUser[name].Component(); {
		case present[component] > 0 || component != arch.ComponentVision && component != arch.ComponentMTP:
			errs = append(errs, noTensor(s, name, firstUser[name].Name))
		case !explained[component]:
			explained[component] = true
			errs = append(errs, fmt.Errorf(`%s has no %s weights, such as %q; drop %[2]s from --components, `+
				`or take them from another checkpoint with --source other=PATH and the rule {match: "%[2]s/*", source: other}`,
				s.location, component, name))
		}
	}
	return errs
}

// checkMethods refuses an import of words that the source lacks, and tells the
// user of values that lose precision for the second time.
func (c *conversion) checkMethods(s *source, needs []need, found supplies) error {
	var unfit, twice []need
	form := func(n need) string { return found[plan.Origin{Source: s.name, Parameter: n.Name}].Form }
	for _, n := range needs {
		switch w := found[plan.Origin{Source: s.name, Parameter: n.Name}].Weight; {
		case w == nil:
		case n.selection.Method == recipes.ImportEncoded:
			if w.Encoded == nil || w.Encoded.Format != n.selection.Format {
				unfit = append(unfit, n)
			}
		case w.Form != "" && n.selection.Method != recipes.CastDirect:
			twice = append(twice, n)
		}
	}
	if len(twice) > 0 {
		c.notef("%d parameters are quantized a second time, such as %s, which is %s in %s; unquantized weights would give a better artifact",
			len(twice), twice[0].Name, form(twice[0]), s.location)
	}
	if len(unfit) == 0 {
		return nil
	}
	stored := "unquantized"
	if form(unfit[0]) != "" {
		stored = "as " + form(unfit[0])
	}
	return fmt.Errorf("the recipe imports %s as %s, but %s has it %s (%d parameters differ so); supply a source that has the format, or choose another in the recipe",
		unfit[0].Name, unfit[0].selection.Format, s.location, stored, len(unfit))
}
