package compat

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"ninferkit/tests/internal/program"
)

// testRecipeLanguage pins the names in the language. What they mean is pinned
// by the stored recipes and their locks, so those must use every key.
func testRecipeLanguage(t *testing.T, u user) {
	schema := decode[map[string]any](t, program.Read(t, program.Root(t), "recipes", "recipe.schema.json"))
	facts := schemaFacts("", schema, schema["definitions"].(map[string]any))

	// A lock has the hashes of the rules and of the template, so a change to either breaks locked builds.
	for _, builtin := range decode[[]struct{ Name string }](t, u.run("convert recipes --json")) {
		recipe := decode[struct{ Rules json.RawMessage }](t, u.run("convert recipes --json "+builtin.Name))
		facts = append(facts, fmt.Sprintf("recipe %s has the rules %x", builtin.Name, sha256.Sum256(recipe.Rules)))
	}
	templates, err := filepath.Glob(filepath.Join(program.Root(t), "chat_templates", "*.jinja"))
	program.Check(t, err)
	for _, path := range templates {
		facts = append(facts, fmt.Sprintf("template %s is %x", filepath.Base(path), sha256.Sum256([]byte(program.Read(t, path)))))
	}

	stored := u.read("model.yaml") + u.read("language.yaml") + u.read("parent.yaml")
	for _, line := range holdTo(t, "recipes.txt", facts) {
		key := line[strings.LastIndex(line, "/")+1:]
		if strings.HasPrefix(line, "key ") && key != "*" && !regexp.MustCompile(`[\s{]`+regexp.QuoteMeta(key)+`:`).MatchString(stored) {
			t.Errorf("no stored recipe uses the %s", line)
		}
	}
}

// schemaFacts lists the keys and the fixed values that a schema allows at and below a path.
func schemaFacts(path string, node any, definitions map[string]any) []string {
	schema, ok := node.(map[string]any)
	if !ok {
		return nil
	}
	var facts []string
	if ref, ok := schema["$ref"].(string); ok {
		facts = schemaFacts(path, definitions[strings.TrimPrefix(ref, "#/definitions/")], definitions)
	}
	values, _ := schema["enum"].([]any)
	for _, value := range values {
		facts = append(facts, fmt.Sprintf("value %s = %v", path, value))
	}
	properties, _ := schema["properties"].(map[string]any)
	for name, property := range properties {
		facts = append(append(facts, "key "+path+"/"+name), schemaFacts(path+"/"+name, property, definitions)...)
	}
	facts = append(facts, schemaFacts(path+"/*", schema["additionalProperties"], definitions)...)
	for _, same := range []string{"items", "then", "else"} {
		facts = append(facts, schemaFacts(path, schema[same], definitions)...)
	}
	return facts
}
