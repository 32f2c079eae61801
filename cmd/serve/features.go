package main

import (
	"log/slog"
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/arch"
	"ninferkit/internal/cli"
	"ninferkit/internal/media"
	"ninferkit/runtime/engine"
)

// The most drafts in a round.
const (
	maxMTPDrafts = 5
	maxDrafts    = 15
)

// hints are NInfer's tuning flags for what this runtime sizes by itself or does not have.
var hints = []string{
	"ngram-max", "ngram-n", "ngram-min", "ngram-pool-mib",
	"media-cache-mib", "media-live-mib", "media-preprocess-threads",
	"host-state-slots", "host-kv-mib", "max-private-continuations", "max-shared-prefixes",
	"max-long-anchors-per-continuation", "context-cost-presets", "auto-long-anchors", "turn-checkpoints",
}

func speculationFlags() []urfave.Flag {
	const category = "Speculation"
	return []urfave.Flag{
		choiceFlag(category, "spec", "", "draft tokens with the artifact's `COMPONENT`", arch.ComponentMTP, arch.ComponentDFlash, arch.ComponentDFlash2),
		unsetIntFlag(category, "draft-tokens", "3 for mtp, else 7", 1, maxDrafts, "draft `N` tokens in a round"),
		&urfave.BoolFlag{Name: "lm-head-draft", Category: category, DisableDefaultText: true, Usage: "draft with the artifact's short proposal head"},
		choiceFlag(category, "ngram", "off", "lengthen MTP's drafts from earlier text, by `MODE`", "off", "chain"),
	}
}

// conversationFlags are those of the commands that take a user's own requests.
func conversationFlags() []urfave.Flag {
	const category = "Context"
	visionTokens := intFlag("Vision", "vision-max-tokens", engine.DefaultVisionTokens, 1, media.MaxPromptTokens,
		"scale an image or a video down to `N` tokens; implies --vision")
	visionTokens.Aliases = []string{"vision-limit"}
	flags := []urfave.Flag{
		&urfave.BoolFlag{Name: "vision", Category: "Vision", DisableDefaultText: true, Usage: "load the vision tower, and accept images and videos"},
		visionTokens,
		&urfave.BoolFlag{Name: "no-prefix-reuse", Category: category, DisableDefaultText: true, Usage: "read every prompt from its start"},
		unsetIntFlag(category, "device-state-slots", "twice the concurrency, and at least 4", 1, 256, "keep `N` states for later prompts to resume from"),
	}
	for _, name := range hints {
		flags = append(flags, &urfave.StringFlag{Name: name, Hidden: true})
	}
	return append(flags, speculationFlags()...)
}

func choiceFlag(category, name, value, usage string, choices ...string) urfave.Flag {
	list := strings.Join(choices[:len(choices)-1], ", ") + " or " + choices[len(choices)-1]
	return &urfave.StringFlag{Name: name, Category: category, Value: value, Usage: usage + ": " + list, Action: func(_ *urfave.Context, given string) error {
		if !slices.Contains(choices, given) {
			return cli.Usagef("--%s must be %s, not %q", name, list, given)
		}
		return nil
	}}
}

// readFeatures fills in the options for speculation, vision and prefix reuse.
func readFeatures(c *urfave.Context, options *engine.Options) error {
	options.Drafter, options.ProposalHead, options.NGramChain = c.String("spec"), c.Bool("lm-head-draft"), c.String("ngram") == "chain"
	options.DraftTokens = c.Int("draft-tokens")
	if options.Vision = c.Bool("vision") || c.IsSet("vision-max-tokens"); c.IsSet("vision-max-tokens") {
		options.VisionTokens = c.Int("vision-max-tokens")
	}
	options.NoPrefixReuse, options.SavedPrefixes = c.Bool("no-prefix-reuse"), c.Int("device-state-slots")

	switch {
	case options.NGramChain && options.Drafter != arch.ComponentMTP:
		return cli.Usagef("--ngram chain needs --spec mtp")
	case options.Drafter == "" && options.DraftTokens > 0:
		return cli.Usagef("--draft-tokens needs --spec")
	case options.Drafter == "" && options.ProposalHead:
		return cli.Usagef("--lm-head-draft needs --spec")
	case options.Drafter == arch.ComponentMTP && options.DraftTokens > maxMTPDrafts:
		return cli.Usagef("--draft-tokens must be from 1 to %d with --spec mtp, not %d", maxMTPDrafts, options.DraftTokens)
	case options.NoPrefixReuse && options.SavedPrefixes > 0:
		return cli.Usagef("--no-prefix-reuse keeps no states; leave out either it or --device-state-slots")
	}
	return nil
}

func logHints(c *urfave.Context, logger *slog.Logger) {
	for _, name := range hints {
		if c.IsSet(name) {
			logger.Info("a flag has no effect in this runtime", "flag", "--"+name)
		}
	}
}
