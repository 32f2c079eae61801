package recipes

import (
	"cmp"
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
	src.data, err = io.ReadAll(io.LimitReader(f, maxBytes+1))
	return src, err
}

func load(src source) (*Recipe, error) {
	var faults faults
	r := compile([]source{src}, new(tally), &faults)
	if err := faults.err(); err != nil {
		return nil, err
	}
	return r, nil
}

// compile reads the last source of a chain in which each extends the next. After
// a fault it carries on with what is sound, to find the other faults.
func compile(chain []source, used *tally, faults *faults) *Recipe {
	src := chain[len(chain)-1]
	r := &Recipe{name: src.name}
	root := parseYAML(src, used, faults)
	if root == nil || faults.full() {
		return r
	}
	respell(root)
	validate(root, faults)
	checkBuild(root.field("build"), faults)
	if extends := root.field("extends"); extends.text() != "" {
		if parent, err := findParent(chain, extends.text()); err != nil {
			faults.add(extends.at, "%v", err)
		} else {
			r = compile(append(chain, parent), used, faults)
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
	r.rules = append(r.rules, compileRules(root.field("rules"), used, faults)...)
	return r
}

func findParent(chain []source, name string) (source, error) {
	if len(chain) > maxExtends {
		return source{}, fmt.Errorf("more than %d recipes extend one another; merge some of them", maxExtends)
	}
	relative := nativePath(name)
	if os.IsPathSeparator(relative[0]) || strings.Contains(relative, ":") {
		return source{}, fmt.Errorf("extends takes a built-in name or a path relative to this file, not %q", name)
	}
	// Messages quote the file, so a stranger's recipe is not to choose just any.
	if extension := filepath.Ext(relative); !filepath.IsLocal(relative) && extension != ".yaml" && extension != ".yml" {
		return source{}, fmt.Errorf("a recipe outside this file's folder must be named *.yaml or *.yml, not %q", name)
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
