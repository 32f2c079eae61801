package main

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/arch"
	"ninferkit/internal/artifact/compat"
	"ninferkit/internal/cli"
	"ninferkit/internal/pipeline"
	"ninferkit/internal/suggest"
	"ninferkit/recipes"
)

const maxThreads = 1024

// convertFlags are also those of the plan, so that one word turns a conversion into a dry run.
func convertFlags() []urfave.Flag {
	const input, output, proposal, publishing, speed = "Input:", "Output:", "Proposal head:", "Publishing:", "Speed:"
	return []urfave.Flag{
		&urfave.StringFlag{Category: input, Name: "model", Usage: "the `CHECKPOINT` to convert"},
		&urfave.StringFlag{Category: input, Name: "recipe", Usage: "a built-in `RECIPE` (see 'convert recipes') or a YAML file"},
		&urfave.StringFlag{Category: input, Name: "override", Usage: "a second `RECIPE`, applied last"},
		&urfave.StringFlag{Category: input, Name: "method", DefaultText: "the recipe's", Usage: "round all of q4 to q8 by this `METHOD`: grouped_absmax, grouped_search, or grouped_gptq with --source calibration=STATS"},
		&urfave.BoolFlag{Category: input, Name: "build", DisableDefaultText: true, Usage: "use the recipe's build section although --model is given"},
		&urfave.StringFlag{Category: input, Name: "components", DefaultText: arch.ComponentText, Usage: "a comma `LIST` of text, vision, mtp, dflash and dflash2"},
		&urfave.GenericFlag{Category: input, Name: "source", Value: pairs{}, Usage: "a further checkpoint for rules to name, as `NAME=CHECKPOINT`; repeatable"},
		&urfave.GenericFlag{Category: input, Name: "resource", Value: pairs{}, Usage: "replace a file such as chat_template.jinja, as `ROLE=PATH`; repeatable"},

		&urfave.StringFlag{Category: output, Name: "out", Usage: "the `FILE` to write"},
		&urfave.StringFlag{Category: output, Name: "name", Usage: "the `NAME` that servers give the model"},
		&urfave.StringFlag{Category: output, Name: "max-file-bytes", Value: "32GB", Usage: "split into files of at most this `SIZE`"},
		&urfave.BoolFlag{Category: output, Name: "force", DisableDefaultText: true, Usage: "replace an existing artifact and report"},
		jsonFlag("the report", output),

		&urfave.BoolFlag{Category: proposal, Name: "proposal", DisableDefaultText: true, Usage: "add a shortlist of the output head, for drafting"},
		&urfave.IntFlag{Category: proposal, Name: "proposal-rows", DefaultText: strconv.Itoa(pipeline.DefaultProposalRows), Usage: "put `N` tokens on the shortlist"},
		&urfave.StringFlag{Category: proposal, Name: "ranking", DefaultText: "merge order", Usage: "choose them by a `FILE` of token counts or of text, or copy those of an artifact"},

		&urfave.StringFlag{Category: publishing, Name: "lock", Usage: "record the inputs' revisions and hashes, and the output's, in `FILE`"},
		&urfave.BoolFlag{Category: publishing, Name: "locked", DisableDefaultText: true, Usage: "fail if anything differs from the --lock file"},
		&urfave.StringFlag{Category: publishing, Name: "require-engine", Usage: "fail unless this `ENGINE` will run the result: " + strings.Join(compat.EngineIDs(), ", ")},
		&urfave.BoolFlag{Category: publishing, Name: "model-card", DisableDefaultText: true, Usage: "write README.md and SHA256SUMS beside the artifact"},

		&urfave.IntFlag{Category: speed, Name: "threads", DefaultText: "one for each core", Usage: "encode with `N` threads"},
		&urfave.StringFlag{Category: speed, Name: "device", Value: "cpu", Usage: "`cpu` or cuda; the CPU does the work either way"},
		&urfave.IntFlag{Category: speed, Name: "rows-per-chunk", DefaultText: "automatic", Usage: "any `N` is accepted and has no effect"},
	}
}

func convert(c *urfave.Context) error {
	if c.NumFlags() == 0 && c.NArg() == 0 {
		urfave.HelpPrinter(c.App.ErrWriter, urfave.AppHelpTemplate, c.App)
	}
	options, err := readOptions(c, "out")
	if err != nil {
		return err
	}
	progress := cli.NewProgress(c.App.ErrWriter)
	options.Progress, options.Note = progress.Update, notes(progress)
	for _, message := range idleFlags(c) {
		options.Note(message)
	}
	report, err := pipeline.Convert(c.Context, options)
	progress.Close()
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return cli.WriteJSON(c.App.Writer, report)
	}
	return printSummary(c.App.Writer, report, options)
}

// readOptions reads [convertFlags]. What the recipe's build section can supply is
// missed only by the pipeline; without a recipe, also is missed here.
func readOptions(c *urfave.Context, also ...string) (pipeline.Options, error) {
	if c.String("recipe") == "" {
		return pipeline.Options{}, cmp.Or(refuseOperands(c), require(c, append([]string{"model", "recipe"}, also...)...))
	}
	return parseOptions(c)
}

// parseOptions reads those of [convertFlags] that the command has.
func parseOptions(c *urfave.Context) (pipeline.Options, error) {
	o := pipeline.Options{
		Model: c.String("model"), Recipe: c.String("recipe"), Override: c.String("override"), Method: recipes.Method(c.String("method")),
		Sources: c.Generic("source").(pairs), Resources: c.Generic("resource").(pairs),
		Proposal: c.Bool("proposal"), ProposalRows: c.Int("proposal-rows"), Ranking: c.String("ranking"),
		Name: c.String("name"), Out: c.String("out"), Force: c.Bool("force"), Threads: c.Int("threads"),
		UseBuild: c.Bool("build"), NoProposal: c.IsSet("proposal") && !c.Bool("proposal"),
		Lock: c.String("lock"), Locked: c.Bool("locked"), RequireEngine: c.String("require-engine"), ModelCard: c.Bool("model-card"),
	}
	if err := refuseOperands(c); err != nil {
		return o, err
	}
	if err := checkValues(c); err != nil {
		return o, err
	}
	if c.IsSet("components") {
		for component := range strings.SplitSeq(c.String("components"), ",") {
			o.Components = append(o.Components, strings.TrimSpace(component))
		}
		if err := arch.CheckComponents(o.Components); err != nil {
			return o, cli.Usagef("--components: %w", err)
		}
	}
	var err error
	if o.MaxFileBytes, err = cli.ParseSize(c.String("max-file-bytes")); err != nil {
		return o, cli.Usagef("--max-file-bytes: %w", err)
	} else if o.MaxFileBytes == 0 {
		return o, cli.Usagef("--max-file-bytes must be above 0")
	}
	return o, nil
}

func refuseOperands(c *urfave.Context) error {
	if c.NArg() == 0 {
		return nil
	}
	var commands []string
	for _, command := range c.App.Commands {
		commands = append(commands, command.Name)
	}
	word := c.Args().First()
	return cli.Usagef("%q is not a command%s", word, cmp.Or(suggest.Hint(word, commands), "; a checkpoint goes after --model"))
}

var devicePattern = regexp.MustCompile(`^(cpu|cuda(:\d+)?)$`)

func checkValues(c *urfave.Context) error {
	for _, name := range []string{"threads", "proposal-rows", "rows-per-chunk"} {
		if c.IsSet(name) && c.Int(name) < 1 {
			return cli.Usagef("--%s must be 1 or more", name)
		}
	}
	if c.IsSet("require-engine") {
		if err := compat.CheckEngineID(c.String("require-engine")); err != nil {
			return cli.Usagef("--require-engine: %w", err)
		}
	}
	switch method := recipes.Method(c.String("method")); {
	case c.IsSet("method") && !slices.Contains(recipes.GroupedMethods(), method):
		return cli.Usagef("--method must be grouped_absmax, grouped_search or grouped_gptq, not %q", method)
	case c.Bool("locked") && c.String("lock") == "":
		return cli.Usagef("--locked needs --lock FILE")
	case c.Int("threads") > maxThreads:
		return cli.Usagef("--threads must be at most %d", maxThreads)
	case !devicePattern.MatchString(c.String("device")):
		return cli.Usagef("--device must be cpu or cuda, not %q", c.String("device"))
	case !utf8.ValidString(c.String("name")):
		return cli.Usagef("--name must be UTF-8 text")
	case c.Generic("source").(pairs)[recipes.BaseSource] != "":
		return cli.Usagef("--source cannot be named %s, which is the name of --model", recipes.BaseSource)
	}
	return nil
}

// idleFlags explains each flag that was given and changes nothing.
func idleFlags(c *urfave.Context) (messages []string) {
	if device := c.String("device"); device != "cpu" {
		messages = append(messages, "--device "+device+": the CPU does the work, as it quantizes faster than a disk reads")
	}
	if c.IsSet("rows-per-chunk") {
		messages = append(messages, "--rows-per-chunk has no effect, as chunks are sized to fit the CPU's cache")
	}
	return messages
}
