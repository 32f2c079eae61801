package pipeline

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/checkpoint"
	"ninferkit/internal/checkpoint/hub"
	"ninferkit/internal/evaluation"
	"ninferkit/internal/pipeline/card"
	"ninferkit/recipes"
)

// builtinTemplates credits the prompt text that the built-in templates contain.
var builtinTemplates = card.Source{
	Name: "ninferkit's chat template", Supplies: []string{resourceInput + roleTemplate}, Licence: card.Licence{ID: "apache-2.0"},
	Notices: []card.Notice{{Name: "NOTICE", Text: "The template's fixed prompt text is the work of the Qwen team at Alibaba Cloud."}},
}

// cardPaths returns where the README and the sums go, if they are wanted.
func (c *conversion) cardPaths() []string {
	if !c.ModelCard {
		return nil
	}
	dir := filepath.Dir(c.Out)
	return []string{filepath.Join(dir, card.ReadmeName), filepath.Join(dir, card.SumsName)}
}

// draftCard gathers all of the model card that is known before writing.
func (c *conversion) draftCard(ctx context.Context) error {
	c.card = &card.Card{
		Title: cmp.Or(c.Name, filepath.Base(c.Out)), Components: c.record.Settings.Components,
		Verdict: c.verdict, Rebuild: c.rebuildCommand(), Serve: c.serveCommand(),
	}
	for _, r := range c.repairs {
		c.card.Repairs = append(c.card.Repairs, r.Resource+": "+r.Action)
	}
	errs := []error{c.describeRecipe(c.recipe, c.Recipe), c.describeRecipe(c.override, c.Override)}
	for _, s := range c.sources {
		errs = append(errs, c.credit(ctx, s.inputName(), s.location, s.hub, s.Checkpoint))
	}
	for _, role := range c.replacedRoles() {
		if r := c.resources[role]; strings.HasPrefix(r.origin, builtinPrefix) {
			c.card.Sources = append(c.card.Sources, builtinTemplates)
		} else {
			errs = append(errs, c.credit(ctx, resourceInput+role, r.origin, r.hub, nil))
		}
	}
	if c.ranking != nil {
		errs = append(errs, c.credit(ctx, rankingInput, c.Ranking, c.ranking.Hub, nil))
	}
	for _, s := range c.card.Sources {
		if s.Licence.ID == "" && len(s.Notices) == 0 {
			c.notef("%s states no licence; settle that before you publish", s.Name)
		}
	}
	return errors.Join(errs...)
}

// replacedRoles lists the resources that came from where the user said.
func (c *conversion) replacedRoles() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Resources)), func(role string) bool {
		return c.adopted != nil && c.resources[role].origin == c.adopted.location+":"+role
	})
}

func (c *conversion) describeRecipe(recipe *recipes.Recipe, given string) error {
	if recipe == nil {
		return nil
	}
	described := card.Recipe{Name: recipe.Name(), Description: recipe.Description()}
	if !slices.Contains(recipes.Builtins(), given) {
		text, err := json.Marshal(recipe)
		if err == nil {
			text, err = yaml.JSONToYAML(text)
		}
		if err != nil {
			return err
		}
		described.YAML = string(text)
	}
	c.card.Recipes = append(c.card.Recipes, described)
	return nil
}

// credit adds an input to the card's sources, with the licence and notices that
// lie in its repository or, for a local checkpoint, its folder.
func (c *conversion) credit(ctx context.Context, input, location string, snapshot *hub.Snapshot, folder *checkpoint.Checkpoint) error {
	source := card.Source{Name: publicName(location), Supplies: []string{input}}
	if snapshot != nil {
		source.Name, source.Commit, folder = snapshot.ID().Repo, snapshot.Commit, checkpoint.OpenRemote(snapshot.ID().String(), snapshot)
		for i, known := range c.card.Sources {
			if known.Name == source.Name && known.Commit == source.Commit {
				c.card.Sources[i].Supplies = append(known.Supplies, input)
				return nil
			}
		}
	}
	var err error
	if folder != nil {
		source.Licence, source.Notices, err = card.ReadTerms(ctx, folder)
	}
	c.card.Sources = append(c.card.Sources, source)
	return err
}

// publicName returns a local input's name without the folders above it.
func publicName(location string) string {
	if config, ok := strings.CutPrefix(location, synthPrefix); ok {
		return synthPrefix + filepath.Base(config)
	}
	if strings.HasPrefix(location, builtinPrefix) {
		return location
	}
	return filepath.Base(absolute(location)) // "." has no name of its own
}

// pinned spells a location for anyone: on the Hub, with its full commit.
func pinned(location string, snapshot *hub.Snapshot) string {
	if snapshot == nil {
		return publicName(location)
	}
	path, _, _ := strings.Cut(location, "@")
	return path + "@" + snapshot.Commit
}

func (c *conversion) rebuildCommand() [][]string {
	settings := c.record.Settings
	lines := [][]string{{"convert", "--recipe", c.recipe.Name(), "--components", strings.Join(settings.Components, ",")}}
	add := func(words ...string) { lines = append(lines, words) }
	if c.override != nil {
		add("--override", c.override.Name())
	}
	add("--model", pinned(c.Model, c.base.hub))
	for _, s := range c.sources[1:] {
		add("--source", s.name+"="+pinned(s.location, s.hub))
	}
	if c.Method != "" {
		add("--method", string(c.Method))
	}
	if s := c.statistics; s != nil {
		add("--source", CalibrationSource+"="+pinned(s.location, s.found.Hub))
	}
	for _, role := range c.replacedRoles() {
		add("--resource", role+"="+pinned(c.resources[role].origin, c.resources[role].hub))
	}
	if c.Proposal {
		add("--proposal", "--proposal-rows", strconv.Itoa(c.ProposalRows))
	} else if c.NoProposal {
		add("--proposal=false")
	}
	if c.ranking != nil {
		add("--ranking", pinned(c.Ranking, c.ranking.Hub))
	}
	if settings.MaxFileBytes != format.DefaultMaxFileBytes {
		add("--max-file-bytes", strconv.FormatInt(settings.MaxFileBytes, 10))
	}
	if c.Name != "" {
		add("--name", c.Name)
	}
	add("--out", filepath.Base(c.Out))
	return lines
}

func (c *conversion) serveCommand() [][]string {
	words := []string{"serve", filepath.Base(c.Out)}
	for _, component := range c.record.Settings.Components {
		switch {
		case component == arch.ComponentVision:
			words = append(words, "--vision")
		case component != arch.ComponentText && !slices.Contains(words, "--spec"): // an engine takes one drafter
			words = append(words, "--spec", component, "--draft-tokens", "3")
			if c.model.Proposal != nil {
				words = append(words, "--lm-head-draft")
			}
		}
	}
	return [][]string{words}
}

// attachCard writes the card's files, to be published with the artifact.
func (c *conversion) attachCard(w *format.Writer, id string) error {
	// The same bytes may have been built and evaluated here before.
	evaluations, err := evaluation.Saved(c.Out, id)
	if err != nil {
		c.notef("the model card quotes no evaluation: %v", err)
	}
	c.card.Files, c.card.ArtifactID, c.card.Evaluations = c.record.Outputs, id, evaluations
	paths := c.cardPaths()
	readme, readmeErr := w.Attach(paths[0])
	sums, sumsErr := w.Attach(paths[1])
	if err := errors.Join(readmeErr, sumsErr); err != nil {
		return fmt.Errorf("--model-card: %w", err)
	}
	return errors.Join(c.card.WriteReadme(readme), c.card.WriteSums(sums))
}
