package compat

import (
	"regexp"
	"strings"
	"testing"

	"ninferkit/tests/internal/program"
)

// command is what `completion json` prints.
type command struct {
	Name  string
	Flags []struct {
		Names, Environment, Values []string
		Kind, Default              string
	}
	Commands []command
}

func (c command) facts(prefix string) []string {
	path := prefix + c.Name
	facts := []string{path}
	for _, flag := range c.Flags {
		first := path + " --" + flag.Names[0]
		if flag.Default == "" {
			facts = append(facts, first+" "+flag.Kind)
		} else {
			facts = append(facts, first+" "+flag.Kind+" = "+flag.Default)
		}
		for label, words := range map[string][]string{" is also ": flag.Names[1:], " reads ": flag.Environment, " takes ": flag.Values} {
			for _, word := range words {
				facts = append(facts, first+label+word)
			}
		}
	}
	for _, inner := range c.Commands {
		facts = append(facts, inner.facts(path+" ")...)
	}
	return facts
}

func testFlags(t *testing.T, u user) {
	facts := variables(t)
	for _, name := range []string{"convert", "serve"} {
		facts = append(facts, decode[command](t, u.run(name+" completion json")).facts("")...)
	}
	holdTo(t, "flags.txt", facts)
}

// variables finds the names of environment variables in the programs' own source.
func variables(t *testing.T) []string {
	const files = `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`
	name := regexp.MustCompile(`"((?:HF|HUGGING_?FACE|NINFER|XDG)_[A-Z_]+)"`)
	var facts []string
	for file := range strings.Lines(program.Run(t, program.Root(t), "go", "list", "-deps", "-f", files, "./cmd/...")) {
		for _, match := range name.FindAllStringSubmatch(program.Read(t, strings.TrimSpace(file)), -1) {
			facts = append(facts, "environment "+match[1])
		}
	}
	return facts
}
