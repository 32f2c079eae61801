package chattemplates

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	memory "ninferkit/internal/fixture/budget"
)

func TestLargeSourcesAreRefused(t *testing.T) {
	if !memory.Capped(t, 256<<20) {
		return
	}
	tests := []struct{ name, source, want string }{
		{"bytes", strings.Repeat("a", maxSourceBytes+1), "the limit is 16777216"},
		{"tags", strings.Repeat("{{a}}", 1<<20), "more than 100000 tokens"},
		{"one tag", "{{" + strings.Repeat("(", 1<<20), "more than 4096 tokens"},
		{"name", "{{" + strings.Repeat("a", 300) + "}}", "more than 256 characters"},
		{"blocks", strings.Repeat("{% if a %}", 100), "nested more than 64"},
		{"brackets", "{{" + strings.Repeat("(", 2000) + "1" + strings.Repeat(")", 2000) + "}}", "more than 256 deep"},
		{"signs", "{{ " + strings.Repeat("-", 4000) + "1 }}", "more than 256 deep"},
		{"chain", "{{ 1" + strings.Repeat("|abs", 2000) + " }}", "more than 256 deep"},
	}
	for _, tt := range tests {
		if _, err := Parse([]byte(tt.source)); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s: got error %v, want one with %q", tt.name, err, tt.want)
		}
	}
}

// grow repeats an assignment to ns.x, which doubles it in most uses.
func grow(start, next string) string {
	return "{% set ns = namespace(x=" + start + ") %}{% for i in range(99) %}{% set ns.x = " + next + " %}{% endfor %}"
}

const (
	tooLarge = "too much memory"
	tooLong  = "too many steps"

	// Operands that are harmless alone. s has 100 kB, and l 50,000 items.
	operands = `{% set s = 'a\n' * 50000 %}{% set l = range(50000) %}`
)

// Each of these would take gigabytes. They run on the real budget.
var greedy = []struct{ name, source, want string }{
	{"repetition", "{{ 'a' * 1000000000000 }}", tooLarge},
	{"repetition by a power", "{{ 'a' * 10**12 }}", tooLarge},
	{"repetition that overflows", "{{ 'abcd' * 4611686018427387904 }}", tooLarge},
	{"range", "{{ range(1000000000000) }}", "more than 100000 items"},
	{"ranges", grow("[]", "[ns.x, range(100000)]"), tooLarge},
	{"doubling string", grow("'a'", "ns.x ~ ns.x"), tooLarge},
	{"doubling list", grow("[1]", "ns.x + ns.x"), tooLarge},
	{"doubling by escapes", grow(`'"'`, "ns.x|tojson"), tooLarge},
	{"doubling block", "{% set ns = namespace(x='a') %}{% for i in range(99) %}{% set y %}{{ ns.x }}{{ ns.x }}{% endset %}" +
		"{% set ns.x = y %}{% endfor %}", "too much text"},
	{"long sum", operands + "{{ s" + strings.Repeat(" + s", 200) + " }}", tooLarge},
	{"shared strings", operands + "{{ [s" + strings.Repeat(", s", 1000) + "] }}", tooLarge},
	{"replace filter", operands + "{{ s|replace('a', s) }}", tooLarge},
	{"replace method", operands + "{{ s.replace('', s) }}", tooLarge},
	{"replace block", operands + "{% filter replace('', s) %}{{ s }}{% endfilter %}", tooLarge},
	{"method taken from its value", operands + "{% set f = s.replace %}{{ f('', s) }}", "only on its value"},
	{"method as a filter", operands + "{% set f = s.replace %}{{ ''|f(s) }}", "only on its value"},
	{"join", operands + "{{ l|join(s) }}", tooLarge},
	{"join by keyword", operands + "{{ l|join(d=s) }}", tooLarge},
	{"indent", operands + "{{ s|indent(width=100000) }}", tooLarge},
	{"indent by text", "{{ 'a'|indent('1000000000000') }}", "must be an integer"},
	{"format", operands + "{{ ('{0}' * 99999).format(s) }}", tooLarge},
	{"indent of JSON", operands + "{{ l|tojson(indent=s) }}", tooLarge},
	{"separators of JSON", operands + "{{ l|tojson(separators=(l[:999], '')) }}", "must be strings"},
	{"characters", "{{ ('a' * 30000000)|list }}", tooLarge},
	{"loop over characters", "{% for c in 'a' * 30000000 %}{% endfor %}", tooLarge},
	{"split", "{{ ('a' * 5000000).split('a') }}", tooLarge},
	{"parsed JSON", "{{ ('[' ~ '{},' * 2000000 ~ '0]')|fromjson }}", tooLarge},
	{"output", "{% for i in range(9999) %}{{ 'a' * 9999 }}{% endfor %}", "too much text"},
	{"recursion", "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "endless recursion"},
	{"recursion in a default", "{% macro f(a=f()) %}{% endmacro %}{{ f() }}", "endless recursion"},
	{"recursion through a caller", "{% macro f() %}{{ caller(caller) }}{% endmacro %}{% call(g) f() %}{{ g(g) }}{% endcall %}", "endless recursion"},
	{"recursion in a deep expression", "{% macro f() %}{{ f()" + strings.Repeat("|abs", 250) + " }}{% endmacro %}{{ f() }}", "endless recursion"},
	{"namespace in itself", "{% set ns = namespace() %}{% set ns.x = [ns] %}{{ ns ~ '' }}", "contains itself"},
	{"namespace changed by the other operand", "{% set ns = namespace() %}{% macro f() %}{% set ns.x = ns %}{% endmacro %}{{ ns ~ f() }}", "contains itself"},
}

func TestGreedyTemplatesAreStopped(t *testing.T) {
	if !memory.Capped(t, 256<<20) {
		return
	}
	for _, tt := range greedy {
		if _, err := mustParse(t, tt.source).Render([]byte(`{}`)); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s: got error %.200v, want one with %q", tt.name, err, tt.want)
		}
	}
}

// smallBudget is a 64th of the real one, to keep tests quick.
func smallBudget() *budget {
	return &budget{work: baseWork / 64, memory: baseMemory / 64, output: baseOutput / 64}
}

// Each of these would take hours.
func TestSlowTemplatesAreStopped(t *testing.T) {
	tree := grow("[]", "[ns.x, ns.x]") // 2^99 lists, in the memory of 99
	sources := []string{
		"{% set l = range(999) %}{% for i in l %}{% for j in l %}{% for k in l %}{% endfor %}{% endfor %}{% endfor %}",
		"{% set l = range(999) %}{% for i in l %}{% for j in l if false %}{% endfor %}{% endfor %}",
		"{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}",
		"{% set l = range(9999) %}{{ l|select('in', l) }}",
		"{{ (['1' * 99999] + range(9999))|max }}",
		"{% set s = 'a' * 99999 %}{% for i in range(9999) %}{{ 'b' in s }}{% endfor %}",
		tree + "{% call dict(a=ns.x) %}{% endcall %}",
	}
	for _, use := range []string{
		"ns.x", "ns.x ~ ''", "ns.x == ns.x", "ns.x in [ns.x]", "ns.x is eq(ns.x)", "ns.x|tojson", "ns.x|unique", "ns.x|upper",
		"{ns.x: 1}", "{}[ns.x]", "{}.get(ns.x)", "'a'.startswith(ns.x)", "raise_exception(ns.x)", "{'f': joiner}.f(ns.x)",
	} {
		sources = append(sources, tree+"{{ "+use+" }}")
	}
	for _, source := range sources {
		if _, err := mustParse(t, source).render([]byte(`{}`), smallBudget()); err == nil || !strings.Contains(err.Error(), tooLong) {
			t.Errorf("%s: got error %v, want one with %q", source, err, tooLong)
		}
	}
}

func TestWideSlicesCostNothing(t *testing.T) {
	const source = "{{ [1, 2][:9000000000000000000:2] }} {{ 'ab'[9000000000000000000:-9000000000000000000:-1] }}"
	if got, err := mustParse(t, source).render([]byte(`{}`), smallBudget()); got != "[1] ba" || err != nil {
		t.Errorf("got %q and error %v, want [1] ba", got, err)
	}
}

func mustParse(t testing.TB, source string) *Template {
	t.Helper()
	template, err := Parse([]byte(source))
	if err != nil {
		t.Fatalf("%.200s: %v", source, err)
	}
	return template
}

// checkKeepsToBudget holds what a rendering really allocates to a multiple of
// what it has paid for, so an operation with too low a price is found long
// before it is harmful.
func checkKeepsToBudget(t *testing.T, template *Template, source string) {
	const context = `{"messages": [{"role": "user", "content": "Hi"}], "numbers": [1, 2, 3], "object": {"z": 2.0, "a": [null]}}`
	var text string
	b, full := smallBudget(), smallBudget()
	allocated := memory.Allocated(func() { text, _ = template.render([]byte(context), b) })
	paid := full.work - max(b.work, 0) + full.memory - max(b.memory, 0)
	if float64(allocated) > 8*paid+1<<18 {
		t.Errorf("%q allocates %d bytes and pays for %.0f", source, allocated, paid)
	}
	if float64(len(text)) > full.output || !utf8.ValidString(text) {
		t.Errorf("%q writes %d bytes, or some that are not UTF-8", source, len(text))
	}
}

// randomExpression combines the engine's operations with large operands.
func randomExpression(rng *rand.Rand, depth int) string {
	pick := func(words string) string {
		choices := strings.Fields(words)
		return choices[rng.IntN(len(choices))]
	}
	if depth == 0 {
		return pick(`s s l l w m '' 'a' '{0}' 'in' 'gt' 1 -1 9999 99999999999 1.0e18 none ns`)
	}
	a, b, c := randomExpression(rng, depth-1), randomExpression(rng, rng.IntN(depth)), randomExpression(rng, 0)
	args := []string{"", b, b + "," + c, pick("d attribute width indent count default") + "=" + b}[rng.IntN(4)]
	switch rng.IntN(6) {
	case 0:
		return fmt.Sprintf("(%s %s %s)", a, pick("+ - * / // % ** ~ == < in"), b)
	case 1:
		return fmt.Sprintf(pick("(%s)[%s:%s] (%s)[%s::%s] [%s,%s][%s] {%s:%s,%s:1}"), a, b, c)
	case 2:
		return fmt.Sprintf("(%s).%s(%s)", a, pick("strip split startswith replace upper title capitalize count find format items keys values get"), args)
	}
	return fmt.Sprintf("(%s)|%s(%s)", a, pick(`tojson fromjson items join default trim upper title capitalize first length reverse sort
		unique list int float string replace round map select reject selectattr indent wordcount escape dictsort max sum batch
		range joiner cycler strftime_now`), args)
}

func checkRandomExpression(t *testing.T, seed uint64) {
	source := `{% set s = '1<\n{0} ' * 999 %}{% set l = range(999) %}{% set w = s.split(' ') %}{% set m = {s: l, 'a': w} %}` +
		`{% set ns = namespace() %}{% set ns.x = ns %}{% set r = ` + randomExpression(rand.New(rand.NewPCG(seed, 0)), 1+int(seed%3)) + ` %}`
	checkKeepsToBudget(t, mustParse(t, source), source)
}

func TestOperationsKeepToTheirPrices(t *testing.T) {
	for seed := range uint64(300) {
		checkRandomExpression(t, seed)
	}
}

func FuzzOperations(f *testing.F) {
	f.Add(uint64(0))
	f.Fuzz(checkRandomExpression)
}

func FuzzRender(f *testing.F) {
	data, err := os.ReadFile("testdata/probes.json")
	var file struct{ Probes []struct{ Source string } }
	if err != nil || json.Unmarshal(data, &file) != nil {
		f.Fatalf("no probes: %v", err)
	}
	for _, probe := range file.Probes {
		f.Add(probe.Source)
	}
	for _, tt := range greedy {
		f.Add(tt.source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if template, err := Parse([]byte(source)); err == nil {
			checkKeepsToBudget(t, template, source)
		}
	})
}
