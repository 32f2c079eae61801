package pipeline

import (
	"context"
	"fmt"
	"slices"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/artifact"
	"ninferkit/internal/pipeline/plan"
	"ninferkit/internal/pipeline/shortlist"
	"ninferkit/recipes"
)

// adopt opens the artifact whose resources and proposal head the recipe takes
// over, if one was given, and gives the model that head.
func (c *conversion) adopt(ctx context.Context) (err error) {
	name := c.recipe.Adopts()
	if c.override != nil && c.override.Adopts() != "" {
		name = c.override.Adopts()
	}
	if _, given := c.Sources[name]; !given {
		return nil
	}
	if c.adopted, err = c.sourceNamed(ctx, name); err != nil {
		return err
	}
	if c.adopted.artifact == nil {
		return fmt.Errorf("--source %s must be a .ninfer artifact, and %s is a checkpoint; give that as --model", name, c.adopted.location)
	}
	text, _ := c.adopted.artifact.Directory().Component(arch.ComponentText)
	switch {
	case text.Proposal == nil:
		return nil
	case c.Proposal && c.proposalIDs != nil: // those of a finished artifact, whose head was copied from here
		c.Proposal = false
	case c.Proposal:
		return fmt.Errorf("%s has a proposal head, which is copied; drop --proposal, or give --proposal=false", c.adopted.location)
	case text.Proposal.Rows == 0:
		c.model.Proposal = &arch.Proposal{Rows: c.model.Text.Vocab}
		return nil
	}
	if err = c.model.AddProposal(int(text.Proposal.Rows)); err == nil {
		c.proposalIDs, err = shortlist.Stored(c.adopted.artifact, text.Proposal.Rows, c.model.Text.Vocab)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", c.adopted.location, err)
	}
	return nil
}

func (c *conversion) copiesProposalFrom(source string) bool {
	return c.adopted != nil && c.adopted.name == source && !c.Proposal
}

// describe presents the model to the recipes. The proposal head starts out as
// the adopted artifact has it, or as rows of that artifact's output head.
func (c *conversion) describe(sources []string) recipes.Model {
	model := plan.Describe(c.model, sources)
	if c.adopted == nil {
		return model
	}
	index := artifact.NewIndex(c.adopted.artifact.Directory())
	for i := range model.Parameters {
		p := &model.Parameters[i]
		if p.Name == arch.ProposalHead || p.Name == arch.ProposalTokenIDs {
			p.Source = c.adopted.name
		}
		if pieces := index.Pieces(p.Name); p.Name == arch.ProposalHead && len(pieces) == 1 && !c.Proposal {
			if p.Format = pieces[0].Format; !artifact.Direct(p.Format) {
				p.Method = recipes.ImportEncoded
			}
		}
	}
	return model
}

// adoptedResource returns the adopted artifact's resource, if it has one of that role.
func (c *conversion) adoptedResource(role string) (r resource, ok bool, err error) {
	if c.adopted == nil {
		return r, false, nil
	}
	for _, component := range c.adopted.artifact.Directory().Components {
		if slices.ContainsFunc(component.Resources, func(r format.Resource) bool { return r.Role == role }) {
			if _, given := c.Resources[role]; given {
				c.notef("--resource %s has no effect, as the resources are those of %s", role, c.adopted.location)
			}
			data, err := c.adopted.artifact.Resource(component.Name, role)
			return resource{data: slices.Clone(data), origin: c.adopted.location + ":" + role}, true, err
		}
	}
	return r, false, nil
}
