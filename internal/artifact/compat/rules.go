package compat

import (
	_ "embed"
	"fmt"
	"sync"

	"github.com/goccy/go-yaml"

	"ninferkit/format"
	"ninferkit/format/quant"
)

//go:embed rules.yaml
var rulesText []byte

// rules returns the parsed rules.yaml. Its keys are the fields below, in snake case.
var rules = sync.OnceValue(func() *ruleBook {
	book := new(ruleBook)
	if err := yaml.UnmarshalWithOptions(rulesText, book, yaml.Strict()); err != nil {
		panic(fmt.Sprintf("the embedded rules.yaml: %v", err)) // every test of the package would fail
	}
	return book
})

type ruleBook struct {
	Engines    []engine
	Formats    map[quant.Format]string
	Features   []feature
	Geometries []geometry
	Sections   []section
}

// short returns the name that rules and messages give a format.
func (b *ruleBook) short(f quant.Format) string {
	if name, ok := b.Formats[f]; ok {
		return name
	}
	return string(f)
}

type engine struct {
	ID, Title           string
	Formats, Unverified []string // any other format is refused
}

// A feature of one engine is used by any weight in one of Formats that has the Policy, if one is given.
type feature struct {
	Engine, Name string
	Formats      []string
	Policy       format.Policy
	Optional     bool
}

type geometry struct {
	Name   string
	Config yaml.MapSlice
}

// A section applies to some engines, and if it names geometries, to those only.
type section struct {
	Engines, Geometries []string
	Checks              []string // keys of checks
	Rules               []rule
}

// A rule is about the config of the components In, or about the parameters
// under the prefixes In, where "*" stands for a number.
type rule struct {
	In []string

	Equal  yaml.MapSlice
	AtMost yaml.MapSlice `yaml:"at_most"`

	OneFormat [][]string `yaml:"one_format"` // each list has one format throughout a layer
	Each      []string   // each is an operand by itself
	Fused     [][]string // each list is one operand, and one kernel takes them all

	Runs, Unverified []string // forms; any other is refused
	Also             struct {
		Engine, Feature string
		Runs            []string
	}
}

// Beside exact forms, a rule may list these.
const (
	anyForm       = "any"
	oneObjectForm = "one"
)
