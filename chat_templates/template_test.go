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
		{"chained comparison", "{{ 1 < a < 3 }}", "cannot be chained"},
		{"call without a macro", "{% call a.b %}{% endcall %}", "call needs a macro"},
		{"text after an end", "{% if a %}{% endif a %}", "expected the end of the tag"},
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
	tests := []struct{ name, source, want string }{
		{"raised", "\n{{ raise_exception('No.') }}", "line 2: No."},
		{"unknown filter", "{% if false %}\n\n{% elif 1|shout %}{% endif %}", `line 3: unknown filter "shout"`},
		{"undefined as JSON", "{{ missing|tojson }}", "cannot be written as JSON"},
		{"panic in the engine", "{{ 'a'|indent(-1) }}", "invalid operation"},
		{"repeated list", "{{ [1] * 2 }}", "only a string can be repeated"},
		{"missing field", "{{ '{1}'.format(0) }}", "no argument for {1}"},
		{"slice by text", "{{ 'a'['b':] }}", "must be integers"},
		{"changed list", "{% set l = [] %}{{ l.append(l) }}", "cannot change a list"},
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
