// Package cli holds what the two commands share: running an app, exit
// statuses, the version, shell completion, byte sizes, JSON output and progress.
//
// A command's main function is one call to [Main]; its tests call [Run].
// Results go to the app's Writer, and all else to its ErrWriter.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	urfave "github.com/urfave/cli/v2"
)

// The exit statuses of both commands.
const (
	ExitOK      = 0
	ExitFailure = 1
	ExitUsage   = 2
)

// UsageError is a mistake in the command line. It gives exit status 2.
type UsageError struct{ Err error }

func (e *UsageError) Error() string { return e.Err.Error() }
func (e *UsageError) Unwrap() error { return e.Err }

// Usagef returns a [UsageError] with a formatted message.
func Usagef(format string, args ...any) error {
	return &UsageError{fmt.Errorf(format, args...)}
}

// Main runs app with the process's arguments and exits. The first SIGINT or
// SIGTERM cancels the action's context; a second one ends the process at once.
func Main(app *urfave.App) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(Run(ctx, app, os.Args))
}

// Run runs app, prints its error if there is one, and returns the exit status.
// args[0] is the program's name. Flags may come anywhere after it.
//
// An action checks for its mandatory flags itself and returns a [UsageError]:
// urfave's Required would also demand them of every subcommand.
func Run(ctx context.Context, app *urfave.App, args []string) int {
	prepare(app)
	line, err := arrange(app, args[1:])
	if err == nil {
		err = app.RunContext(ctx, append([]string{args[0]}, line.args()...))
	}
	var usage *UsageError
	switch {
	case err == nil:
		return ExitOK
	case errors.As(err, &usage):
		fmt.Fprintf(app.ErrWriter, "%s: %v\nRun '%s --help' for usage.\n", app.Name, err, line.commandName(app))
		return ExitUsage
	case ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))):
		fmt.Fprintf(app.ErrWriter, "%s: interrupted\n", app.Name)
	default:
		fmt.Fprintf(app.ErrWriter, "%s: %v\n", app.Name, err)
	}
	return ExitFailure
}

// prepare stops urfave from printing errors and exiting by itself.
func prepare(app *urfave.App) {
	app.Version = longVersion()
	app.DisableSliceFlagSeparator = true // paths may hold commas
	app.ExitErrHandler = func(*urfave.Context, error) {}
	app.OnUsageError = asUsageError
	prepareCommands(app.Commands)
	app.Setup()
}

func prepareCommands(commands []*urfave.Command) {
	for _, command := range commands {
		if command.Name == "help" {
			continue // urfave's own, shared by all apps
		}
		command.OnUsageError = asUsageError
		command.HideHelpCommand = true
		prepareCommands(command.Subcommands)
	}
}

func asUsageError(_ *urfave.Context, err error, _ bool) error { return &UsageError{err} }
