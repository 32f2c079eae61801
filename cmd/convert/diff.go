package main

import (
	"cmp"
	"fmt"
	"io"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/artifact"
	"ninferkit/internal/artifact/diff"
	"ninferkit/internal/cli"
)

// listedDifferences of each kind fill about a screen.
const listedDifferences = 20

func diffCommand() *urfave.Command {
	return &urfave.Command{
		Name:      "diff",
		Usage:     "show which parameters of two artifacts differ, and by how much",
		UsageText: "convert diff A B [flags]",
		Description: "Compares decoded values, formats, configs, resources and activation policies, however the\n" +
			"files are packed or split. Exits with 1 if they differ.",
		Flags: []urfave.Flag{
			&urfave.BoolFlag{Name: "all", DisableDefaultText: true, Usage: fmt.Sprintf("list every difference, not %d of each kind", listedDifferences)},
			threadsFlag(),
			jsonFlag("all differences", ""),
		},
		Action: diffFiles,
	}
}

func diffFiles(c *urfave.Context) error {
	if err := cmp.Or(operands(c, "A", "B"), checkRange(c, "threads", maxThreads)); err != nil {
		return err
	}
	var files [2]*artifact.File
	for i := range files {
		file, err := artifact.Open(c.Args().Get(i))
		if err != nil {
			return err
		}
		defer file.Close()
		files[i] = file
	}
	progress := cli.NewProgress(c.App.ErrWriter)
	result, err := diff.Compare(c.Context, files[0], files[1], diff.Options{
		Threads: c.Int("threads"), Progress: func(done, total int64) { progress.Update("comparing", done, total) },
	})
	progress.Close()
	if err != nil {
		return err
	}
	limit := listedDifferences
	if c.Bool("all") {
		limit = 0
	}
	if err := show(c, result, func(w io.Writer) error { return result.Write(w, limit) }); err != nil || result.Equal {
		return err
	}
	return fmt.Errorf("%s and %s differ", result.A, result.B)
}
