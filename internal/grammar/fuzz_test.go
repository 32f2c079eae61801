package grammar

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"ninferkit/internal/ordered"
)

// unlikeTheJudge finds what the outside judge reads otherwise by design:
// OpenAPI's nullable, and the parts of patterns where Go departs from ECMA-262.
var unlikeTheJudge = regexp.MustCompile(`nullable|\\[sSb]|\[\^?\]|\[:|\\u00`)

// checkAnswers has the judge validate what the masks of a schema let through.
// It returns how many answers were judged.
func checkAnswers(t *testing.T, schema string, seed uint64) (judged int) {
	parsed, err := ordered.Parse([]byte(schema))
	if err != nil || parsed == nil {
		return 0
	}
	g, err := NewCompiler(smallTokens, []int32{stopToken}).Compile(Spec{Schema: parsed})
	if err != nil {
		return 0
	}
	judge, err := newJudge(schema)
	if err != nil || unlikeTheJudge.MatchString(schema) {
		judge = validator(t, "true") // the answer must still be JSON
	}
	random := rand.New(rand.NewPCG(seed, 0))
	for range 4 {
		if _, text, ended := babbleUpTo(200, g.Start(false), random); ended {
			if err := validate(judge, text); err != nil {
				t.Fatalf("%s allows %q: %v", schema, text, err)
			}
			judged++
		}
	}
	return judged
}

func FuzzSchema(f *testing.F) {
	for _, tt := range schemaCases {
		f.Add(tt.schema, uint64(0))
	}
	f.Fuzz(func(t *testing.T, schema string, seed uint64) { checkAnswers(t, schema, seed) })
}

// randomSchema combines keywords, which changing bytes seldom does.
func randomSchema(random *rand.Rand, depth int) string {
	pick := func(words string) string {
		choices := strings.Fields(words)
		return choices[random.IntN(len(choices))]
	}
	if depth == 0 {
		return pick(`true false {"$ref":"#"} {"type":"integer"} {"type":"null"} {"const":"a"} {"enum":[1,"b",1.0]} {"type":"string","maxLength":2}`)
	}
	forms := strings.Fields(`"type":T "type":[T,"null"] "enum":[V,V,V] "const":V "minimum":N "maximum":N "exclusiveMinimum":N
		"exclusiveMaximum":N "multipleOf":D "minLength":C "maxLength":C "pattern":P "format":F "items":S "prefixItems":[S,S]
		"minItems":C "maxItems":C "uniqueItems":true "properties":{"a":S,"b":S} "required":[K] "additionalProperties":S
		"propertyNames":S "minProperties":C "maxProperties":C "anyOf":[S,S] "oneOf":[S,S] "allOf":[S,S]`)
	blanks := map[string]string{
		"T": `"object" "object" "array" "string" "integer" "number" "boolean"`, "K": `"a" "b" "c"`, "C": `0 1 2 3`,
		"V": `1 1.0 2.5 -3 "a" "ab" "" null true [] [1] {} {"a":1}`, "N": `-10 -0.5 0 1 2.25 1e2`, "D": `1 3 0.5 0.02`,
		"P": `"^a" "b$" "^[a-c]*$" "^.{2}$" "é|\\d"`, "F": `"date" "ipv4" "uuid"`,
	}
	var members []string
	for _, i := range random.Perm(len(forms))[:1+random.IntN(5)] {
		name, value, _ := strings.Cut(forms[i], ":")
		if strings.Contains(strings.Join(members, ","), name+" :") {
			continue
		}
		members = append(members, name+" :"+blank.ReplaceAllStringFunc(value, func(kind string) string {
			if kind == "S" {
				return randomSchema(random, random.IntN(depth))
			}
			return pick(blanks[kind])
		}))
	}
	return "{" + strings.Join(members, ",") + "}"
}

var blank = regexp.MustCompile(`[A-Z]`)

func checkRandomSchema(t *testing.T, seed uint64) int {
	return checkAnswers(t, randomSchema(rand.New(rand.NewPCG(seed, 1)), 3), seed)
}

func TestRandomSchemas(t *testing.T) {
	judged := 0
	for seed := range uint64(150) {
		judged += checkRandomSchema(t, seed)
	}
	if judged < 200 {
		t.Errorf("only %d answers were judged", judged)
	}
}

func FuzzKeywords(f *testing.F) {
	f.Add(uint64(0))
	f.Fuzz(func(t *testing.T, seed uint64) { checkRandomSchema(t, seed) })
}

// FuzzPattern holds an automaton to Go's regexp, on the given text and on one that it accepts.
func FuzzPattern(f *testing.F) {
	for _, pattern := range []string{`^[\w.]+@\S{2,3}$`, `(?i)k[a-c]|^$`, `a.?(b|\u00e9)*$`, `^(?!a)(?=.*b)[^]+`, `[\p{Greek}\s-]`} {
		f.Add(pattern, "a.b@cé")
	}
	f.Fuzz(func(t *testing.T, pattern, text string) {
		var d dfa
		var err error
		if attempt(func() { d, err = compilePattern(&budget{spent: maxSteps * 9 / 10}, pattern) }) != nil || err != nil {
			return
		}
		judge, err := regexp.Compile(toGoSyntax(pattern))
		if err != nil { // Go has no lookahead
			return
		}
		for _, text := range []string{text, shortestText(d)} {
			if utf8.ValidString(text) && d.matches(text) != judge.MatchString(text) {
				t.Errorf("%q matches %q: %v", pattern, text, d.matches(text))
			}
		}
	})
}

func shortestText(d dfa) string {
	var text []rune
	for state, distance := int32(0), d.shortest(); len(d) > 0 && distance[state] > 0; {
		for _, e := range d[state].edges {
			if distance[e.to] < distance[state] {
				text, state = append(text, e.high), e.to
				break
			}
		}
	}
	return string(text)
}
