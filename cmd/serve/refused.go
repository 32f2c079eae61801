package main

import (
	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/cli"
)

// refusedFlags are those of NInfer's server that this one cannot honour. They are
// known by name, so that a command line copied from there gets a reason and not a
// guess at a typing error.
func refusedFlags() []urfave.Flag {
	return []urfave.Flag{
		&urfave.BoolFlag{Name: "auto-save-evicted", Hidden: true, Action: refuseDiskCache[bool]("auto-save-evicted")},
		&urfave.StringFlag{Name: "slot-save-path", Hidden: true, Action: refuseDiskCache[string]("slot-save-path")},
	}
}

func refuseDiskCache[T any](name string) func(*urfave.Context, T) error {
	return func(*urfave.Context, T) error {
		return cli.Usagef("--%s is not supported: this server keeps its prompt cache in memory only; leave the flag out", name)
	}
}
