// Package recipes reads recipes, the YAML files that say how each parameter of
// a model is stored, and resolves their rules to choices.
//
// [Load] reads a built-in recipe or a file, with all that it extends, and checks
// it against [Schema]. [Resolve] applies recipes to a list of parameters. Faults
// in a recipe are returned together, each as an [*Error] that points into its
// file. A damaged or hostile file gives an error, never a panic or a long wait.
// The paths in a [Build] are taken as written, and may lead anywhere.
//
// The package reads no weights and knows a model only by the names and shapes it
// is given. A [Recipe] is safe for concurrent use. The language is described in
// docs/recipes.md.
package recipes

import (
	"embed"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

const version = 1

//go:embed *.yaml
var builtins embed.FS

// Recipe is a checked list of rules: those it inherits, then its own. The zero
// Recipe has none.
type Recipe struct {
	name        string
	description string
	requires    string
	requiresAt  position
	adopts      string
	rules       []*rule
	build       *node
}

// Name returns the built-in name, or the file's name without its folder.
func (r *Recipe) Name() string { return r.name }

// Description returns the recipe's own description; it is not inherited.
func (r *Recipe) Description() string { return r.description }

// Adopts returns the name of a source, or "". If that source is given, it is an
// artifact whose resources and proposal head the conversion takes over.
func (r *Recipe) Adopts() string { return r.adopts }

// MarshalJSON returns the recipe with everything it extends written out, and
// without its build section. The result is itself a valid recipe.
func (r *Recipe) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Version     int     `json:"version"`
		Description string  `json:"description,omitempty"`
		Requires    string  `json:"requires,omitempty"`
		Adopts      string  `json:"adopts,omitempty"`
		Rules       []*rule `json:"rules"`
	}{version, r.description, r.requires, r.adopts, append([]*rule{}, r.rules...)})
}

// Builtins returns the names of the built-in recipes, sorted.
func Builtins() []string {
	entries, _ := builtins.ReadDir(".") // the root of an embedded tree is always there
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = strings.TrimSuffix(entry.Name(), ".yaml")
	}
	slices.Sort(names)
	return names
}

// Builtin returns the YAML text of a built-in recipe.
func Builtin(name string) ([]byte, error) {
	if names := Builtins(); !slices.Contains(names, name) {
		return nil, fmt.Errorf("no built-in recipe is named %q%s", name, choices(name, names))
	}
	return builtins.ReadFile(name + ".yaml")
}

// Load reads the built-in recipe of that name or, if there is none, that file.
func Load(nameOrPath string) (*Recipe, error) {
	src, err := find(nameOrPath, nameOrPath)
	if err != nil {
		return nil, err
	}
	return load(src)
}

// Parse reads a recipe from memory. Errors name the given path, and a file that
// the recipe extends is looked for beside it.
func Parse(path string, data []byte) (*Recipe, error) {
	return load(source{name: filepath.Base(path), path: path, data: data})
}
