package main

import (
	"cmp"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/artifact/compat"
	"ninferkit/internal/artifact/inspect"
	"ninferkit/internal/cli"
	"ninferkit/internal/pipeline"
)

// Bounds on the estimate's flags; the server has the same.
const (
	maxTokens      = 1 << 26
	maxConcurrency = 64
)

func describeFlags() []urfave.Flag {
	const memory = "GPU memory, as for serve:"
	return []urfave.Flag{
		&urfave.IntFlag{Category: memory, Name: "max-context", DefaultText: "8192", Usage: "estimate for requests of `N` tokens"},
		&urfave.IntFlag{Category: memory, Name: "kv-capacity", DefaultText: "--max-context", Usage: "`N` tokens in the cache that requests share"},
		&urfave.StringFlag{Category: memory, Name: "kv-dtype", Value: "bf16", Usage: "the cache's `TYPE`, such as int8 or rk4v4"},
		&urfave.IntFlag{Category: memory, Name: "max-concurrency", Value: 1, Usage: "`N` requests at once"},
		&urfave.BoolFlag{Category: "Output:", Name: "parameters", DisableDefaultText: true, Usage: "also list every parameter"},
	}
}

func describeOptions(c *urfave.Context) (inspect.Options, error) {
	s := inspect.Serving{
		MaxContext: c.Int("max-context"), KVCapacity: c.Int("kv-capacity"), KVType: c.String("kv-dtype"), MaxConcurrency: c.Int("max-concurrency"),
	}
	options := inspect.Options{Serving: s, Parameters: c.Bool("parameters")}
	if err := inspect.CheckKVType(s.KVType); err != nil {
		return options, cli.Usagef("--kv-dtype: %w", err)
	}
	if id := c.String("require-engine"); id != "" && compat.CheckEngineID(id) != nil {
		return options, cli.Usagef("--require-engine: %w", compat.CheckEngineID(id))
	}
	if s.KVCapacity > 0 && s.KVCapacity < s.MaxContext {
		return options, cli.Usagef("--kv-capacity must be at least --max-context")
	}
	return options, cmp.Or(checkRange(c, "max-context", maxTokens), checkRange(c, "kv-capacity", maxTokens), checkRange(c, "max-concurrency", maxConcurrency))
}

// showDescription prints all of it, even if the required engine then fails the command.
func showDescription(c *urfave.Context, d *inspect.Description) error {
	if err := show(c, d, d.Write); err != nil || c.String("require-engine") == "" {
		return err
	}
	return d.Require(c.String("require-engine"))
}

func planCommand() *urfave.Command {
	return &urfave.Command{
		Name:      "plan",
		Usage:     "show what a conversion would write, and which engines would run it",
		UsageText: "convert plan --model CHECKPOINT --recipe RECIPE [flags]",
		Description: "Takes the flags of a conversion and finds the same faults, from text files and tensor\n" +
			"headers alone. It downloads no weights and writes nothing.",
		Flags:  append(convertFlags(), describeFlags()...),
		Action: plan,
	}
}

func plan(c *urfave.Context) error {
	describing, describeErr := describeOptions(c)
	options, err := readOptions(c)
	if err := cmp.Or(err, describeErr); err != nil {
		return err
	}
	options.RequireEngine = "" // it is applied once the plan has been shown
	progress := cli.NewProgress(c.App.ErrWriter)
	options.Progress, options.Note = progress.Update, notes(progress)
	preview, err := pipeline.Plan(c.Context, options)
	progress.Close()
	if err != nil {
		return err
	}
	return showDescription(c, inspect.Describe(cmp.Or(options.Out, "model.ninfer"), preview.Layout, preview.Verdict, describing))
}

func inspectCommand() *urfave.Command {
	return &urfave.Command{
		Name:        "inspect",
		Usage:       "show what an artifact holds, and which engines will run it",
		UsageText:   "convert inspect FILE [flags]",
		Description: "FILE is a path, or ORG/NAME/FILE[@REVISION] on the Hub, of which no weights are downloaded.",
		Flags: append(describeFlags(), jsonFlag("the description", "Output:"),
			&urfave.StringFlag{Category: "Output:", Name: "require-engine", Usage: "fail unless `ENGINE`, such as ninfer, is known to run every component"}),
		Action: inspectFile,
	}
}

func inspectFile(c *urfave.Context) error {
	options, err := describeOptions(c)
	if err := cmp.Or(operands(c, "FILE"), err); err != nil {
		return err
	}
	file, err := openArtifact(c, c.Args().First(), notes(cli.NewProgress(c.App.ErrWriter)))
	if err != nil {
		return err
	}
	defer file.Close()
	d, err := inspect.DescribeFile(c.Context, file, options)
	if err != nil {
		return err
	}
	return showDescription(c, d)
}
