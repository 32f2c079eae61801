package main

import (
	"fmt"
	"time"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/checkpoint/synth"
	"ninferkit/internal/cli"
)

func synthCommand() *urfave.Command {
	return &urfave.Command{
		Name:      "synth",
		Usage:     "write a random checkpoint of any geometry, for benchmarks",
		UsageText: "convert synth --config FILE --out FOLDER [--seed N]",
		Description: "Writes BF16 shards, a tokenizer of full size and all other files of a checkpoint.\n" +
			"'convert --model synth:FILE' converts that of seed 0 without storing it.",
		Flags: []urfave.Flag{
			&urfave.StringFlag{Name: "config", Usage: "the model's config.json `FILE`"},
			&urfave.StringFlag{Name: "out", Usage: "a new or empty `FOLDER`"},
			&urfave.Uint64Flag{Name: "seed", Usage: "the same `N` gives the same weights"},
			jsonFlag("the result", ""),
		},
		Action: writeSynthetic,
	}
}

func writeSynthetic(c *urfave.Context) error {
	if c.NArg() > 0 {
		return cli.Usagef("unexpected %q; the config goes after --config", c.Args().First())
	}
	if err := require(c, "config", "out"); err != nil {
		return err
	}
	started, out := time.Now(), c.String("out")
	checkpoint, err := synth.Open(c.String("config"), c.Uint64("seed"))
	if err != nil {
		return err
	}
	progress := cli.NewProgress(c.App.ErrWriter)
	err = checkpoint.Write(c.Context, out, func(done, total int64) { progress.Update("writing", done, total) })
	progress.Close()
	if err != nil {
		return err
	}
	seconds := time.Since(started).Seconds()
	if c.Bool("json") {
		return cli.WriteJSON(c.App.Writer, map[string]any{"output": out, "bytes": checkpoint.Size(), "seconds": seconds})
	}
	_, err = fmt.Fprintf(c.App.Writer, "Wrote %s (%s) in %.1f s\n", out, cli.FormatSize(checkpoint.Size()), seconds)
	return err
}
