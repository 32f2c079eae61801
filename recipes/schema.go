package recipes

import (
	"cmp"
	_ "embed" // for the schema
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v5"
)

//go:embed recipe.schema.json
var schemaText string

// Schema returns the JSON Schema that every recipe is checked against.
func Schema() []byte { return []byte(schemaText) }

var compiledSchema = sync.OnceValue(func() *jsonschema.Schema {
	// The address only names the schema; without one the working directory would be needed.
	return jsonschema.MustCompileString("embedded:///recipe.schema.json", schemaText)
})

// A subschema is what messages need from the part of the schema that failed.
type subschema struct {
	Title        string
	ErrorMessage string
	Enum         []string
	Required     []string
	Properties   map[string]json.RawMessage
	AnyOf        []subschema
}

// validate records each breach of the schema and marks the nodes that hold one.
func validate(root *node, faults *faults) {
	var breach *jsonschema.ValidationError
	if !errors.As(compiledSchema().Validate(root.plain()), &breach) {
		return
	}
	// The validator's order is random, and a position keeps only its first fault.
	breaches := leaves(breach)
	slices.SortStableFunc(breaches, func(a, b *jsonschema.ValidationError) int {
		return strings.Compare(a.KeywordLocation, b.KeywordLocation)
	})
	for _, b := range breaches {
		n, key := locate(root, b.InstanceLocation)
		if !faults.full() {
			explain(b, n, key, faults)
		}
	}
}

func leaves(e *jsonschema.ValidationError) []*jsonschema.ValidationError {
	if len(e.Causes) == 0 || path.Base(e.KeywordLocation) == "anyOf" {
		return []*jsonschema.ValidationError{e}
	}
	var all []*jsonschema.ValidationError
	for _, cause := range e.Causes {
		all = append(all, leaves(cause)...)
	}
	return all
}

// locate follows a JSON pointer, marking the nodes on the way as faulty. It also
// returns the last key passed.
func locate(root *node, pointer string) (n *node, key string) {
	n, key = root, "the recipe"
	for _, step := range strings.Split(pointer, "/")[1:] {
		if i, err := strconv.Atoi(step); err == nil && n.items() != nil {
			n, key = n.items()[i], "an item of "+key
		} else {
			key = unescapeStep(step)
			n = cmp.Or(n.field(key), n)
		}
		n.faulty = true
	}
	return n, key
}

func unescapeStep(step string) string {
	if plain, err := url.PathUnescape(step); err == nil {
		step = plain
	}
	return strings.NewReplacer("~1", "/", "~0", "~").Replace(step)
}

// subschemaAt returns the part of the schema that holds the keyword at location.
func subschemaAt(location string) (s subschema) {
	_, pointer, _ := strings.Cut(location, "#")
	steps := strings.Split(pointer, "/")
	text := json.RawMessage(schemaText)
	for _, step := range steps[1 : len(steps)-1] {
		var object map[string]json.RawMessage
		if json.Unmarshal(text, &object) != nil {
			return subschema{}
		}
		text = object[step]
	}
	if json.Unmarshal(text, &s) != nil {
		return subschema{}
	}
	return s
}

func explain(breach *jsonschema.ValidationError, n *node, key string, faults *faults) {
	s := subschemaAt(breach.AbsoluteKeywordLocation)
	known := slices.Sorted(maps.Keys(s.Properties))
	var unknown []string
	for _, name := range slices.Sorted(maps.Keys(n.fields())) {
		if known != nil && !slices.Contains(known, name) {
			unknown = append(unknown, name)
		}
	}
	switch keyword := path.Base(breach.KeywordLocation); {
	case keyword == "additionalProperties":
		for _, name := range unknown[:min(len(unknown), maxFaults+1)] {
			faults.add(n.field(name).keyAt, "unknown key %.80q%s", name, choices(name, known))
		}
	case unknown != nil: // what seems to be missing is probably the misspelled key
	case s.ErrorMessage != "":
		faults.add(n.at, "%s", s.ErrorMessage)
	case keyword == "enum":
		word := fmt.Sprint(n.plain())
		if n.value == nil {
			word = ""
		}
		faults.add(n.at, "unknown %s %.80q%s", s.Title, word, choices(word, s.Enum))
	case keyword == "required":
		faults.add(n.at, "%s needs the key %q", key, s.Required[0])
	case keyword == "anyOf":
		var actions []string
		for _, option := range s.AnyOf {
			actions = append(actions, option.Required...)
		}
		faults.add(n.at, "the rule changes nothing; give it one of %s", strings.Join(actions, ", "))
	default:
		faults.add(n.at, "%s: %s", key, yamlTerms.Replace(breach.Message))
	}
}

var yamlTerms = strings.NewReplacer("object", "a mapping", "array", "a list", "boolean", "true or false", "null", "nothing")
