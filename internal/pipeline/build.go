package pipeline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ninferkit/internal/arch"
	"ninferkit/internal/cli"
	"ninferkit/recipes"
)

// The names by which pins, locks and messages know the inputs.
const (
	modelInput    = "model"
	rankingInput  = "ranking"
	sourceInput   = "source "   // before its name
	resourceInput = "resource " // before its role
)

// completeOptions takes from the recipe's build section what the options leave
// open, and then checks that they describe a whole conversion.
func (c *conversion) completeOptions() error {
	build, hint := c.recipe.Build(), ""
	switch {
	case build == nil && c.UseBuild:
		return cli.Usagef("--build: the recipe %s has no build section", c.Recipe)
	case build == nil:
	case c.Model == "" || c.UseBuild || build.Model.Required != "":
		if err := c.applyBuild(build); err != nil {
			return err
		}
	case c.Out != "" && strings.HasPrefix(build.Model.Origin, c.Recipe+":") && !slices.Contains(recipes.Builtins(), c.Recipe):
		c.notef("the build section of %s and its pins are not used, as --model is given; add --build to use the rest of it", c.Recipe)
	case build.Out != "":
		hint = "; the recipe's build section is used only without --model, or with --build"
	}
	if len(c.Components) == 0 {
		c.Components = []string{arch.ComponentText}
	}
	if missing := c.missingFlags(); len(missing) > 0 {
		return cli.Usagef("missing %s%s", strings.Join(missing, ", "), hint)
	}
	for flag, idle := range map[string]bool{"--proposal-rows": c.ProposalRows != 0, "--ranking": c.Ranking != ""} {
		if idle && !c.Proposal {
			c.Note(flag + " has no effect without --proposal")
		}
	}
	return nil
}

func (c *conversion) applyBuild(build *recipes.Build) error {
	c.pins = map[string]recipes.Input{}
	c.Name, c.Out = cmp.Or(c.Name, build.Name), cmp.Or(c.Out, build.Out)
	if len(c.Components) == 0 {
		c.Components = build.Components
	}
	c.Model = c.choose(modelInput, c.Model, build.Model)
	// What belongs to a component that a flag has dropped goes with it.
	dropped := func(component string) bool {
		return slices.Contains(build.Components, component) && !slices.Contains(c.Components, component)
	}
	maps.DeleteFunc(build.Sources, func(name string, _ recipes.Input) bool { return dropped(name) })
	maps.DeleteFunc(build.Resources, func(role string, _ recipes.Input) bool {
		return (role == roleImages || role == roleVideos) && dropped(arch.ComponentVision)
	})
	c.Sources = c.chooseAll(sourceInput, c.Sources, build.Sources)
	c.Resources = c.chooseAll(resourceInput, c.Resources, build.Resources)
	if p := build.Proposal; p != nil && !c.NoProposal {
		c.Proposal, c.ProposalRows = true, cmp.Or(c.ProposalRows, p.Rows)
		c.Ranking = c.choose(rankingInput, c.Ranking, p.Ranking)
	}
	// Later a path would win over the Hub id, which the recipe's author cannot have meant.
	for _, name := range slices.Sorted(maps.Keys(c.pins)) {
		if in := c.pins[name]; in.OnHub && exists(in.Location) {
			return fmt.Errorf("%s: %s is on the Hub, but is also a path from here; give the path with a flag, or run from another folder", in.Origin, in.Location)
		}
	}
	return nil
}

// choose returns an input's location. The recipe's pins hold unless a flag has
// replaced the location that they were written for.
func (c *conversion) choose(name, given string, in recipes.Input) string {
	if given == "" || in.Required != "" {
		c.pins[name] = in
	}
	if in.Builtin != "" {
		in.Location = builtinPrefix + in.Builtin
	}
	return cmp.Or(given, in.Location)
}

func (c *conversion) chooseAll(kind string, given map[string]string, inputs map[string]recipes.Input) map[string]string {
	chosen := map[string]string{}
	maps.Copy(chosen, given)
	for name, in := range inputs {
		chosen[name] = c.choose(kind+name, given[name], in)
	}
	return chosen
}

// missingFlags lists the flags that are needed and absent, with the recipe's
// word on what to give.
func (c *conversion) missingFlags() (missing []string) {
	need := func(flag, input string) {
		if wanted := c.pins[input].Required; wanted != "" {
			flag += " (" + wanted + ")"
		}
		missing = append(missing, flag)
	}
	if c.Model == "" {
		need("--model", modelInput)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Sources)) {
		if c.Sources[name] == "" {
			need("--source "+name+"=CHECKPOINT", sourceInput+name)
		}
	}
	for _, role := range slices.Sorted(maps.Keys(c.Resources)) {
		if c.Resources[role] == "" {
			need("--resource "+role+"=PATH", resourceInput+role)
		}
	}
	if c.Ranking == "" && c.pins[rankingInput].Required != "" {
		need("--ranking", rankingInput)
	}
	if c.Out == "" && !c.dry {
		need("--out", "")
	}
	return missing
}
