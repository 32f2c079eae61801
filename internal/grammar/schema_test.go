package grammar

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v5"
)

type texts = []string

var schemaCases = []struct {
	name, schema   string
	valid, invalid texts
}{
	{"any object", `{"type":"object"}`,
		texts{`{}`, `{ }`, "{\n  \"a\": [1, -2.5e+3, {\"b\": null}],\n  \"é\": \"日本語\"\n}", `{"":"\"\\\/\b\u00e9\uD83D\ude00😀"}`},
		texts{`[]`, `{`, `{"a":01}`, `{"a":1,}`, `{"a":"\x"}`, "{\"a\":\"\n\"}", `{} `, `{  }`, "{\n\n}", `{"a":1.}`, `{"a":"\ud83d"}`, `{"a":"\ude00"}`,
			"{\"a\":\"\xc0\x80\"}", "{\"a\":\"\xed\xa0\x80\"}", "{\"a\":\"\xf4\x90\x80\x80\"}", "{\"a\":\"\xe0\x80\x80\"}", "{\"a\":\"\xe6\x97\"}", "{\n" + strings.Repeat(" ", 33) + "}"}},
	{"required and optional properties", `{"type":"object","properties":{"a":{"type":"integer"},"name":{"type":["string","null"]},"c":{"type":"boolean"},"no":false},"required":["name"],"additionalProperties":false}`,
		texts{`{"name":null}`, `{"a":1,"name":"x","c":true}`}, texts{`{}`, `{"a":1}`, `{"name":1}`, `{"name":"x","d":1}`, `{"name":"x","name":"y"}`, `{"name":"x","no":1}`}},
	{"other members cannot shadow a property", `{"type":"object","properties":{"a":{"type":"null"}},"required":["b"],"additionalProperties":{"type":"integer"}}`,
		texts{`{"a":null,"b":1,"ab":2,"":3}`}, texts{`{"b":1,"a":2}`, `{"b":1,"\u0061":2}`, `{"b":"x"}`}},
	{"a record", `{"type":"object","propertyNames":{"pattern":"^[a-c]+$","maxLength":2},"properties":{"d":{}},"additionalProperties":{"const":1},"minProperties":1,"maxProperties":2}`,
		texts{`{"ab":1}`, `{"a":1,"c":1}`}, texts{`{}`, `{"abc":1}`, `{"d":1}`, `{"a":1,"b":1,"c":1}`}},
	{"room is kept for required properties", `{"type":"object","properties":{"a":{"const":1},"b":{"const":2}},"required":["b"],"maxProperties":1}`,
		texts{`{"b":2}`}, texts{`{"a":1,"b":2}`}},
	{"constants", `{"enum":["a","ab","é\"",1,1.5,null,[1,2],{"k":true}]}`, texts{`"ab"`, `"é\""`, `1`, `1.5`, `[1, 2]`, `{"k": true}`}, texts{`"b"`, `2`, `true`}},
	{"constants meet their neighbours", `{"type":["string","integer"],"enum":["a","bb","cc",1,6,7,8.5,null],"minLength":2,"pattern":"b","minimum":2,"multipleOf":2}`,
		texts{`"bb"`, `6`}, texts{`"a"`, `"cc"`, `1`, `7`, `8.5`, `null`}},
	{"length counts characters", `{"type":"string","minLength":2,"maxLength":3}`, texts{`"日本"`, `"😀\n\ud83d\ude00"`, `"abc"`}, texts{`"é"`, `"abcd"`, `" the"`}},
	{"a long limit", `{"type":"string","maxLength":40}`, texts{`"` + strings.Repeat(" the", 10) + `"`}, texts{`"a` + strings.Repeat(" the", 10) + `"`}},
	{"a pattern with gaps in its lengths", `{"type":"string","pattern":"^(abc|é{5})+$","minLength":7,"maxLength":8}`, texts{`"abcééééé"`}, texts{`"abcabc"`, `"abcabcabc"`}},
	{"patterns that count any characters", `{"type":"array","minItems":3,"items":false,"prefixItems":[{"type":"string","pattern":"^.{1,6}$"},
		{"type":"string","pattern":"^.{2,12}$","minLength":3,"maxLength":5},{"type":"string","pattern":"^(.{3}|a.{10})$"}]}`,
		texts{`[" thein","abc","ahello worl"]`}, texts{`[" theing","abc","abc"]`, `["a"," thein","abc"]`, `["a","abc"," the"]`}},
	{"a pattern may match anywhere", `{"type":"string","maxLength":12,"pattern":"[Aa]b|^x\\d$"}`, texts{`"..Ab.."`, `"x1"`}, texts{`"x12"`, `"AB"`}},
	{"a pattern in any script", `{"type":"string","pattern":"^[\\p{Han}😀-😏]{1,2}[\"\\\\]$"}`, texts{`"日😀\\"`, `"\u65e5\""`}, texts{`"é\""`}},
	{"arrays", `{"type":"array","prefixItems":[{"type":"null"}],"items":{"type":"boolean"},"minItems":2,"maxItems":3}`,
		texts{`[null,true]`, `[ null, true,false ]`}, texts{`[null]`, `[true,true]`, `[null,true,true,true]`}},
	{"a tuple of draft 7", `{"$schema":"http://json-schema.org/draft-07/schema#","type":"array","items":[{"const":1},{"const":2}],"additionalItems":false}`,
		texts{`[]`, `[1,2]`}, texts{`[1,2,3]`}},
	{"a set", `{"type":"array","items":{"enum":["a","b",1]},"uniqueItems":true,"minItems":2}`, texts{`["b",1,"a"]`}, texts{`["a","a"]`, `["a"]`}},
	{"numbers", `{"type":"array","prefixItems":[{"type":"integer","minimum":-15,"exclusiveMaximum":120},{"type":"number","exclusiveMinimum":0,"maximum":1},
		{"type":"number","multipleOf":0.25},{"type":"integer","minimum":-9007199254740991,"maximum":9007199254740991}],"items":false,"minItems":4}`,
		texts{`[-15,1.0,-2.75,9007199254740991]`}, texts{`[120,1,0,0]`, `[0,0.0,0,0]`, `[0,1,0.3,0]`, `[0,1,0,9007199254740992]`}},
	{"recursion", `{"$ref":"#/$defs/a~1b","$defs":{"a/b":{"type":"object","title":"Tree","properties":{"kids":{"type":"array","maxItems":2,"items":{"$ref":"#"}}},"additionalProperties":false}}}`,
		texts{`{"kids":[{"kids":[{}]},{}]}`}, texts{`{"kids":[1]}`}},
	{"a branch that never ends is left out", `{"anyOf":[{"type":"null"},{"$ref":"#/$defs/loop"}],"$defs":{"loop":{"type":"object","properties":{"a":{"$ref":"#/$defs/loop"}},"required":["a"]}}}`,
		texts{`null`}, texts{`{}`}},
	{"ambiguous recursion", `{"anyOf":[{"type":"null"},{"type":"array","prefixItems":[{"$ref":"#"},{"const":1}],"items":false},{"type":"array","prefixItems":[{"$ref":"#"},{"const":2}],"items":false}]}`,
		texts{strings.Repeat("[", 60) + "null" + strings.Repeat(",1],2]", 30)}, texts{`[null,3]`}},
	{"a tagged union", `{"type":"object","required":["kind"],"discriminator":{"propertyName":"kind"},"oneOf":[
		{"properties":{"kind":{"const":"leaf"},"n":{"type":"integer"}},"additionalProperties":false},
		{"properties":{"kind":{"enum":["box"]},"in":{"$ref":"#"}},"required":["in"],"additionalProperties":false}]}`,
		texts{`{"kind":"box","in":{"kind":"leaf","n":1}}`}, texts{`{"kind":"box"}`, `{"kind":"box","n":1}`}},
	{"allOf", `{"allOf":[{"type":"object","properties":{"a":{"type":"number","minimum":1},"b":{}},"additionalProperties":false},
		{"properties":{"a":{"type":"integer","maximum":3},"b":{"enum":[1,"x"]},"c":{}},"required":["a"]}]}`,
		texts{`{"a":3,"b":"x"}`}, texts{`{"a":1.5}`, `{"a":4}`, `{"a":1,"c":1}`, `{}`}},
	{"a format beside a pattern", `{"type":"string","format":"date-time","pattern":"^20\\d\\d-.*:00Z$"}`, texts{`"2025-12-31T08:00:00Z"`}, texts{`"1999-12-31T08:00:00Z"`}},
	{"date", formatSchema("date"), texts{`"2024-02-29"`, `"2000-02-29"`}, texts{`"2100-02-29"`, `"2025-04-31"`}},
	{"time", formatSchema("time"), texts{`"23:59:59.5+01:00"`}, texts{`"24:00:00Z"`}},
	{"date-time", formatSchema("date-time"), texts{`"2025-12-31T08:00:00Z"`}, texts{`"2025-12-31 08:00"`}},
	{"duration", formatSchema("duration"), texts{`"P1Y2M3DT4H5M"`, `"P2W"`}, texts{`"P"`, `"P1DT"`}},
	{"email", formatSchema("email"), texts{`"a.b+c@mail.example.com"`}, texts{`"a..b@example.com"`, `"a@"`}},
	{"hostname", formatSchema("hostname"), texts{`"a-b.example.com"`}, texts{`"-a.com"`}},
	{"ipv4", formatSchema("ipv4"), texts{`"192.0.2.255"`}, texts{`"192.0.2.256"`, `"01.0.0.0"`}},
	{"ipv6", formatSchema("ipv6"), texts{`"::"`, `"2001:db8::1"`, `"1:2:3:4:5:6:7:8"`}, texts{`"1::2::3"`}},
	{"uri", formatSchema("uri"), texts{`"https://example.com:8/a%20b?q=1#x"`, `"urn:isbn:1"`}, texts{`"example"`, `"http://a/ b"`}},
	{"uri-reference", formatSchema("uri-reference"), texts{`"../a?b"`}, texts{`"a b"`}},
	{"uuid", formatSchema("uuid"), texts{`"123e4567-e89b-12d3-a456-426614174000"`}, texts{`"123e4567"`}},
}

func formatSchema(name string) string { return fmt.Sprintf(`{"type":"string","format":%q}`, name) }

func validate(judge *jsonschema.Schema, text string) error {
	if !utf8.ValidString(text) || !json.Valid([]byte(text)) {
		return errors.New("not JSON in UTF-8")
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var value any
	return errors.Join(decoder.Decode(&value), judge.Validate(value))
}

func TestSchemas(t *testing.T) {
	for _, tt := range schemaCases {
		t.Run(tt.name, func(t *testing.T) {
			g, judge := compile(t, smallTokens, Spec{Schema: parse(t, tt.schema)}), validator(t, tt.schema)
			checkTexts(t, g, false, true, tt.valid...)
			checkTexts(t, g, false, false, tt.invalid...)
			random := rand.New(rand.NewPCG(3, 4))
			for range 200 {
				if _, text := babble(t, g.Start(false), random); validate(judge, text) != nil {
					t.Fatalf("generated %q: %v", text, validate(judge, text))
				}
			}
		})
	}
}

// The outside validator reads patterns as Go does, so these rest on ECMA-262 itself.
func TestPatternDialect(t *testing.T) {
	tests := []struct {
		name, pattern  string
		valid, invalid texts
	}{
		{"white space is Unicode's", `^\S\s[^\s@][\s\S]$`, texts{"a\u00a0b\n"}, texts{"\u00a0 b.", "a \ufeff."}},
		{"a class beside a hyphen makes no range", `^[\s-x][!-#\s]$`, texts{"- ", `x"`}, texts{"a "}},
		{"the dot stops at line ends", `^.[.][^]$`, texts{"é.\n"}, texts{"\r..", "\u2028..", "aaa"}},
		{"escapes of code points", `^[\u0041-\u0043]\u{1F600}\\u$`, texts{`B😀\u`}, texts{`D😀\u`}},
		{"an address, with lookaheads", `^(?!\.)(?!.*\.\.)[a-z.]+@[a-z]+$`, texts{"a.b@c"}, texts{".a@c", "a..b@c"}},
		{"a password", `^(?=.*\d)(?=.*[A-Z]).{4,}$`, texts{"ab1C"}, texts{"abcD", "a1C"}},
		{"a decimal", `^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$`, texts{"-.5"}, texts{"", "-."}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			d := builtin(tt.pattern)
			for i, text := range append(tt.valid, tt.invalid...) {
				if want := i < len(tt.valid); d.matches(text) != want {
					t.Errorf("%q matches: %v", text, !want)
				}
			}
		})
	}
}

func TestNumberBoundsAgreeWithArithmetic(t *testing.T) {
	values := strings.Fields(`-1000 -100 -99.5 -10 -1.25 -1.2 -1 -0.05 0 0.0 0.049 0.05 0.050 0.5 1 1.2 1.25 1.251 9 10 10.0 99.5 100 101 1000`)
	exact := func(text string) *big.Rat { r, _ := new(big.Rat).SetString(text); return r }
	keywords := map[string]func(value, limit *big.Rat) bool{
		"minimum":          func(v, l *big.Rat) bool { return v.Cmp(l) >= 0 },
		"maximum":          func(v, l *big.Rat) bool { return v.Cmp(l) <= 0 },
		"exclusiveMinimum": func(v, l *big.Rat) bool { return v.Cmp(l) > 0 },
		"exclusiveMaximum": func(v, l *big.Rat) bool { return v.Cmp(l) < 0 },
		"multipleOf":       func(v, l *big.Rat) bool { return new(big.Rat).Quo(v, l).IsInt() },
	}
	for keyword, holds := range keywords {
		for _, limit := range strings.Fields(`-1e2 -99.5 -1.25 -0.05 0 5e-2 1 1.25 10 100`) {
			if keyword == "multipleOf" && exact(limit).Sign() <= 0 {
				continue
			}
			g := compile(t, smallTokens, Spec{Schema: parse(t, fmt.Sprintf(`{"type":"number",%q:%s}`, keyword, limit))})
			for _, value := range values {
				if want := holds(exact(value), exact(limit)); allows(g.Start(false), smallTokens.split(value, longest)) != want {
					t.Errorf("%s %s allows %s: %v", keyword, limit, value, !want)
				}
			}
		}
	}
}

// list joins n items, which format makes of their numbers.
func list(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

// The budget must leave room for the largest things that honest clients send.
func TestLargeSchemasCompile(t *testing.T) {
	const address = `{"type":"string","format":"email","maxLength":254,"pattern":"^(?!\\.)(?!.*\\.\\.)[\\w'+.-]+@([a-z0-9-]+\\.)+[a-z]{2,}$"}`
	for name, schema := range map[string]string{
		"properties":   `{"properties":{` + list(2000, `"field_%d_name":{"type":"integer","minimum":0,"maximum":9007199254740991}`) + `}}`,
		"constants":    `{"enum":[` + list(10_000, `"light.room_%d"`) + `]}`,
		"tagged union": `{"oneOf":[` + list(100, `{"type":"object","required":["op"],"properties":{"op":{"const":%d},"text":{"type":"string"}}}`) + `]}`,
		"addresses":    `{"properties":{` + list(20, `"to%d":`+address) + `}}`,
		"long pattern": `{"type":"string","pattern":"^.{1,1000}$"}`,
		"letters":      `{"type":"string","pattern":"^[\\p{L} ]{1,64}$"}`,
	} {
		if _, err := NewCompiler(smallTokens, nil).Compile(Spec{Schema: parse(t, schema)}); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	pair := `{"anyOf":[{"minimum":1},{"minimum":2}]}`
	tests := []struct{ name, schema, want string }{
		{"an unsupported keyword", `{"properties":{"a/b":{"if":{}}}}`, `"if" at #/properties/a~1b is not supported`},
		{"a misspelt keyword", `{"maxlength":1}`, `"maxlength"`},
		{"not", `{"not":{"type":"null"}}`, `"not"`},
		{"an unknown format", formatSchema("isbn"), `"format" at # is "isbn"`},
		{"an unknown type", `{"type":"float"}`, `"float"`},
		{"a malformed count", `{"minItems":-1}`, `"minItems"`},
		{"a malformed subschema", `{"items":3}`, `#/items must be`},
		{"overlapping oneOf", `{"oneOf":[{"type":"integer"},{"type":"number"}]}`, `"oneOf" at # has branches 0 and 1`},
		{"oneOf whose tag may be absent", `{"type":"object","oneOf":[{"properties":{"k":{"const":1}}},{"properties":{"k":{"const":2}}}]}`, `"oneOf"`},
		{"unique strings", `{"items":{"type":"string"},"uniqueItems":true}`, `"uniqueItems"`},
		{"many free members", `{"minProperties":2}`, `"minProperties"`},
		{"a described constant", `{"const":[1],"minItems":2}`, `"enum"`},
		{"a back-reference", `{"pattern":"(a)\\1"}`, `"pattern"`},
		{"a word boundary", `{"pattern":"\\ba"}`, `word boundaries`},
		{"a lookahead in one branch", `{"pattern":"^(?!a)b|a"}`, `"pattern"`},
		{"a large divisor", `{"multipleOf":1001}`, `"multipleOf"`},
		{"another document", `{"$ref":"other.json"}`, `"$ref"`},
		{"a missing target", `{"$ref":"#/$defs/a"}`, `does not exist`},
		{"a changed base", `{"items":{"$id":"b.json","items":{"$ref":"#"}}}`, `nested $id`},
		{"an empty loop", `{"anyOf":[{"$ref":"#"}]}`, `refers to itself`},
		{"no value", `{"type":"integer","minimum":1.2,"maximum":1.8}`, `no value`},
		{"no finite value", `{"type":"array","minItems":1,"items":{"$ref":"#"}}`, `no value`},
		{"an exponential pattern", `{"pattern":"a.{40}$"}`, `"pattern" at # makes the schema too complex`},
		{"exponential alternatives", `{"allOf":[` + strings.Repeat(pair+",", 40) + `{}]}`, `alternatives`},
		{"a huge minimum length", `{"minLength":2000000000}`, `too complex`},
		{"a huge exponent", `{"minimum":1e-999999999}`, `too many digits`},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			_, err := NewCompiler(smallTokens, nil).Compile(Spec{Schema: parse(t, tt.schema)})
			if _, ok := errors.AsType[*Error](err); !ok || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got %v, want an Error with %q", err, tt.want)
			}
		})
	}
}
