package main

import (
	"fmt"
	"io"
	"os"
	"slices"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/atomicfile"
	"ninferkit/internal/cli"
	"ninferkit/internal/pipeline"
)

func fitCommand() *urfave.Command {
	shared := []string{
		"model", "method", "components", "source", "resource", "name", "max-file-bytes",
		"proposal", "proposal-rows", "ranking", "require-engine", "threads",
	}
	return &urfave.Command{
		Name:      "fit",
		Usage:     "write a recipe that makes the most of a size",
		UsageText: "convert fit --model CHECKPOINT --size SIZE --out RECIPE.yaml [flags]",
		Description: "Samples the weights, and chooses among q4, q5, q6 and q8 for each text object so that the\n" +
			"estimated error is least. With --source calibration=STATS the estimate weights each column by\n" +
			"its activity. Give the flags that the conversion will have, as they count towards the size.",
		Flags: append([]urfave.Flag{
			&urfave.StringFlag{Name: "size", Usage: "the most that the artifact's files may take, a `SIZE` such as 15GiB"},
			&urfave.StringFlag{Name: "recipe", DefaultText: "the architecture's usual one", Usage: "the `RECIPE` to extend"},
			&urfave.StringFlag{Name: "out", Usage: "the YAML `FILE` to write"},
			&urfave.BoolFlag{Name: "force", DisableDefaultText: true, Usage: "replace an existing file"},
		}, slices.DeleteFunc(convertFlags(), func(f urfave.Flag) bool { return !slices.Contains(shared, f.Names()[0]) })...),
		Action: fit,
	}
}

func fit(c *urfave.Context) error {
	if err := require(c, "model", "size", "out"); err != nil {
		return err
	}
	size, err := cli.ParseSize(c.String("size"))
	if err != nil {
		return cli.Usagef("--size: %w", err)
	}
	options, err := parseOptions(c)
	if err != nil {
		return err
	}
	if input, ok := atomicfile.Replaces(options.Out, options.Recipe, options.Sources[pipeline.CalibrationSource]); ok {
		return cli.Usagef("--out would replace %s, which is an input", input)
	} else if _, err := os.Lstat(options.Out); err == nil && !options.Force {
		return fmt.Errorf("%s exists; choose another --out, or add --force to replace it", options.Out)
	}
	progress := cli.NewProgress(c.App.ErrWriter)
	options.Progress, options.Note = progress.Update, notes(progress)
	fitted, err := pipeline.Fit(c.Context, options, size)
	progress.Close()
	if err != nil {
		return err
	}
	err = atomicfile.Write(options.Out, func(w io.Writer) error {
		_, err := w.Write(fitted.Recipe)
		return err
	})
	if err == nil {
		_, err = fmt.Fprintf(c.App.Writer, "Wrote %s, which gives an artifact of %s (%d bytes). Convert with --recipe %[1]s\n",
			options.Out, cli.FormatSize(fitted.Bytes), fitted.Bytes)
	}
	return err
}
