package docs

import (
	"encoding/json"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ninferkit/tests/internal/program"
)

// command is what `completion json` prints.
type command struct {
	Name     string
	Flags    []struct{ Names []string }
	Commands []command
}

// A vocabulary knows the programs' flags and the Makefile's targets.
type vocabulary struct {
	programs map[string]command
	makefile string
}

func newVocabulary(t *testing.T, bin string) vocabulary {
	v := vocabulary{map[string]command{}, program.Read(t, program.Root(t), "Makefile")}
	for _, name := range []string{"convert", "serve"} {
		var c command
		program.Check(t, json.Unmarshal([]byte(program.Run(t, "", filepath.Join(bin, name), "completion", "json")), &c))
		v.programs[name] = c
	}
	return v
}

var (
	comment      = regexp.MustCompile(`(?m)(^|\s)#.*$`)
	continuation = regexp.MustCompile(`\\\n|\n\s*(--)`) // YAML goes on without a backslash
	separator    = regexp.MustCompile(`[\n|;()]|&&`)
	target       = regexp.MustCompile(`^[a-z][a-z-]*$`)
)

// unknown returns the flags and targets in the text's commands that do not exist.
func (v vocabulary) unknown(text string) []string {
	var faults []string
	for _, line := range separator.Split(continuation.ReplaceAllString(comment.ReplaceAllString(text, ""), " $1"), -1) {
		words := strings.Fields(line)
		for i, word := range words {
			if c, ok := v.programs[path.Base(word)]; ok {
				faults = append(faults, c.unknown(words[i+1:])...)
				break
			}
			if i > 0 && words[0] == "make" && target.MatchString(word) && !strings.Contains(v.makefile, "\n"+word+":") {
				faults = append(faults, "make "+word)
			}
		}
	}
	return faults
}

func (c command) unknown(args []string) []string {
	for _, inner := range c.Commands {
		if len(args) > 0 && inner.Name == args[0] {
			inner.Name = c.Name + " " + inner.Name
			return inner.unknown(args[1:])
		}
	}
	var faults []string
	for _, arg := range args {
		name, isFlag := strings.CutPrefix(arg, "--")
		name, _, _ = strings.Cut(name, "=")
		if isFlag && !slices.ContainsFunc(c.Flags, func(f struct{ Names []string }) bool { return slices.Contains(f.Names, name) }) {
			faults = append(faults, c.Name+" "+arg)
		}
	}
	return faults
}

// testFlags covers the blocks that cannot run, and commands inside YAML.
func testFlags(t *testing.T, bin string) {
	v := newVocabulary(t, bin)
	const faulty = "make tset\nx --rm serve chat F \\\n --port 1 | jq --raw # convert --no\ncmd: |\n  bin/convert --force\n  --frce"
	if got, want := v.unknown(faulty), []string{"make tset", "serve chat --port", "convert --frce"}; !slices.Equal(got, want) {
		t.Fatalf("the check finds %q, want %q", got, want)
	}
	workflow := page{name: "docs/publish-workflow.yml"}
	workflow.blocks = []block{{line: 1, language: "yaml", text: program.Read(t, program.Root(t), workflow.name)}}
	for _, p := range append(readPages(t), workflow) {
		for _, b := range p.blocks {
			if faults := v.unknown(b.text); b.language != "" && len(faults) > 0 {
				t.Errorf("%s:%d: there is no %s", p.name, b.line, strings.Join(faults, ", no "))
			}
		}
	}
}
