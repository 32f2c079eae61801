package chattemplates_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	chattemplates "ninferkit/chat_templates"
)

// The probes were recorded by tools/reference/template_probes.py.
func TestRendersAsTransformersDoes(t *testing.T) {
	data, err := os.ReadFile("testdata/probes.json")
	if err != nil {
		t.Fatal(err)
	}
	var file struct {
		Context json.RawMessage
		Probes  []struct{ Name, Source, Text string }
	}
	if err := json.Unmarshal(data, &file); err != nil || len(file.Probes) == 0 {
		t.Fatalf("no probes: %v", err)
	}
	for _, p := range file.Probes {
		renderCase{Name: p.Name, Context: file.Context, Text: p.Text}.check(t, parse(t, []byte(p.Source)))
	}
}

func TestParseErrors(t *testing.T) {
	tests := []struct{ name, source, want string }{
		{"empty", "", "empty"},
		{"not UTF-8", "\xff", "UTF-8"},
		{"open tag", "a\n{{ b", "line 2: the tag, or a bracket in it, is not closed"},
		{"open string", "{{ 'b }}", "line 1: the string is not closed"},
		{"open comment", "{# a", "line 1: the comment is not closed"},
		{"open raw", "{% raw %}a", "no endraw"},
		{"open block", "\n\n{% if a %}\n", "line 3: if has no endif"},
		{"wrong end", "{% if a %}\n{% endfor %}", "line 2: unexpected endfor"},
		{"stray bracket", "{{ a) }}", `unexpected ")"`},
		{"stray character", "{{ a $ b }}", "unexpected '$'"},
		{"bad expression after a long string", "{{ 'a\nb' }}\n{{ 1 + }}", "line 3"},
		{"unknown statement", "{% include 'a' %}", `unknown statement "include"`},
		{"reserved name", "{% set __step = 1 %}", "reserved"},
		{"deep brackets", "{{" + strings.Repeat("(", 1<<20), "more than 4096 tokens"},
		{"deep blocks", strings.Repeat("{% if a %}", 100), "nested more than 64"},
		{"recursion in a default", "{% macro f(a=f()) %}{% endmacro %}", "cannot call"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if _, err := chattemplates.Parse([]byte(tt.source)); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got error %v, want one with %q", err, tt.want)
			}
		})
	}
}

func TestRenderErrors(t *testing.T) {
	doubling := func(start, next string) string {
		return "{% set ns = namespace(x=" + start + ") %}{% for i in range(99) %}{% set ns.x = " + next + " %}{% endfor %}"
	}
	tests := []struct{ name, source, want string }{
		{"raised", "\n{{ raise_exception('No.') }}", "line 2: No."},
		{"unknown filter", "{% if false %}\n\n{% elif 1|shout %}{% endif %}", `line 3: unknown filter "shout"`},
		{"undefined as JSON", "{{ missing|tojson }}", "cannot be written as JSON"},
		{"panic in the engine", "{{ 'a' * -1 }}", "invalid operation"},
		{"long loops", "{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}", "too many steps"},
		{"huge range", "{{ range(1000000000000) }}", "more than 100000 items"},
		{"endless recursion", "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "endless recursion"},
		{"endless output", "{% for i in range(9999) %}{{ 'a' * 9999 }}{% endfor %}", "too much text"},
		{"doubling string", doubling("'a'", "ns.x ~ ns.x"), "too many steps"},
		{"doubling list", doubling("[]", "[ns.x, ns.x]"), "too many steps"},
		{"namespace in itself", "{% set ns = namespace() %}{% set ns.x = [ns] %}{{ ns ~ '' }}", "contains itself"},
		{"list in itself", "{% set l = [] %}{{ l.append(l) }}{{ l ~ '' }}", "cannot change a list"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if _, err := parse(t, []byte(tt.source)).Render([]byte(`{}`)); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got error %v, want one with %q", err, tt.want)
			}
		})
	}
}

func TestContextMustBeAnObject(t *testing.T) {
	for _, context := range []string{"[]", "{"} {
		if _, err := parse(t, []byte("a")).Render([]byte(context)); err == nil {
			t.Errorf("context %q was accepted", context)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("{% raw %}{{{% endraw %}{#-#}{% for a, b in {'a': 1}|items %}{% set c = a.strip() %}{% endfor %}")
	f.Fuzz(func(t *testing.T, source string) {
		if template, err := chattemplates.Parse([]byte(source)); (template == nil) == (err == nil) {
			t.Errorf("got template %v and error %v", template, err)
		}
	})
}
