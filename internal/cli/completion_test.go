package cli

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	urfave "github.com/urfave/cli/v2"
)

func completedApp() commandInfo {
	app := &urfave.App{
		Name: "my-app",
		Flags: []urfave.Flag{
			&urfave.StringFlag{Name: "kind", Aliases: []string{"sort"}, Value: "dense", EnvVars: []string{"KIND"}, Usage: "the model's `KIND`: $(exit) \\ [a]"},
			&urfave.IntFlag{Name: "keep"},
			&urfave.BoolFlag{Name: "kaput", Hidden: true},
		},
		Commands: []*urfave.Command{
			{Name: "smoke", Usage: "it's: short", Flags: []urfave.Flag{&urfave.BoolFlag{Name: "json"}, &urfave.StringFlag{Name: "kernel"}}},
			{Name: "show"},
		},
	}
	prepare(app)
	return describe(app, map[string][]string{"kind": {"dense", "mixed", "moe"}})
}

func TestDescribe(t *testing.T) {
	want := []flagInfo{
		{Names: []string{"kind", "sort"}, Usage: "the model's KIND: $(exit) \\ [a]", Kind: "string", Default: "dense", Environment: []string{"KIND"}, Values: []string{"dense", "mixed", "moe"}},
		{Names: []string{"keep"}, Kind: "int"},
		{Names: []string{"kaput"}, Kind: "bool", Hidden: true},
		{Names: []string{"help", "h"}, Usage: "show help", Kind: "bool"},
		{Names: []string{"version", "v"}, Usage: "print the version", Kind: "bool"},
	}
	if diff := cmp.Diff(want, completedApp().Flags); diff != "" {
		t.Error(diff)
	}
}

// A driver loads the file .script in its shell, and prints one line of offers for each line of the file .lines.
var drivers = []struct {
	shell   string
	command []string
}{
	{"bash", []string{"bash", "--norc", "-c", `source .script
		while IFS= read -r line; do
			read -ra COMP_WORDS <<<"$line"
			[[ $line == *' ' ]] && COMP_WORDS+=('')
			COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
			spec=($(complete -p my-app)); "${spec[${#spec[@]}-2]}"
			((${#COMPREPLY[@]})) || COMPREPLY=($(compgen -f -- "${COMP_WORDS[COMP_CWORD]}")) # what -o default does
			echo "${COMPREPLY[*]}"
		done <.lines`}},
	// zsh completes only in its line editor, so a second one runs on a terminal and records what is added.
	{"zsh", []string{"zsh", "-f", "-c", `zmodload zsh/zpty
		cat >.setup <<'END'
		autoload -U compinit; compinit -u -D; source .script
		compadd() {
			if [[ ${@[1,(i)(-|--)]} != *-[OAD]\ * ]]; then local -a found; builtin compadd -O found "$@"; offers+=($found); fi
			builtin compadd "$@"
		}
		record() { offers=(); zle complete-word; echo $offers >>.offers; BUFFER=; }
		zle -N record; bindkey '^I' record; unsetopt autolist automenu
END
		zpty inner zsh -f -i
		zpty -w inner 'source .setup; echo rea""dy'
		zpty -r inner seen '*ready*'
		while IFS= read -r line; do zpty -wn inner "$line"$'\t'; done <.lines
		zpty -w inner 'echo do""ne'
		zpty -r inner seen '*done*'
		cat .offers`}},
	{"fish", []string{"fish", "--no-config", "-c", `function my-app; end; source .script
		while read -l line; echo (complete -C "$line" | string replace -r '\t.*' ''); end <.lines`}},
	{"powershell", []string{"pwsh", "-NoProfile", "-Command", `Get-Content .script | Out-String | Invoke-Expression
		Get-Content .lines | ForEach-Object { (TabExpansion2 $_ $_.Length).CompletionMatches.ListItemText -join ' ' }`}},
}

func TestCompletionInRealShells(t *testing.T) {
	tests := []struct{ line, want string }{
		{"my-app s", "show smoke"},
		{"my-app --k", "--keep --kind"},
		{"my-app --kind m", "mixed moe"},
		{"my-app --kind f", "file.ninfer"},
		{"my-app f", "file.ninfer"},
		{"my-app file.ninfer --ke", "--keep"},
		{"my-app smoke --ke", "--kernel"},
		{"my-app smoke file.ninfer --js", "--json"},
		{"my-app smoke --json ", "file.ninfer"},
		{"my-app smoke --kernel ", "file.ninfer"},
	}
	for _, driver := range drivers {
		t.Run(driver.shell, func(t *testing.T) {
			if _, err := exec.LookPath(driver.command[0]); err != nil {
				t.Skip(err)
			}
			var script, lines bytes.Buffer
			if err := writeScript(&script, driver.shell, completedApp()); err != nil {
				t.Fatal(err)
			}
			for _, tt := range tests {
				lines.WriteString(tt.line + "\n")
			}
			dir := t.TempDir()
			for name, content := range map[string][]byte{".script": script.Bytes(), ".lines": lines.Bytes(), "file.ninfer": nil} {
				if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
					t.Fatal(err)
				}
			}
			shell := exec.CommandContext(t.Context(), driver.command[0], driver.command[1:]...)
			shell.Dir, shell.Stderr = dir, t.Output()
			shell.Env = append(os.Environ(), "HOME="+t.TempDir(), "POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off")
			output, err := shell.Output()
			answers := slices.Collect(strings.Lines(string(output)))
			if err != nil || len(answers) != len(tests) {
				t.Fatalf("%v, with the output %q", err, output)
			}
			for i, tt := range tests {
				offers := slices.DeleteFunc(strings.Fields(answers[i]), func(offer string) bool { return offer[0] == '.' })
				slices.Sort(offers)
				if got := strings.Join(slices.Compact(offers), " "); got != tt.want {
					t.Errorf("%q offers %q, want %q", tt.line, got, tt.want)
				}
			}
		})
	}
}
