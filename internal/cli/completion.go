package cli

import (
	"embed"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"

	urfave "github.com/urfave/cli/v2"
)

// The scripts hold every word that they offer and never start the program: the
// convert on the PATH may be ImageMagick's, which writes to its last argument.
//
//go:embed completion/*.tmpl
var scripts embed.FS

const shells = "bash, zsh, fish or powershell"

// plainName matches the program names that are safe in every script without quotes.
var plainName = regexp.MustCompile(`^\w[\w.-]*$`)

// CompletionCommand returns the command that prints a shell's completion script.
// values gives the words to offer after a flag, by its name; other flags get file names.
func CompletionCommand(values map[string][]string) *urfave.Command {
	return &urfave.Command{
		Name:        "completion",
		Usage:       "print the completion script for " + shells,
		ArgsUsage:   "bash|zsh|fish|powershell|json",
		Description: "json prints the commands and flags themselves, for other tools.",
		Action: func(c *urfave.Context) error {
			if c.NArg() != 1 {
				return Usagef("name one shell: %s", shells)
			}
			program := describe(c.App, values)
			if c.Args().First() == "json" {
				return WriteJSON(c.App.Writer, program)
			}
			// A copy may have been renamed, to keep it apart from ImageMagick's convert.
			if name := strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe"); plainName.MatchString(name) {
				program.Name = name
			}
			return writeScript(c.App.Writer, c.Args().First(), program)
		},
	}
}

// script is what a template gets.
type script struct {
	commandInfo
	Function string
	Scopes   []commandInfo // the program's own flags under an empty name, then each command's
}

func writeScript(w io.Writer, shell string, program commandInfo) error {
	templates := template.Must(template.New("").Funcs(template.FuncMap{
		"join":            strings.Join,
		"quoteSh":         quoter("'", `'\''`),
		"quoteFish":       quoter("'", `\'`, `\`, `\\`),
		"quotePowerShell": quoter("'", "''"),
	}).ParseFS(scripts, "completion/*.tmpl"))
	chosen := templates.Lookup(shell + ".tmpl")
	if chosen == nil {
		return Usagef("there is no script for %q; name %s", shell, shells)
	}
	return chosen.Execute(w, script{
		commandInfo: program,
		Function:    "_ninferkit_" + strings.NewReplacer("-", "_", ".", "_").Replace(program.Name),
		Scopes:      append([]commandInfo{{Flags: program.Flags}}, program.Commands...),
	})
}

// quoter returns a function that puts text in single quotes, with these escapes.
func quoter(escapes ...string) func(string) string {
	replacer := strings.NewReplacer(escapes...)
	return func(text string) string { return "'" + replacer.Replace(text) + "'" }
}
