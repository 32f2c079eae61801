package recipes

import (
	"fmt"
	"slices"
	"strings"

	"ninferkit/format/quant"
)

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
			case !p.Method.writes(p.Format):
				r.faults.add(p.setAt, "method %s cannot write %s, the format of %s; use %s", p.Method, p.Format, s.Name, usualMethod(p.Format))
			case p.Layout != "" && p.Layout != p.Format.Layout():
				r.faults.add(p.setAt, "layout %s cannot hold %s, the format of %s; use auto", p.Layout, p.Format, s.Name)
			}
		}
	}
}

func (r *resolver) choices() *Choices {
	c := &Choices{Parameters: make([]Choice, len(r.all)), Aliases: r.aliases()}
	for i, s := range r.all {
		c.Parameters[i] = Choice{Name: s.Name, Uses: s.uses, Separate: s.separate}
		if s.target == nil {
			for _, p := range s.pieces {
				c.Parameters[i].Selections = append(c.Parameters[i].Selections, p.Selection)
			}
		}
	}
	placed := map[*state]position{}
	for _, g := range r.groups {
		if !r.faults.full() {
			c.Groups = append(c.Groups, r.checkGroup(g, placed))
		}
	}
	return c
}

func (p piece) describe() string {
	return strings.TrimSpace(fmt.Sprint(p.Format, " by ", p.Method, " ", p.Layout))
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
			r.faults.add(at, "a group needs one format, method and layout, but %s is %s and %s is %s",
				first.Name, first.pieces[0].describe(), s.Name, s.pieces[0].describe())
		}
		placed[s] = at
		checked.Members = append(checked.Members, s.Name)
	}
	return checked
}
