package main

import (
	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/cli"
)

// unsupported lists the flags of NInfer's server that this one cannot honour.
// They are known by name, so that a command line copied from there gets a
// reason and not a guess at a typing error.
var unsupported = []struct {
	reason           string
	toggles, options []string // without and with a value
}{
	{"this server keeps its prompt cache in memory only", []string{"auto-save-evicted"}, []string{"slot-save-path"}},
}

func refusedFlags() []urfave.Flag {
	var flags []urfave.Flag
	for _, group := range unsupported {
		for _, name := range group.toggles {
			flags = append(flags, &urfave.BoolFlag{Name: name, Hidden: true, Action: refuse[bool](name, group.reason)})
		}
		for _, name := range group.options {
			flags = append(flags, &urfave.StringFlag{Name: name, Hidden: true, Action: refuse[string](name, group.reason)})
		}
	}
	return flags
}

func refuse[T any](name, reason string) func(*urfave.Context, T) error {
	return func(*urfave.Context, T) error {
		return cli.Usagef("--%s is not supported: %s; leave the flag out", name, reason)
	}
}
