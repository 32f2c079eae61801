package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/artifact/upgrade"
	"ninferkit/internal/cli"
)

func upgradeCommand() *urfave.Command {
	return &urfave.Command{
		Name:        "upgrade",
		Usage:       "bring an artifact of container version 1 or 2 to version 3",
		UsageText:   "convert upgrade OLD --out NEW [flags]",
		Description: "Copies the weights unchanged, and adds the configs, bindings and uses that old files lack.",
		Flags: []urfave.Flag{
			&urfave.StringFlag{Name: "out", Usage: "the `FILE` to write"},
			&urfave.BoolFlag{Name: "keep-template", DisableDefaultText: true, Usage: "keep the file's chat template instead of the built-in one"},
			&urfave.StringFlag{Name: "max-file-bytes", Value: "32GB", Usage: "split into files of at most this `SIZE`"},
			&urfave.BoolFlag{Name: "force", DisableDefaultText: true, Usage: "replace an existing artifact"},
			jsonFlag("the result", ""),
		},
		Action: upgradeFile,
	}
}

func upgradeFile(c *urfave.Context) error {
	if err := cmp.Or(operands(c, "OLD"), require(c, "out")); err != nil {
		return err
	}
	limit, err := cli.ParseSize(c.String("max-file-bytes"))
	if err != nil || limit == 0 {
		return cli.Usagef("--max-file-bytes must be a size above 0, such as 15GiB")
	}
	progress := cli.NewProgress(c.App.ErrWriter)
	options := upgrade.Options{KeepTemplate: c.Bool("keep-template"), Progress: progress.Update}
	options.MaxFileBytes, options.Overwrite = limit, c.Bool("force")
	result, err := upgrade.Run(c.Context, c.Args().First(), c.String("out"), options)
	progress.Close()
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w; choose another --out, or add --force to replace it", err)
	} else if err != nil {
		return err
	}
	return show(c, result, func(w io.Writer) error {
		fmt.Fprintf(w, "Upgraded %s (%s) from version %d: %d objects, %d bindings, %d uses\n",
			result.From.ModelID, result.From.WeightsID, result.From.Version, result.Objects, result.Bindings, result.Uses)
		if result.Template != "" {
			fmt.Fprintf(w, "The chat template is now the built-in %s\n", result.Template)
		}
		for _, file := range result.Files {
			fmt.Fprintf(w, "Wrote %s (%s), SHA-256 %s\n", file.Path, cli.FormatSize(file.Bytes), file.SHA256)
		}
		fmt.Fprintln(w)
		return result.Write(w)
	})
}
