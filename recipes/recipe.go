// Package recipes reads recipes, the YAML files that say how each parameter of
// a model is stored, and resolves their rules to choices.
//
// [Load] reads a built-in recipe or a file, with all that it extends, and checks
// it against [Schema]. [Resolve] applies recipes to a list of parameters. Faults
// in a recipe are returned together, each as an [*Error] that points into its
// file. A damaged or hostile file gives an error, never a panic.
//
// The package reads no weights and knows a model only by the names and shapes it
// is given. A [Recipe] is safe for concurrent use. The language is described in
// docs/recipes.md.
package recipes

import (
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ninferkit/internal/suggest"
)

const (
	version      = 1
	maxFileBytes = 256 << 10
	maxExtends   = 16
)

//go:embed *.yaml
var builtins embed.FS

// Recipe is a checked list of rules: those it inherits, then its own.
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

// A source is the text of one recipe file.
type source struct {
	name, path string
	data       []byte
	info       fs.FileInfo // nil unless it was read from disk
}

// find reads the built-in recipe called name, or else the file at path.
func find(name, path string) (source, error) {
	data, unknown := Builtin(name)
	if unknown == nil {
		return source{name: name, path: name + ".yaml", data: data}, nil
	}
	f, err := os.Open(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !strings.ContainsAny(name, `./\`):
		return source{}, unknown
	case errors.Is(err, fs.ErrNotExist):
		stem := strings.TrimSuffix(name, filepath.Ext(name))
		return source{}, fmt.Errorf("recipe %s: %w%s", path, fs.ErrNotExist, suggest.Hint(stem, Builtins()))
	case err != nil:
		return source{}, err
	}
	defer f.Close()
	src := source{name: filepath.Base(path), path: path}
	if src.info, err = f.Stat(); err != nil {
		return source{}, err
	}
	src.data, err = io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	return src, err
}

func load(src source) (*Recipe, error) {
	var faults faults
	r := compile([]source{src}, &faults)
	if err := faults.err(); err != nil {
		return nil, err
	}
	return r, nil
}

// compile reads the last source of a chain in which each extends the next. After
// a fault it carries on with what is sound, to find the other faults.
func compile(chain []source, faults *faults) *Recipe {
	src := chain[len(chain)-1]
	r := &Recipe{name: src.name}
	root := parseYAML(src, faults)
	if root == nil {
		return r
	}
	respell(root)
	validate(root, faults)
	checkBuild(root.field("build"), faults)
	if extends := root.field("extends"); extends.text() != "" {
		if parent, err := findParent(chain, extends.text()); err != nil {
			faults.add(extends.at, "%v", err)
		} else {
			r = compile(append(chain, parent), faults)
		}
	}
	r.name, r.description = src.name, root.field("description").text()
	r.adopts = cmp.Or(root.field("adopts").text(), r.adopts)
	r.build = inheritBuild(r.build, root.field("build"))
	if requires := root.field("requires"); requires.text() != "" {
		if cmp.Or(r.requires, requires.text()) != requires.text() {
			faults.add(requires.at, "requires %s, but %s requires %s", requires.text(), r.requiresAt.file, r.requires)
		}
		r.requires, r.requiresAt = requires.text(), requires.at
	}
	r.rules = append(r.rules, compileRules(root.field("rules"), faults)...)
	return r
}

func findParent(chain []source, name string) (source, error) {
	if len(chain) > maxExtends {
		return source{}, fmt.Errorf("more than %d recipes extend one another; merge some of them", maxExtends)
	}
	// Either separator works on every system, so that recipes can be passed around.
	relative := filepath.FromSlash(strings.ReplaceAll(name, `\`, "/"))
	if os.IsPathSeparator(relative[0]) || strings.Contains(relative, ":") {
		return source{}, fmt.Errorf("extends takes a built-in name or a path relative to this file, not %q", name)
	}
	path := filepath.Join(filepath.Dir(chain[len(chain)-1].path), relative)
	// Opening a pipe would wait for ever.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() && !slices.Contains(Builtins(), name) {
		return source{}, fmt.Errorf("%s is not a regular file", path)
	}
	parent, err := find(name, path)
	if err != nil {
		return source{}, err
	}
	var circle []string
	for _, src := range chain {
		if circle != nil || os.SameFile(src.info, parent.info) {
			circle = append(circle, src.name)
		}
	}
	if circle != nil {
		return source{}, fmt.Errorf("recipes extend one another in a circle: %s -> %s", strings.Join(circle, " -> "), parent.name)
	}
	return parent, nil
}
