package ordered

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"ninferkit/internal/fixture/budget"
)

// The expected texts are what Python's json.dumps gives.
func TestMarshal(t *testing.T) {
	nested := json.RawMessage(`{"b": [1, {}], "a": []}`)
	tests := []struct {
		name  string
		style Style
		value any
		want  string
	}{
		{"members keep their order", Style{}, nested, `{"b":[1,{}],"a":[]}`},
		{"literals", Style{}, json.RawMessage(`[true, false, null]`), `[true,false,null]`},
		{"whole reals get a point", Style{}, []float64{0, 1e7, 1e15}, `[0.0,10000000.0,1000000000000000.0]`},
		{"extreme reals get an exponent", Style{}, []float64{1e-4, 1e-6, 1e16}, `[0.0001,1e-06,1e+16]`},
		{"float32 is widened first", Style{}, float32(1e-6), `9.999999974752427e-07`},
		{"numbers are respelled", Style{}, json.RawMessage(`[1E3, 2.50, -0, -0.0]`), `[1000.0,2.5,0,-0.0]`},
		{"long integers stay exact", Style{}, json.Number("123456789012345678901234"), `123456789012345678901234`},
		{"Go slices", Style{}, []any{[]int{1}, []string{"a"}, []uint64{2}, []int64(nil)}, `[[1],["a"],[2],[]]`},
		{"only what must be is escaped", Style{}, "\"\\\b\f\n\r\t\x1b/<&\x7f\u2028", `"\"\\\b\f\n\r\t\u001b/<&` + "\x7f\u2028\""},
		{"escapes are read", Style{}, json.RawMessage(`"a\/\u00E9\ud83d\ude00\nz"`), `"a/é😀\nz"`},
		{"ASCII only", Style{EnsureASCII: true}, "é😀\x7f", `"\u00e9\ud83d\ude00\u007f"`},
		{"separators and sorting", Style{ItemSeparator: ", ", KeySeparator: ": ", SortKeys: true}, nested, `{"a": [], "b": [1, {}]}`},
		{"indent", Style{Indent: " "}, nested, "{\n \"b\":[\n  1,\n  {}\n ],\n \"a\":[]\n}"},
		{"indent of zero", Style{Multiline: true}, []int{1, 2}, "[\n1,\n2\n]"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got, err := tt.style.Marshal(tt.value); err != nil || string(got) != tt.want {
				t.Errorf("got %s, %v; want %s", got, err, tt.want)
			}
		})
	}
}

func TestMarshalRefusesWhatJSONCannotHold(t *testing.T) {
	cycle := []any{nil}
	cycle[0] = cycle
	for i, value := range []any{math.NaN(), math.Inf(1), "\xff", json.Number("[1]"), map[string]int{}, cycle} {
		if got, err := Marshal(value); err == nil {
			t.Errorf("value %d gave %s, want an error", i, got)
		}
	}
}

func TestParseErrors(t *testing.T) {
	tests := []struct{ name, text, want string }{
		{"empty", ``, "line 1, column 1: expected a value, but the text ends"},
		{"repeated key", "{\"é\":1,\n \"\\u00e9\":2}", `line 2, column 2: key "é" is repeated`},
		{"columns count characters", `["é" 1]`, "column 6: expected ',' or ']'"},
		{"trailing comma", `{"a":1,}`, "expected a key"},
		{"missing colon", `{"a" 1}`, "expected ':'"},
		{"text after the value", `{} x`, "expected the end"},
		{"leading zero", `01`, "expected the end"},
		{"bare point", `1.`, "expected a digit"},
		{"NaN", `NaN`, "expected a value"},
		{"huge real", `1e999`, "too large"},
		{"byte-order mark", "\uFEFF{}", "byte-order mark"},
		{"invalid UTF-8", "\"\xc3\"", "invalid UTF-8"},
		{"lone surrogate", `"\ud800x"`, "surrogate"},
		{"short escape", `"\u12"`, "invalid escape"},
		{"raw newline", "\"a\nb\"", "must be escaped"},
		{"open string", `"a`, "closing quote"},
		{"deep nesting", strings.Repeat("[", 1e5), "nested"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if _, err := Parse([]byte(tt.text)); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got error %v, want %q", err, tt.want)
			}
		})
	}
}

func TestObjectThroughEncodingJSON(t *testing.T) {
	var holder struct{ O Object }
	if err := json.Unmarshal([]byte(`{"O":{"z":1,"a":2}}`), &holder); err != nil {
		t.Fatal(err)
	}
	if got, ok := holder.O.Get("a"); !ok || got != json.Number("2") {
		t.Errorf(`Get("a") = %v, %v`, got, ok)
	}
	holder.O.Set("z", 3)
	holder.O.Set("m", 4)
	const want = `{"O":{"z":3,"a":2,"m":4}}`
	if got, err := json.Marshal(holder); err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

// FuzzParse holds the parser to encoding/json, and writes what it read back in every style.
func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"a":[1,-2.5e3,"\ud83d\ude00\n",true,null],"b":{}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		value, err := Parse(data)
		if err != nil {
			return
		}
		if !json.Valid(data) {
			t.Fatalf("accepted %q, which encoding/json refuses", data)
		}
		var want any
		tooLarge := json.Unmarshal(data, &want) != nil // an integer beyond float64
		for _, style := range []Style{{}, {Indent: "\t", SortKeys: true, EnsureASCII: true}} {
			text, err := style.Marshal(value)
			if err != nil || !json.Valid(text) {
				t.Fatalf("%q was written back as %q, %v", data, text, err)
			}
			var got any
			if !tooLarge && (json.Unmarshal(text, &got) != nil || !reflect.DeepEqual(got, want)) {
				t.Fatalf("%q was written back as %q", data, text)
			}
		}
	})
}

func TestDeepNestingIsRefusedCheaply(t *testing.T) {
	if !budget.Capped(t, 64<<20) {
		return
	}
	for _, opening := range []string{"[", `{"a":`} {
		if _, err := Parse(bytes.Repeat([]byte(opening), 2<<20)); err == nil || !strings.Contains(err.Error(), "more than 200 deep") {
			t.Errorf("%s: got error %v, want one with the limit", opening, err)
		}
	}
}

// roundTrip reads and writes one object of many members.
func roundTrip(t testing.TB) func(scale int) func() {
	return func(scale int) func() {
		text := []byte(`{"":0`)
		for i := range 2000 * scale {
			text = fmt.Appendf(text, `,"k%d":[1.5,"a\n"]`, i)
		}
		text = append(text, '}')
		return func() {
			if _, err := Marshal(json.RawMessage(text)); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestMemoryGrowsInProportion(t *testing.T) { budget.Proportional(t, roundTrip(t)) }
func BenchmarkScaleRoundTrip(b *testing.B)     { budget.Scale(b, roundTrip(b)) }
