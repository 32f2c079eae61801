package chat

import (
	"encoding/json"
	"slices"
	"strings"

	"ninferkit/internal/ordered"
)

// A toolset holds the parameters of the declared tools, by the tool's name.
type toolset map[string]properties

// properties holds the schema of each parameter of a tool.
type properties ordered.Object

// newToolset takes tools whose parameters have been checked.
func newToolset(tools []Tool) toolset {
	set := toolset{}
	for _, tool := range tools {
		parameters, _ := parseObject(tool.Parameters)
		members, _ := get(parameters, "properties").(ordered.Object)
		set[tool.Name] = properties(members)
	}
	return set
}

// argument returns the JSON for the text of a parameter. The markup does not
// quote strings, so only the schema can tell 7 from "7". A value of the wrong
// type is passed on, for the client to judge.
func (p properties) argument(key, text string) (value string, given bool) {
	types := declaredTypes(get(ordered.Object(p), key))
	if slices.Contains(types, "string") {
		return quote(text), true
	}
	trimmed := strings.Trim(text, markupSpace)
	value, isJSON := strictJSON(trimmed)
	switch lower := strings.ToLower(trimmed); {
	case isJSON:
		return value, true
	case types == nil:
		return quote(trimmed), true
	case trimmed == "":
		return "", false
	case slices.Contains(types, "boolean") && (lower == "true" || lower == "false"):
		return lower, true
	}
	return quote(text), true
}

// strictJSON returns text if it is JSON. A grammar cannot keep the keys of a map
// from repeating, so such a map is written again with the last value of each.
func strictJSON(text string) (string, bool) {
	if _, err := ordered.Parse([]byte(text)); err == nil || !json.Valid([]byte(text)) {
		return text, err == nil
	}
	var value any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil {
		return "", false
	}
	rewritten, err := json.Marshal(value)
	if err == nil {
		_, err = ordered.Parse(rewritten) // it may have been too deep as well
	}
	return string(rewritten), err == nil
}

// declaredTypes returns the types that a schema names, itself or in every branch
// of its one anyOf or oneOf. It returns nil if the schema leaves them open.
func declaredTypes(schema any) (types []any) {
	switch named := get(schema, "type").(type) {
	case string:
		return []any{named}
	case []any:
		return append(types, named...)
	}
	anyOf, _ := get(schema, "anyOf").([]any)
	oneOf, _ := get(schema, "oneOf").([]any)
	if anyOf != nil && oneOf != nil {
		return nil
	}
	for _, branch := range slices.Concat(anyOf, oneOf) {
		named := declaredTypes(branch)
		if named == nil {
			return nil
		}
		types = append(types, named...)
	}
	return types
}

// get returns a member of a parsed object, or nil.
func get(object any, key string) any {
	members, _ := object.(ordered.Object)
	value, _ := members.Get(key)
	return value
}

func quote(text string) string {
	quoted, _ := ordered.Marshal(text) // the decoder's text is valid UTF-8
	return string(quoted)
}

// ArgumentSpelling says how the text of a tool's parameter is read, given the
// tool's parsed schema: always as a string, or else as JSON. If the schema is
// untyped, text that is not JSON is a string too.
func ArgumentSpelling(parameters any, key string) (alwaysString, untyped bool) {
	types := declaredTypes(get(get(parameters, "properties"), key))
	return slices.Contains(types, "string"), types == nil
}
