package main

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/cli"
	"ninferkit/internal/evaluation"
	"ninferkit/internal/evaluation/measure"
)

func evalCommand() *urfave.Command {
	return &urfave.Command{
		Name:      "eval",
		Usage:     "measure perplexity on a text, and the divergence from a reference artifact",
		UsageText: "serve eval ARTIFACT --text FILE [--against REFERENCE] [flags]",
		Flags: slices.Concat([]urfave.Flag{
			&urfave.StringFlag{Name: "text", Usage: "score the UTF-8 text in `FILE`"},
			&urfave.StringFlag{Name: "against", Usage: "compare with the artifact `REFERENCE`, normally a bf16 conversion", Action: notEmpty("against")},
			&urfave.Float64Flag{Name: "max-kld", DefaultText: "no limit", Usage: "fail if the mean KL divergence is over `X`"},
			unsetIntFlag("", "context", fmt.Sprintf("%d, or the model's limit if lower", measure.DefaultContext), 2, maxCount, "read windows of `N` tokens"),
			unsetIntFlag("", "stride", "half the context", 1, maxCount, "move each window on by `N` tokens"),
			&urfave.StringFlag{Name: "max-spill", Value: fmt.Sprintf("%dGiB", measure.DefaultMaxSpill>>30), Usage: "keep at most `SIZE` of the reference's logits in a temporary file"},
			&urfave.BoolFlag{Name: "save", DisableDefaultText: true, Usage: "add the result to ARTIFACT" + evaluation.Suffix + ", which convert report reads"},
			jsonFlag(),
		}, measuringFlags()),
		Action: runEval,
	}
}

// measuringFlags are the device flags with --a8 off, since auto depends on the hardware.
func measuringFlags() []urfave.Flag {
	flags := deviceFlags()
	for _, flag := range flags {
		if choice, ok := flag.(*urfave.StringFlag); ok && choice.Name == "a8" {
			choice.Value = "off"
		}
	}
	return flags
}

func runEval(c *urfave.Context) error {
	options, err := evalOptions(c)
	if err != nil {
		return err
	}
	progress := cli.NewCounter(c.App.ErrWriter, "tokens")
	options.Progress = func(done, total int64) { progress.Update("scoring", done, total) }
	result, err := measure.Run(c.Context, options)
	progress.Close()
	if err != nil {
		return err
	}
	if err := show(c, result, printEval); err != nil {
		return err
	}
	if c.Bool("save") {
		if err := evaluation.Save(options.Artifact, *result); err != nil {
			return fmt.Errorf("--save: %w", err)
		}
	}
	if limit := c.Float64("max-kld"); c.IsSet("max-kld") && result.MeanKLD > limit {
		return fmt.Errorf("the mean KL divergence of %.6g is over --max-kld %g", result.MeanKLD, limit)
	}
	return nil
}

func evalOptions(c *urfave.Context) (options measure.Options, err error) {
	config, err := hostConfig(c)
	if err != nil {
		return options, err
	}
	options = measure.Options{
		Artifact: config.Artifact, Reference: c.String("against"), Engine: config.Engine,
		TextName: filepath.Base(c.String("text")), Context: c.Int("context"), Stride: c.Int("stride"),
	}
	options.MaxSpill, err = cli.ParseSize(c.String("max-spill"))
	switch validLimit := c.Float64("max-kld") >= 0; {
	case err != nil || options.MaxSpill == 0:
		return options, cli.Usagef("--max-spill must be a size such as 2GiB, not %q", c.String("max-spill"))
	case !validLimit:
		return options, cli.Usagef("--max-kld must be a number of at least 0")
	case c.IsSet("max-kld") && options.Reference == "":
		return options, cli.Usagef("--max-kld needs --against")
	case options.Context > 0 && options.Stride >= options.Context:
		return options, cli.Usagef("--stride must be less than --context")
	}
	options.Text, err = readText(c)
	return options, err
}

func printEval(w io.Writer, r *evaluation.Result) {
	fmt.Fprintf(w, "artifact\t%s\n", r.Artifact.File)
	if r.Comparison != nil {
		fmt.Fprintf(w, "reference\t%s, perplexity %.4f\n", r.Reference.File, r.ReferencePerplexity)
	}
	fmt.Fprintf(w, "text\t%s: %s\n\n", r.Text.File, r.Method())
	for _, figure := range r.Figures() {
		fmt.Fprintf(w, "%s\t%s\n", figure.Name, figure.Value)
	}
}
