package grammar

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
)

func TestThinking(t *testing.T) {
	g := compile(t, smallTokens, Spec{Schema: anyObject})
	checkTexts(t, g, true, true, "</think>{}", "a < b \xff </thin <tool_call>\n</think>\n\n{}", "<</think>{}")
	checkTexts(t, g, true, false, "", "{}", "hm</think>", "</think>x{}", "</think>\n\n\n\n\n{}", "</think></think>{}")
}

type specialThink struct{ *testTokens }

func (v specialThink) IsSpecial(id int32) bool {
	return id <= specialToken || v.texts[id] == thinkClose
}

func TestSpecialTokensHaveNoText(t *testing.T) {
	g, err := NewCompiler(specialThink{smallTokens}, []int32{stopToken}).Compile(Spec{Schema: parse(t, `{"type":"string"}`)})
	if err != nil {
		t.Fatal(err)
	}
	closer, quote := smallTokens.ids[thinkClose], smallTokens.ids[`"`]
	if !allows(g.Start(true), []int32{closer, quote, quote}) {
		t.Error("a special </think> cannot end the reasoning")
	}
	for _, id := range []int32{closer, specialToken, stopToken} {
		if allows(g.Start(false), []int32{quote, id, quote}) {
			t.Errorf("%s is allowed in a string", smallTokens.texts[id])
		}
	}
}

// Masks take short cuts, so they are held to trying every token, here with the
// text so far as drafts.
func TestMasksEqualTryingEachToken(t *testing.T) {
	specs := []Spec{{Tools: testTools(t, true)}, {Tools: testTools(t, false), Schema: anyObject},
		{Schema: parse(t, `{"anyOf":[{"const":"hello world"},{"type":"string","maxLength":2}]}`)}}
	for _, tt := range schemaCases {
		specs = append(specs, Spec{Schema: parse(t, tt.schema)})
	}
	random, mask := rand.New(rand.NewPCG(5, 6)), smallTokens.newMask()
	for i, spec := range specs {
		g := compile(t, smallTokens, spec)
		for walk := range 6 {
			m := g.Start(walk == 0)
			ids, _ := babble(t, g.Start(walk == 0), random)
			for n, state := 0, m.state; n < len(ids); n, state = n+1, g.advance(state, ids[n]) {
				m.Mask(ids[:n], mask)
				for id := range int32(32 * len(mask)) {
					want := id == stopToken && state.complete || id > specialToken && int(id) < smallTokens.Count() && g.advance(state, id) != nil
					if has(mask, id) != want {
						t.Fatalf("spec %d: after %v, token %d is allowed: %v", i, ids[:n], id, !want)
					}
				}
			}
		}
	}
}

func TestOnlyStopFollowsAForbiddenToken(t *testing.T) {
	m, mask := compile(t, smallTokens, Spec{Schema: anyObject}).Start(false), smallTokens.newMask()
	m.Accept(smallTokens.ids["abc"])
	if m.Mask(nil, mask); !slices.Equal(members(mask), []int32{stopToken}) {
		t.Errorf("allowed %v", members(mask))
	}
}

func TestFullCachesAreDropped(t *testing.T) {
	const schema = `{"type":"array","minItems":3,"items":{"type":"object"}}`
	g, judge := compile(t, smallTokens, Spec{Schema: parse(t, schema)}), validator(t, schema)
	m, mask := g.Start(false), smallTokens.newMask()
	const start = `[{"a":["é`
	for _, id := range smallTokens.split(start, longest) {
		g.terms.bytes = maxCacheBytes
		if m.Mask(nil, mask); !has(mask, id) || g.terms.bytes >= maxCacheBytes {
			t.Fatalf("token %d: allowed %v with %d bytes cached", id, has(mask, id), g.terms.bytes)
		}
		m.Accept(id)
	}
	if _, rest := babble(t, m, rand.New(rand.NewPCG(7, 8))); validate(judge, start+rest) != nil {
		t.Errorf("generated %q", start+rest)
	}
}

func TestGrammarsAreShared(t *testing.T) {
	c := NewCompiler(smallTokens, []int32{stopToken})
	get := func(n int) *Grammar {
		g, err := c.Compile(Spec{Schema: parse(t, fmt.Sprintf(`{"maxLength":%d}`, n))})
		if err != nil {
			t.Error(err)
		}
		return g
	}
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() { checkTexts(t, get(3), false, true, `{"a":[1,"abcd"]}`, `"abc"`) })
	}
	group.Wait()
	used, idle := get(3), get(0)
	for n := range cachedGrammars {
		if get(10 + n); get(3) != used {
			t.Fatal("a grammar in use was compiled again")
		}
	}
	if get(0) == idle || len(c.recent) != cachedGrammars {
		t.Errorf("the cache holds %d grammars, an idle one among them", len(c.recent))
	}
}
