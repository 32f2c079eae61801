package grammar

import (
	"errors"
	"io"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"ninferkit/internal/ordered"
)

// testTokens has a stop token, another special one, all bytes, and then longer pieces.
type testTokens struct {
	texts []string
	ids   map[string]int32
}

const stopToken, specialToken = 0, 1

func newTestTokens(pieces ...string) *testTokens {
	v := &testTokens{ids: map[string]int32{}}
	v.add("<|im_end|>", "<|im_start|>")
	for b := range 256 {
		v.add(string([]byte{byte(b)}))
	}
	v.add(pieces...)
	return v
}

func (v *testTokens) add(pieces ...string) {
	for _, piece := range pieces {
		if _, known := v.ids[piece]; !known {
			v.ids[piece], v.texts = int32(len(v.texts)), append(v.texts, piece)
		}
	}
}

func (v *testTokens) Count() int              { return len(v.texts) }
func (v *testTokens) Bytes(id int32) string   { return v.texts[id] }
func (v *testTokens) IsSpecial(id int32) bool { return id <= specialToken }
func (v *testTokens) newMask() []uint32       { return make([]uint32, len(v.texts)/32+2) }

// split tokenizes text, letting pick choose among the tokens that fit, shortest first.
func (v *testTokens) split(text string, pick func(n int) int) (ids []int32) {
	for text != "" {
		var fitting []int32
		for n := 1; n <= min(len(text), 32); n++ {
			if id, ok := v.ids[text[:n]]; ok && !v.IsSpecial(id) {
				fitting = append(fitting, id)
			}
		}
		ids = append(ids, fitting[pick(len(fitting))])
		text = text[len(v.texts[ids[len(ids)-1]]):]
	}
	return ids
}

func longest(n int) int { return n - 1 }

// Many pieces straddle the borders of strings, characters and tags.
var smallTokens = newTestTokens(
	`{"`, `":`, `": "`, `",`, `", "`, `"}`, `"]`, `"},`, `},{"`, `[]`, `{}`, `]}`, `}}`, `""`, `.",`, `,"`, `":[`, `\"`, `\\`, `\n`, `\u`, `\u00`, `\ud83d`,
	"\n\n", "\n  ", "  ", "    ", ",\n", "{\n", "\"\n", ".\n", "\r\n", "true", "false", "null", "name", "kind", "the", " the", " and", "ing", "abc", "hello world",
	"12", "00", "-1", "0.", ".5", "e+", "999", "é", "日本", "語\"", "😀", "\xe6\x97", "\xa5\xe6", "\x9f\x98\x80", "\u2028", "a\xc3", "@", ".com", "://",
	"<tool_call>", "</tool_call>", "<think>", "</think>", "</", ">\n", ">{", ">x", "\n</", "function", "parameter", "<parameter=", "</parameter>", "=x", "</parameter>\n<",
)

func parse(t testing.TB, text string) any {
	t.Helper()
	value, err := ordered.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func compile(t testing.TB, tokens *testTokens, spec Spec) *Grammar {
	t.Helper()
	g, err := NewCompiler(tokens, []int32{stopToken}).Compile(spec)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func has(mask []uint32, id int32) bool { return mask[id/32]>>(id%32)&1 != 0 }

func members(mask []uint32) (ids []int32) {
	for i, word := range mask {
		for ; word != 0; word &= word - 1 {
			ids = append(ids, int32(32*i+bits.TrailingZeros32(word)))
		}
	}
	return ids
}

// allows reports whether the masks let these tokens through, and then the stop token.
func allows(m *Matcher, ids []int32) bool {
	mask := smallTokens.newMask()
	for _, id := range append(ids, stopToken) {
		if m.Mask(nil, mask); !has(mask, id) {
			return false
		}
		m.Accept(id)
	}
	return true
}

// checkTexts tries each text in many tokenizations.
func checkTexts(t *testing.T, g *Grammar, thinking, want bool, texts ...string) {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 2))
	picks := append(slices.Repeat([]func(int) int{random.IntN}, 10), longest, func(int) int { return 0 })
	for _, text := range texts {
		for _, pick := range picks {
			if ids := smallTokens.split(text, pick); allows(g.Start(thinking), ids) != want {
				t.Errorf("%q as tokens %v: allowed is %v", text, ids, !want)
				break
			}
		}
	}
}

// babble plays a model that knows nothing. It leans to tokens that close things, so as to finish.
func babble(t *testing.T, m *Matcher, random *rand.Rand) (ids []int32, text string) {
	t.Helper()
	ids, text, ended := babbleUpTo(20_000, m, random)
	if !ended {
		t.Fatalf("no end to %.300q", text)
	}
	return ids, text
}

func babbleUpTo(limit int, m *Matcher, random *rand.Rand) (ids []int32, text string, ended bool) {
	for mask := smallTokens.newMask(); len(ids) < limit; {
		m.Mask(nil, mask)
		choices := members(mask)
		if random.IntN(4) == 0 {
			closers := slices.DeleteFunc(slices.Clone(choices), func(id int32) bool {
				return !strings.ContainsAny(smallTokens.texts[id], "\"]},@/>\n")
			})
			if len(closers) > 0 {
				choices = closers
			}
		}
		id := choices[random.IntN(len(choices))]
		if id == stopToken {
			return ids, text, true
		}
		m.Accept(id)
		ids, text = append(ids, id), text+smallTokens.texts[id]
	}
	return ids, text, false
}

// newJudge returns an outside judge of a schema, with formats asserted. It loads no other document.
func newJudge(schema string) (*jsonschema.Schema, error) {
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat = true
	compiler.LoadURL = func(string) (io.ReadCloser, error) { return nil, errors.ErrUnsupported }
	if err := compiler.AddResource("schema.json", strings.NewReader(schema)); err != nil {
		return nil, err
	}
	return compiler.Compile("schema.json")
}

func validator(t *testing.T, schema string) *jsonschema.Schema {
	t.Helper()
	judge, err := newJudge(schema)
	if err != nil {
		t.Fatal(err)
	}
	return judge
}

// anyObject is the schema of the answer format json_object.
var anyObject = ordered.Object{{Key: "type", Value: "object"}}
