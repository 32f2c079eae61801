package main

import (
	"io"
	"text/tabwriter"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/cli"
)

// show writes a report as JSON if that was asked for, and otherwise as columns for people.
func show[R any](c *urfave.Context, report R, text func(io.Writer, R)) error {
	if c.Bool("json") {
		return cli.WriteJSON(c.App.Writer, report)
	}
	table := tabwriter.NewWriter(c.App.Writer, 0, 0, 2, ' ', 0)
	text(table, report)
	return table.Flush()
}
