package grammar

import (
	"errors"
	"strings"
	"testing"

	memory "ninferkit/internal/fixture/budget"
)

func TestLargeSchemasAreRefused(t *testing.T) {
	if !memory.Capped(t, 256<<20) {
		return
	}
	many := `"allOf":[` + strings.TrimSuffix(strings.Repeat(`{"anyOf":[{},{}]},`, 10), ",") + `]` // 1024 alternatives
	tests := []struct{ name, schema, want string }{
		{"bytes", `{"description":"` + strings.Repeat("a", maxSpecBytes) + `"}`, "the limit is 1048576"},
		{"a long pattern", `{"pattern":"` + strings.Repeat("a", maxPatternBytes+1) + `"}`, "longer than 4096"},
		{"ranges in any case", `{"pattern":"(?i)` + strings.Repeat("[b-\U0001E942]", 500) + `"}`, "too complex"},
		{"a large set", `{"uniqueItems":true,"items":{"enum":[` + list(20_000, "%d") + `]}}`, "up to 1024 values"},
		{"a long name in many alternatives", `{` + many + `,"additionalProperties":false,"properties":{"` + strings.Repeat("a", 500_000) + `":{}}}`, "too complex"},
		{"references to a wide schema", `{"$defs":{"a":{` + list(40_000, `"x-%d":0`) + `}},"anyOf":[` + list(9000, `{"$ref":"#/$defs/a","x-":%d}`) + `]}`, "too complex"},
		{"long numbers", `{"allOf":[` + list(100, `{"multipleOf":1e-%d}`) + `],"enum":[` + list(2000, "%de300") + `]}`, "too complex"},
	}
	for _, tt := range tests {
		_, err := NewCompiler(smallTokens, nil).Compile(Spec{Schema: parse(t, tt.schema)})
		if _, ok := errors.AsType[*Error](err); !ok || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s: got %.200v, want an Error with %q", tt.name, err, tt.want)
		}
	}
}

func TestToolWithManyParameters(t *testing.T) {
	tool := Tool{Name: "f", Parameters: parse(t, `{"properties":{`+list(maxUnordered+1, `"p%d":{}`)+`}}`)}
	checkTexts(t, compile(t, smallTokens, Spec{Tools: []Tool{tool}, MustCall: true}), false, true, call("f", "p7", "a", "other", "b"))
	tool.Strict = true
	if _, err := NewCompiler(smallTokens, nil).Compile(Spec{Tools: []Tool{tool}}); err == nil || !strings.Contains(err.Error(), "more than 1024 parameters") {
		t.Errorf("got %v, want an error with the limit", err)
	}
}

// Every array here can be any of 100, and which one shows only at its end.
func TestNestedAmbiguityIsBounded(t *testing.T) {
	if !memory.Capped(t, 256<<20) {
		return
	}
	const depth = 7
	schema := `{"anyOf":[{"type":"null"},` + list(100, `{"type":"array","prefixItems":[{"$ref":"#"},{"const":%d}],"items":false}`) + `]}`
	g := compile(t, smallTokens, Spec{Schema: parse(t, schema)})
	m := g.Start(false)
	for _, id := range smallTokens.split(strings.Repeat("[", depth)+"null"+strings.Repeat("]", depth), longest) {
		before := g.terms.derived
		g.terms.trim()
		if m.Accept(id); g.terms.derived-before > 2*maxReadings {
			t.Fatalf("one token took %d derivatives", g.terms.derived-before)
		}
	}
	if m.state == nil || !m.state.complete {
		t.Error("the document is not complete")
	}
	mask := smallTokens.newMask()
	if m.Mask([]int32{smallTokens.ids["abc"]}, mask); members(mask) != nil {
		t.Errorf("after a token that fits no reading, %v are allowed", members(mask))
	}
}

// following compiles a schema and asks for the mask of each token of a text.
func following(t testing.TB, schema, text string) func() {
	spec, ids := Spec{Schema: parse(t, schema)}, smallTokens.split(text, longest)
	return func() {
		if !allows(compile(t, smallTokens, spec).Start(false), ids) {
			t.Fatalf("%.80s is not allowed", text)
		}
	}
}

func workloads(t testing.TB) map[string]func(scale int) func() {
	return map[string]func(int) func(){
		"properties": func(scale int) func() {
			n := 50 * scale
			return following(t, `{"properties":{`+list(n, `"p%d":{"type":"integer"}`)+`},"required":[`+list(n, `"p%d"`)+`]}`, "{"+list(n, `"p%d":1`)+"}")
		},
		"enum":        func(scale int) func() { return following(t, `{"enum":[`+list(500*scale, `"room_%d"`)+`]}`, `"room_7"`) },
		"annotations": func(scale int) func() { return following(t, `{`+list(2000*scale, `"x-%d":0`)+`}`, `1`) },
		"long answer": func(scale int) func() { return following(t, `{}`, "["+list(200*scale, `{"the name":%d}`)+"]") },
		"deep answer": func(scale int) func() {
			return following(t, `{}`, strings.Repeat("[", 50*scale)+strings.Repeat("]", 50*scale))
		},
	}
}

func TestMemoryGrowsInProportion(t *testing.T) {
	for name, prepare := range workloads(t) {
		t.Run(name, func(t *testing.T) { memory.Proportional(t, prepare) })
	}
}

func BenchmarkScale(b *testing.B) {
	for name, prepare := range workloads(b) {
		b.Run(name, func(b *testing.B) { memory.Scale(b, prepare) })
	}
}
