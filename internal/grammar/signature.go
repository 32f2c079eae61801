package grammar

import (
	"encoding/json"
	"strings"

	"ninferkit/internal/chat"
	"ninferkit/internal/ordered"
)

// A signature is one way to call a tool.
type signature struct {
	name       string
	parameters []*parameter
	// other, if not nil, stands for any parameter named by otherNames.
	other      *parameter
	otherNames *textRule
}

// A parameter's value is written as JSON, or is a string without quotes.
type parameter struct {
	name     string
	required bool
	json     shape
	words    []string
	bare     []*textRule
}

var parameterNames = whole(`[A-Za-z0-9_.$@-]+`)

const maxParameterName = 64

// signatures returns the ways to call the spec's tools. A tool that is not strict
// is promised only well-formed markup. When it is forced, though, the caller is
// after its arguments, so its schema is enforced too if it can be.
func signatures(work *budget, spec Spec) (all []*signature) {
	spare := new(budget) // what is not promised must not use up the budget of what is
	for _, tool := range spec.Tools {
		var exact []*signature
		if tool.Strict {
			if err := attempt(func() { exact = exactSignatures(work, tool) }); err != nil {
				err.Tool = tool.Name
				panic(err)
			}
		} else if spec.MustCall {
			_ = attempt(func() { exact = exactSignatures(spare, tool) })
		}
		if exact == nil {
			exact = []*signature{looseSignature(work, tool)}
		}
		all = append(all, exact...)
	}
	return all
}

func isParameterName(name string) bool { return name != "" && !strings.ContainsAny(name, "<>\n") }

// looseSignature allows the declared parameters with any text. Others are allowed
// where the schema invites them or does not simply list a few properties.
func looseSignature(work *budget, tool Tool) *signature {
	s := &signature{name: tool.Name}
	anyValue := []*textRule{anyBareText()}
	properties, listed := member(tool.Parameters, "properties").(ordered.Object)
	crowded := len(properties) > maxUnordered
	if crowded {
		properties = nil
	}
	var names []string
	for _, p := range properties {
		if isParameterName(p.Key) {
			names, s.parameters = append(names, p.Key), append(s.parameters, &parameter{name: p.Key, bare: anyValue})
		}
	}
	if others := member(tool.Parameters, "additionalProperties"); crowded || others != false && (others != nil || !listed && tool.Parameters != nil) {
		s.other = &parameter{bare: anyValue}
		s.otherNames = newTextRule(work, parameterNames().minus(work, oneOfWords(work, names)), 1, maxParameterName, false)
	}
	return s
}

func exactSignatures(work *budget, tool Tool) (all []*signature) {
	if tool.Parameters == nil {
		return []*signature{{name: tool.Name}}
	}
	b := newBuilder(work, argumentText())
	b.terse = true
	for _, o := range b.build(tool.Parameters).objects {
		switch {
		case o.least > o.required:
			refuse("#", "minProperties", "is not supported for a tool's parameters")
		case o.most < len(o.properties):
			refuse("#", "maxProperties", "is not supported for a tool's parameters")
		case len(o.properties) > maxUnordered:
			refuse("#", "properties", "names more than %d parameters; group them into objects", maxUnordered)
		}
		if s := b.signature(tool, o); s != nil {
			all = append(all, s)
		}
	}
	if all == nil {
		refuse("", "", "it allows no object that can be written as a tool call")
	}
	return all
}

// signature returns nil if a required parameter cannot be written.
func (b *builder) signature(tool Tool, o *objectShape) *signature {
	s := &signature{name: tool.Name}
	for _, declared := range o.properties {
		b.budget.spend(len(o.properties) / 16)
		p := &parameter{name: declared.name, required: declared.required}
		alwaysString, untyped := chat.ArgumentSpelling(tool.Parameters, p.name)
		if !alwaysString {
			p.json = *declared.value
		} else if declared.value.possible {
			p.bare = b.bareRules(declared.value.source)
		}
		for _, value := range declared.value.constants {
			if word, ok := value.(string); ok && bareText().matches(word) && (alwaysString || untyped && readsAsString(word)) {
				p.words = append(p.words, word)
			}
		}
		if isParameterName(p.name) && (p.json.possible || len(p.words)+len(p.bare) > 0) {
			s.parameters = append(s.parameters, p)
		} else if p.required {
			return nil
		}
	}
	return s
}

func readsAsString(word string) bool {
	return word == strings.TrimSpace(word) && !json.Valid([]byte(word))
}

func (b *builder) bareRules(source conjunction) (rules []*textRule) {
	for _, c := range b.alternatives(source) {
		if _, listed := b.listed(c); !listed && c.types()&typeString != 0 {
			rules = appendRule(rules, b.stringRule(c, true))
		}
	}
	return rules
}
