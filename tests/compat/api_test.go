package compat

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"ninferkit/tests/internal/program"
)

// unimportable matches the packages of this module that others cannot use.
var unimportable = regexp.MustCompile(`/internal(/|$)|^ninferkit/(cmd|tools|tests)/`)

func testAPI(t *testing.T, _ user) {
	list := func(args ...string) []string {
		return strings.Split(strings.TrimSpace(program.Run(t, program.Root(t), append([]string{"go", "list"}, args...)...)), "\n")
	}
	var public []string
	for _, path := range list("-e", "-find", "./...") {
		if !unimportable.MatchString(path) {
			public = append(public, path)
		}
	}
	exports := map[string]string{}
	for _, line := range list(append([]string{"-export", "-f", "{{.ImportPath}} {{.Export}}"}, public...)...) {
		path, file, _ := strings.Cut(line, " ")
		exports[path] = file
	}
	load := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })

	var facts []string
	for _, path := range public {
		pkg, err := load.Import(path)
		program.Check(t, err)
		a := api{pkg: pkg, seen: map[*types.TypeName]bool{}}
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				a.addObject(pkg.Scope().Lookup(name))
			}
		}
		facts = append(facts, a.facts...)
	}
	holdTo(t, "api.txt", facts)
}

// api lists what a package exports, one line for each thing that a caller can
// depend on. The names of parameters are not among them.
type api struct {
	pkg   *types.Package
	seen  map[*types.TypeName]bool
	facts []string
}

func (a *api) add(format string, args ...any) {
	a.facts = append(a.facts, strings.TrimPrefix(a.pkg.Path(), "ninferkit/")+": "+fmt.Sprintf(format, args...))
}

func (a *api) addObject(object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		a.add("const %s %s = %s", object.Name(), a.spell(object.Type()), object.Val().ExactString())
	case *types.Var:
		a.add("var %s %s", object.Name(), a.spell(object.Type()))
	case *types.Func:
		a.add("func %s%s", object.Name(), a.signature(object.Signature()))
	case *types.TypeName:
		a.addType(object)
	}
}

func (a *api) addType(object *types.TypeName) {
	if a.seen[object] {
		return
	}
	a.seen[object] = true
	name := a.qualify(object)
	if object.IsAlias() {
		a.add("type %s = %s", name, a.spell(types.Unalias(object.Type())))
		return
	}
	switch underlying := object.Type().Underlying().(type) {
	case *types.Struct:
		a.add("type %s struct", name)
		for field := range underlying.Fields() {
			if field.Exported() || field.Embedded() {
				a.add("field %s.%s %s", name, field.Name(), a.spell(field.Type()))
			}
		}
	case *types.Interface: // in one line, since a new method breaks those who implement it
		var methods []string
		for method := range underlying.Methods() {
			methods = append(methods, method.Name()+a.signature(method.Signature()))
		}
		a.add("type %s interface { %s }", name, strings.Join(methods, "; "))
		return
	default:
		a.add("type %s %s", name, a.spell(underlying))
	}
	if types.Comparable(object.Type()) {
		a.add("type %s is comparable", name)
	}
	for receiver, typ := range map[string]types.Type{name: object.Type(), "(*" + name + ")": types.NewPointer(object.Type())} {
		for method := range types.NewMethodSet(typ).Methods() {
			if method.Obj().Exported() {
				a.add("method %s.%s%s", receiver, method.Obj().Name(), a.signature(method.Type().(*types.Signature)))
			}
		}
	}
}

func (a *api) qualify(object *types.TypeName) string {
	if object.Pkg() == nil || object.Pkg() == a.pkg {
		return object.Name()
	}
	return object.Pkg().Name() + "." + object.Name()
}

// spell writes a type. One of ours that is unexported or internal is promised
// too once a caller can reach it, so its members are added.
func (a *api) spell(typ types.Type) string {
	switch typ := typ.(type) {
	case *types.Named:
		object := typ.Obj()
		if from := object.Pkg(); from == a.pkg || from != nil && strings.HasPrefix(from.Path(), "ninferkit/") && unimportable.MatchString(from.Path()) {
			a.addType(object)
		}
	case *types.Pointer:
		return "*" + a.spell(typ.Elem())
	case *types.Slice:
		return "[]" + a.spell(typ.Elem())
	case *types.Map:
		return "map[" + a.spell(typ.Key()) + "]" + a.spell(typ.Elem())
	case *types.Signature:
		return "func" + a.signature(typ)
	}
	return types.TypeString(typ, func(from *types.Package) string {
		if from == a.pkg {
			return ""
		}
		return from.Name()
	})
}

func (a *api) signature(s *types.Signature) string {
	tuple := func(t *types.Tuple, variadic bool) string {
		var parts []string
		for v := range t.Variables() {
			parts = append(parts, a.spell(v.Type()))
		}
		if variadic {
			parts[len(parts)-1] = "..." + strings.TrimPrefix(parts[len(parts)-1], "[]")
		}
		return "(" + strings.Join(parts, ", ") + ")"
	}
	return strings.TrimSuffix(tuple(s.Params(), s.Variadic())+" "+tuple(s.Results(), false), " ()")
}
