package main

import (
	"io"
	"os"
	"path"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/artifact"
	"ninferkit/internal/cli"
	"ninferkit/internal/pipeline/locate"
)

// operands returns a usage error unless there is one operand for each name.
func operands(c *urfave.Context, names ...string) error {
	if c.NArg() != len(names) {
		return cli.Usagef("%s takes %s, and was given %d operands", c.Command.Name, strings.Join(names, " and "), c.NArg())
	}
	return nil
}

// openArtifact opens a path, or ORG/NAME/FILE[@REVISION] on the Hub without downloading it.
func openArtifact(c *urfave.Context, location string, note func(string)) (*artifact.File, error) {
	if _, err := os.Stat(location); err == nil {
		return artifact.Open(location)
	}
	found, entry, err := (&locate.Finder{Note: note}).Open(c.Context, location)
	if err != nil {
		return nil, err
	}
	return artifact.New(location, entry, func(part string) (artifact.Blob, error) {
		return found.Open(c.Context, path.Join(path.Dir(found.Name), part))
	})
}

// notes returns a function that prints a note without tearing the progress bar.
func notes(progress *cli.Progress) func(string) {
	return func(message string) { progress.Note("note: " + message) }
}

// show prints a result as JSON or, through write, for people.
func show(c *urfave.Context, result any, write func(io.Writer) error) error {
	if c.Bool("json") {
		return cli.WriteJSON(c.App.Writer, result)
	}
	return write(artifact.Printable(c.App.Writer))
}

func threadsFlag() urfave.Flag {
	return &urfave.IntFlag{Name: "threads", DefaultText: "one for each core", Usage: "read with `N` threads"}
}

// checkRange returns a usage error for a flag that is given and lies outside 1 to most.
func checkRange(c *urfave.Context, name string, most int) error {
	if n := c.Int(name); c.IsSet(name) && (n < 1 || n > most) {
		return cli.Usagef("--%s must be from 1 to %d", name, most)
	}
	return nil
}
