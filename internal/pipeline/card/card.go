// Package card writes the two files that go beside an artifact on the Hub: its
// README and SHA256SUMS. Neither holds a local path or a time.
package card

import (
	"bytes"
	_ "embed"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/goccy/go-yaml"

	"ninferkit/internal/artifact/compat"
	"ninferkit/internal/cli"
	"ninferkit/internal/evaluation"
	"ninferkit/internal/pipeline/lock"
)

// The names of the two files.
const (
	ReadmeName = "README.md"
	SumsName   = "SHA256SUMS"
)

// A Card is all that the README says.
type Card struct {
	Title      string
	Components []string
	Files      []lock.Output
	Verdict    compat.Verdict
	Sources    []Source // the base model first
	Repairs    []string
	Recipes    []Recipe   // the recipe, then any override
	Rebuild    [][]string // a command's words, line by line
	Serve      [][]string

	ArtifactID  string
	Evaluations []evaluation.Result
}

// A Source is a folder or a repository that something was taken from.
type Source struct {
	Name     string   // the repository, or the last element of a path
	Commit   string   // "" unless it is on the Hub
	Supplies []string // such as "model" or "resource tokenizer.json"
	Licence  Licence
	Notices  []Notice
}

// A Licence is what the front matter of a source's README declares.
type Licence struct {
	ID   string `yaml:"license,omitempty"`
	Name string `yaml:"license_name,omitempty"`
	Link string `yaml:"license_link,omitempty"`
}

// A Notice is the text of a file such as LICENSE or NOTICE.
type Notice struct{ Name, Text string }

// A Recipe has YAML unless it is built in.
type Recipe struct{ Name, Description, YAML string }

//go:embed README.md.tmpl
var readmeText string

var readme = template.Must(template.New(ReadmeName).Funcs(template.FuncMap{
	"size": cli.FormatSize, "join": strings.Join, "fenced": fenced, "command": command,
}).Parse(readmeText))

// WriteReadme writes the model card.
func (c *Card) WriteReadme(w io.Writer) error {
	metadata, err := c.metadata()
	if err != nil {
		return err
	}
	var verdict bytes.Buffer
	if err := c.Verdict.Write(&verdict); err != nil {
		return err
	}
	return readme.Execute(w, struct {
		*Card
		Metadata, Engines string
	}{c, string(metadata), verdict.String()})
}

// metadata returns the front matter by which the Hub files a quantized model under its base.
func (c *Card) metadata() ([]byte, error) {
	base := c.Sources[0]
	m := struct {
		Licence  `yaml:",inline"`
		Base     string   `yaml:"base_model,omitempty"`
		Relation string   `yaml:"base_model_relation,omitempty"`
		Task     string   `yaml:"pipeline_tag"`
		Tags     []string `yaml:"tags"`
	}{Licence: base.Licence, Task: "text-generation", Tags: []string{"ninfer"}}
	if base.Commit != "" {
		m.Base, m.Relation = base.Name, "quantized"
	}
	if slices.Contains(c.Components, "vision") {
		m.Task = "image-text-to-text"
	}
	return yaml.Marshal(m)
}

// WriteSums writes the files' hashes as sha256sum does.
func (c *Card) WriteSums(w io.Writer) error {
	for _, file := range c.Files {
		if _, err := fmt.Fprintf(w, "%s  %s\n", file.SHA256, file.Name); err != nil {
			return err
		}
	}
	return nil
}

// fenced returns a code block that nothing in text can close.
func fenced(language, text string) string {
	fence := "```"
	for strings.Contains(text, fence) {
		fence += fence
	}
	return fence + language + "\n" + strings.Trim(strings.ReplaceAll(text, "\r\n", "\n"), "\n") + "\n" + fence
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// command spells words for a POSIX shell.
func command(lines [][]string) string {
	var spelled []string
	for _, words := range lines {
		words = slices.Clone(words)
		for i, word := range words {
			if !plainWord.MatchString(word) {
				words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
			}
		}
		spelled = append(spelled, strings.Join(words, " "))
	}
	return fenced("sh", strings.Join(spelled, " \\\n  "))
}
