package chat

import "slices"

// ArgumentSpelling says how the text of a tool's parameter is read, given the
// tool's parsed schema: always as a string, or else as JSON. If the schema is
// untyped, text that is not JSON is a string too.
func ArgumentSpelling(parameters any, key string) (alwaysString, untyped bool) {
	types := declaredTypes(get(get(parameters, "properties"), key))
	return slices.Contains(types, "string"), types == nil
}
