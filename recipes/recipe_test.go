package recipes

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"ninferkit/internal/fixture"
)

// withRules puts each rule, in flow style, on a line of its own from line 3.
// A rule's first key is then at column 4.
func withRules(rules ...string) string {
	return "version: 1\nrules:\n- {" + strings.Join(rules, "}\n- {") + "}\n"
}

func mustParse(t testing.TB, text string) *Recipe {
	t.Helper()
	r, err := Parse("r.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func flat(t *testing.T, r *Recipe) string {
	t.Helper()
	text, err := json.Marshal(r)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// wantOneError checks that err is a single fault whose text holds want.
func wantOneError(t *testing.T, err error, want string) {
	t.Helper()
	var fault *Error
	if !errors.As(err, &fault) || err.Error() != fault.Error() || !strings.Contains(err.Error(), want) {
		t.Errorf("error = %v\nwant one that holds: %s", err, want)
	}
}

func TestParseErrors(t *testing.T) {
	bomb := "a0: &a0 [x,x,x,x,x,x,x,x,x,x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	tests := []struct{ name, text, want string }{
		{"empty", "# nothing\n", "r.yaml:1:1: the recipe is empty"},
		{"not a mapping", "- 1\n", "1:1: the recipe: expected a mapping, but got a list"},
		{"no version", "rules: []\n", `1:1: the recipe needs the key "version"`},
		{"later version", "version: 2\n", "1:10: version must be 1"},
		{"misspelled top key", "version: 1\nrule: []\n", `2:1: unknown key "rule"; did you mean "rules"?`},
		{"repeated key", "version: 1\nversion: 1\n", "2:1: invalid YAML"},
		{"two documents", "version: 1\n---\nversion: 1\n", "2:1: a second YAML document"},
		{"unquoted star", "version: 1\nrules:\n- match: */mlp/up\n  format: bf16\n", "3:10: YAML reads */mlp/up as an alias"},
		{"unquoted braces in a list", "version: 1\nrules:\n- match: [a/{b,c}]\n  format: bf16\n", "put quotes around a pattern"},
		{"unquoted leading brace", "version: 1\nrules:\n- match: {text,mtp}/x\n  format: bf16\n", "put quotes around a pattern"},
		{"tag", "version: !!int 1\n", "1:10: a recipe has no use for a YAML tag"},
		{"not UTF-8", "version: 1\ndescription: caf\xe9\n", "save it as UTF-8"},
		{"too large", strings.Repeat("#\n", maxBytes), "larger than the 256 KiB"},
		{"alias bomb", bomb, "aliases expand to more than"},
		{"deep brackets", strings.Repeat("[", 5000), "nested deeper"},
		{"long key", strings.Repeat("k", 5000) + ": [1]", "too long for a key"},
		{"tab", "version: 1\nrules:\n\t- match: a\n", "indent with spaces"},
		{"trailing spaces", "version: 2   \nrules: []\n", "1:10: version"},
		{"deep lists", strings.Repeat("- ", 5000), "nested deeper"},
		{"unknown requirement", "version: 1\nrequires: sparse\n", "2:11: unknown kind of model \"sparse\"; choose from dense, moe"},
		{"misspelled match", withRules("mach: a, format: bf16"), `3:4: unknown key "mach"; did you mean "match"?`},
		{"misspelled action", withRules("match: a, fromat: bf16"), `3:14: unknown key "fromat"; did you mean "format"?`},
		{"no match", withRules("format: bf16"), `3:3: an item of rules needs the key "match"`},
		{"no action", withRules("match: a"), "3:3: the rule changes nothing"},
		{"misspelled format", withRules("match: a, format: q4_g46_fp16"), `3:22: unknown format "q4_g46_fp16"; did you mean "q4_g64_fp16"?`},
		{"method", withRules("match: a, method: grouped_max"), `did you mean "grouped_absmax"?`},
		{"policy", withRules("match: a, activation_policy: AlowA8"), `did you mean "AllowA8"?`},
		{"method parameter", withRules("match: a, parameters: {clip: 1}"), "parameters must be empty"},
		{"auxiliary", withRules("match: a, auxiliaries: {activation_divisor: 1}"), `did you mean "activation_input_divisor"?`},
		{"zero divisor", withRules("match: a, auxiliaries: {activation_input_divisor: 0}"), "above 0"},
		{"fractional row", withRules("match: a, format: bf16, rows: [0, 64.5]"), "3:38: an item of rows: expected integer"},
		{"one row bound", withRules("match: a, format: bf16, rows: [3]"), "rows must be two numbers"},
		{"empty rows", withRules("match: a, format: bf16, rows: [3, 3]"), "rows [3, 3] is empty"},
		{"rows alone", withRules("match: a, separate: true, rows: [0, 3]"), "rows needs a format"},
		{"input alone", withRules("match: a, format: bf16, input: x"), "input needs an activation_policy"},
		{"shape alone", withRules("match: a, format: bf16, shape: [1]"), "shape needs group: true"},
		{"share with a format", withRules("match: a, format: bf16, share: b"), "share cannot go with"},
		{"yes is not true", withRules("match: a, separate: yes"), "separate: expected true or false, but got string"},
		{"open layer range", withRules("match: a, format: bf16, layers: [1, 5-]"), "3:40: a layer must be"},
		{"backward layer range", withRules("match: a, format: bf16, layers: 9-5"), "write 5-9"},
		{"open brace", withRules(`match: "a{b,c", format: bf16`), "never closed"},
		{"stray brace", withRules(`match: "ab}", format: bf16`), "has no {"},
		{"open set", withRules(`match: "a[b", format: bf16`), "a set must look like"},
		{"brace bomb", withRules(`match: "`+strings.Repeat("{a,b}", 60)+`", format: bf16`, "match: a, format: bf16"), "expand to more than"},
		{"absolute parent", "version: 1\nextends: /base.yaml\n", "2:10: extends takes a built-in name or a path relative"},
		{"any file as parent", "version: 1\nextends: ../token\n", "must be named *.yaml"},
		{"folder as parent", "version: 1\nextends: ./\n", "not a regular file"},
		{"contrary requirement", "version: 1\nextends: qwen3_8_27b\nrequires: moe\n", "3:11: requires moe, but qwen3_6_27b.yaml requires dense"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			_, err := Parse("r.yaml", []byte(tt.text))
			wantOneError(t, err, tt.want)
		})
	}
}

func TestErrorsAreCapped(t *testing.T) {
	_, err := Parse("r.yaml", []byte(withRules(slices.Repeat([]string{"match: a"}, 500)...)))
	if err == nil || strings.Count(err.Error(), "\n") != maxFaults {
		t.Errorf("error = %v, want %d faults and a closing line", err, maxFaults)
	}
}

func TestSpellingsOfOneRecipe(t *testing.T) {
	const plain = "version: 1\nrules:\n  - match: a\n    layers: [10]\n    format: bf16\n  - match: b\n    layers: [10]\n    format: bf16\n"
	const want = `{"version":1,"rules":[{"match":"a","layers":[10],"format":"bf16"},{"match":"b","layers":[10],"format":"bf16"}]}`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"plain":            plain,
		"byte-order mark":  "\ufeff" + plain,
		"no description":   plain + "description:\n",
		"CRLF":             strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(plain, "\n", "\r"),
		"no-break spaces":  strings.ReplaceAll(plain, " ", "\u00a0"),
		"UTF-16":           utf16,
		"document markers": "%YAML 1.2\n---\n" + plain + "...\n",
		"leading zero":     strings.ReplaceAll(plain, "10", "010"),
		"JSON":             want,
		"alias":            withRules("match: a, layers: &l [10], format: bf16", "match: b, layers: *l, format: bf16"),
		"merge":            "version: 1\nrules:\n- &r {match: a, layers: [10], format: bf16}\n- match: b\n  <<: *r\n",
	} {
		t.Run(name, func(t *testing.T) {
			if got := flat(t, mustParse(t, text)); got != want {
				t.Errorf("recipe = %s, want %s", got, want)
			}
		})
	}
}

func writeFiles(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestExtendsIsRelativeToEachFile(t *testing.T) {
	dir := writeFiles(t, map[string]string{
		"top.yaml":     withRules("match: top, format: bf16") + `extends: sub\mid.yaml`,
		"sub/mid.yaml": withRules("match: mid, format: bf16") + "extends: ../base.yaml",
		"base.yaml":    withRules("match: base, format: bf16") + "extends: bf16\nrequires: dense\ndescription: Not inherited.",
	})
	r, err := Load(filepath.Join(dir, "top.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"version":1,"requires":"dense","rules":[{"match":"base","format":"bf16"},{"match":"mid","format":"bf16"},{"match":"top","format":"bf16"}]}`
	if got := flat(t, r); got != want || r.Name() != "top.yaml" {
		t.Errorf("recipe %s = %s, want top.yaml = %s", r.Name(), got, want)
	}
}

func TestLoadErrors(t *testing.T) {
	dir := writeFiles(t, map[string]string{
		"a.yaml":      "version: 1\nextends: b.yaml",
		"b.yaml":      "version: 1\nextends: ./a.yaml",
		"child.yaml":  "version: 1\nextends: broken.yaml",
		"broken.yaml": "version: 3",
		"orphan.yaml": "version: 1\nextends: qwen3_6_27b.yaml",
	})
	for file, want := range map[string]string{
		"a.yaml":      "b.yaml:2:10: recipes extend one another in a circle: a.yaml -> b.yaml -> a.yaml",
		"child.yaml":  "broken.yaml:1:10: version must be 1",
		"orphan.yaml": `does not exist; did you mean "qwen3_6_27b"?`,
	} {
		_, err := Load(filepath.Join(dir, file))
		wantOneError(t, err, want)
	}
	if _, err := Load(filepath.Join(dir, "absent.yaml")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("error = %v, want fs.ErrNotExist", err)
	}
	if _, err := Load("zzz"); err == nil || !strings.Contains(err.Error(), "choose from bf16, ") {
		t.Errorf("error = %v, want the built-in names", err)
	}
}

func TestBuiltinsFlattenToValidRecipes(t *testing.T) {
	for _, name := range Builtins() {
		r, err := Load(name)
		if err != nil {
			t.Fatal(err)
		}
		if r.Name() != name || r.Description() == "" {
			t.Errorf("%s has name %q and description %q", name, r.Name(), r.Description())
		}
		if diff := cmp.Diff(flat(t, r), flat(t, mustParse(t, flat(t, r)))); diff != "" {
			t.Errorf("%s changes when read back:\n%s", name, diff)
		}
	}
}

// A key that only one side knew would be accepted and ignored, or never accepted.
func TestSchemaAndRuleHaveTheSameKeys(t *testing.T) {
	var schema struct {
		Definitions struct {
			Rule struct {
				Properties map[string]struct{ Description string }
			}
		}
	}
	if err := json.Unmarshal(Schema(), &schema); err != nil {
		t.Fatal(err)
	}
	keys := schema.Definitions.Rule.Properties
	for _, field := range reflect.VisibleFields(reflect.TypeFor[rule]()) {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.IsExported() && keys[key].Description == "" {
			t.Errorf("the schema does not describe %q", key)
		}
		delete(keys, key)
	}
	for key := range keys {
		t.Errorf("a rule has no field for %q", key)
	}
}

func TestTheManual(t *testing.T) {
	manual, err := os.ReadFile(fixture.Path(t, "..", "docs", "recipes.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range Builtins() {
		if !strings.Contains(string(manual), "| `"+name+"` |") {
			t.Errorf("the manual does not list %s", name)
		}
	}
	for _, example := range regexp.MustCompile("(?s)```yaml\r?\n(.*?)```").FindAllSubmatch(manual, -1) {
		mustParse(t, string(example[1]))
	}
}
