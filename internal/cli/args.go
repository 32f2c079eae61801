package cli

import (
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"
)

// commandLine is a command line sorted into its three parts. urfave stops
// reading flags at the first operand, so it is given them in this order.
type commandLine struct {
	commands, flags, operands []string
}

func (l commandLine) args() []string {
	if len(l.operands) == 0 {
		return slices.Concat(l.commands, l.flags)
	}
	return slices.Concat(l.commands, l.flags, []string{"--"}, l.operands)
}

func (l commandLine) commandName(app *urfave.App) string {
	return strings.Join(append([]string{app.Name}, l.commands...), " ")
}

// arrange sorts args. Every flag goes to the innermost command, so that one
// written before a subcommand is honoured or refused, and never dropped.
func arrange(app *urfave.App, args []string) (commandLine, error) {
	var line commandLine
	flags, commands := app.Flags, app.Commands
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if arg == "--" {
			line.operands = append(line.operands, args[i+1:]...)
			break
		}
		if len(arg) < 2 || arg[0] != '-' {
			at := slices.IndexFunc(commands, func(c *urfave.Command) bool { return c.HasName(arg) })
			if at < 0 || len(line.operands) > 0 {
				line.operands = append(line.operands, arg)
				continue
			}
			line.commands = append(line.commands, arg)
			flags, commands = commands[at].Flags, commands[at].Subcommands
			continue
		}
		name, _, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if name == "help" || name == "h" {
			return commandLine{commands: line.commands, flags: []string{"--help"}}, nil
		}
		flag := findFlag(flags, name)
		if flag == nil {
			return line, unknownFlag(flags, name)
		}
		line.flags = append(line.flags, arg)
		if takesValue(flag) && !hasValue {
			if i++; i == len(args) {
				return line, Usagef("--%s needs a value", name)
			}
			line.flags = append(line.flags, args[i])
		}
	}
	return line, nil
}

func findFlag(flags []urfave.Flag, name string) urfave.Flag {
	for _, flag := range flags {
		if slices.Contains(flag.Names(), name) {
			return flag
		}
	}
	return nil
}

func takesValue(flag urfave.Flag) bool {
	documented, ok := flag.(urfave.DocGenerationFlag)
	return ok && documented.TakesValue()
}

func unknownFlag(flags []urfave.Flag, name string) error {
	if nearest := urfave.SuggestFlag(flags, name, true); nearest != "" {
		return Usagef("unknown flag --%s; the nearest is %s", name, nearest)
	}
	return Usagef("unknown flag --%s", name)
}
