package grammar

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"
)

const (
	benchProse = `The kitchen light was left on overnight, so I turned it off and set a reminder for the morning. ` +
		`Nothing else in the house needs attention right now.`
	benchSchema = `{"type":"object","additionalProperties":false,"required":["summary","mood","steps"],"properties":{
		"summary":{"type":"string"}, "mood":{"enum":["calm","urgent"]},
		"steps":{"type":"array","items":{"type":"object","additionalProperties":false,"required":["action","minutes"],"properties":{
			"action":{"type":"string"}, "minutes":{"type":"integer","minimum":0,"maximum":600},
			"cost":{"anyOf":[{"type":"number"},{"type":"null"}]}, "done":{"type":"boolean"}}}}}}`
	benchSteps = `[
    {"action": "Turn off the light in the kitchen", "minutes": 1, "cost": null, "done": true},
    {"action": "Order two \"warm white\" bulbs", "minutes": 15, "cost": 12.5, "done": false},
    {"action": "Check the timer\nand the sensor", "minutes": 120, "done": false}
  ]`
	benchDocument = "{\n  \"summary\": \"" + benchProse + "\",\n  \"mood\": \"calm\",\n  \"steps\": " + benchSteps + "\n}"

	benchForms = `{"type":"object","additionalProperties":false,"properties":{"id":{"type":"string","format":"uuid"},
		"at":{"type":"string","format":"date-time"}, "mail":{"type":"string","format":"email"}, "link":{"type":"string","format":"uri"},
		"slug":{"type":"string","pattern":"^[a-z ]{1,60}$"}, "note":{"type":"string","minLength":20,"maxLength":160}}}`
	benchFilled = `{"id": "123e4567-e89b-12d3-a456-426614174000", "at": "2025-12-31T08:00:00Z", "mail": "maria.lopez@example.com", ` +
		`"link": "https://example.com/house/kitchen?light=off", "slug": "turn off the light in the kitchen", "note": "` + benchProse + `"}`
)

// largeTokens imitates a multilingual BPE vocabulary of Qwen3.5's size. It has the pieces of the
// benchmark's texts, and many of the costly kinds: punctuation, line breaks and parts of characters.
func largeTokens() *testTokens {
	const size, punctuation, letters = 248_077, `""""'',,..::;;(){}[]<>=\\/-_*#$%&+!?@|`, "eeeettaaooiinnsshrrdlcumwfgypbvkjxqz"
	random := rand.New(rand.NewPCG(11, 12))
	draw := func(alphabet []rune, least, most int) (text string) {
		for range least + random.IntN(most-least+1) {
			text += string(alphabet[random.IntN(len(alphabet))])
		}
		return text
	}
	one := func(options ...string) string { return options[random.IntN(len(options))] }
	script := func(first, count rune) (chars []rune) {
		for r := range count {
			chars = append(chars, first+r)
		}
		return chars
	}
	marks, latin, han, cyrillic := []rune(punctuation), []rune(letters), script(0x4E00, 5000), script(0x430, 32)
	v := newTestTokens(callOpen, "</tool_call>", thinkClose)
	v.add(regexp.MustCompile(`[^\n\pL\d]?\pL+|\d| ?[^\s\pL\d]+\n*|\s+`).FindAllString(benchDocument+benchFilled+benchCall, -1)...)
	for n := 1; n <= 128; n++ {
		v.add(strings.Repeat(" ", n), strings.Repeat(" ", n/2)+"\n", strings.Repeat("\t", 1+n/8), strings.Repeat("-", n), strings.Repeat("=", n))
	}
	for _, kind := range []struct {
		upTo int
		make func() string
	}{
		{10_000, func() string { return one("", " ") + draw(marks, 1, 4) + one("", "", "", "\n", "\n\n", "\r\n") }},
		{12_000, func() string { c := draw(han, 1, 1); return one(c[:2], c[1:], " "+c[:2], c[2:]+draw(han, 1, 1)) }},
		{24_000, func() string {
			return one(".", ".", "_", "_", "_", "(", "(", "-", "/", "\t", draw(marks, 1, 1)) + draw(latin, 1, 8)
		}},
		{80_000, func() string { return draw(han, 1, 4) }},
		{120_000, func() string { return one("", " ") + draw(cyrillic, 2, 8) }},
		{size, func() string { return one("", " ", " ") + one("", "", draw(script('A', 26), 1, 1)) + draw(latin, 2, 9) }},
	} {
		for v.Count() < kind.upTo {
			v.add(kind.make())
		}
	}
	return v
}

var benchCall = call("plan", "summary", benchProse, "mood", "calm", "steps", benchSteps)

// BenchmarkMask follows a whole answer and reports the mean cost of a token: its
// mask and its acceptance. Cold runs begin with a grammar that has never been used.
func BenchmarkMask(b *testing.B) {
	tokens := largeTokens()
	compiler, mask := NewCompiler(tokens, []int32{stopToken}), tokens.newMask()
	began := time.Now()
	b.Logf("indexed %d tokens, %d of them not plain, in %v", tokens.Count(), len(compiler.vocabulary().mixed.ids), time.Since(began))
	for _, bb := range []struct {
		name, text string
		spec       Spec
	}{
		{"object", benchDocument, Spec{Schema: anyObject}},
		{"schema", benchDocument, Spec{Schema: parse(b, benchSchema)}},
		{"tool", benchProse + "\n\n" + benchCall, Spec{Tools: []Tool{{"plan", parse(b, benchSchema), true}}}},
		{"patterns", benchFilled, Spec{Schema: parse(b, benchForms)}},
	} {
		ids := append(tokens.split(bb.text, longest), stopToken)
		grammar := func(b *testing.B, cold bool) *Grammar {
			if cold {
				compiler.recent = nil
			}
			g, err := compiler.Compile(bb.spec)
			if err != nil {
				b.Fatal(err)
			}
			return g
		}
		b.Run(bb.name+"/compile", func(b *testing.B) {
			for b.Loop() {
				grammar(b, true)
			}
		})
		b.Run(bb.name+"/round", func(b *testing.B) { // warm, as speculation asks with 15 drafts
			m, round := grammar(b, false).Start(false), 0
			for b.Loop() {
				if round %= len(ids) / 16; round == 0 {
					m = m.grammar.Start(false)
				}
				drafts := ids[16*round:][:16]
				for n := range drafts {
					m.Mask(drafts[:n], mask)
				}
				for _, id := range drafts {
					m.Accept(id)
				}
				round++
			}
		})
		for _, cache := range []string{"cold", "warm"} {
			b.Run(bb.name+"/"+cache, func(b *testing.B) {
				var spent time.Duration
				for b.Loop() {
					m, began := grammar(b, cache == "cold").Start(false), time.Now()
					for _, id := range ids {
						if m.Mask(nil, mask); !has(mask, id) {
							b.Fatalf("%q is not allowed", tokens.texts[id])
						}
						m.Accept(id)
					}
					spent += time.Since(began)
				}
				b.ReportMetric(float64(spent.Nanoseconds())/1e3/float64(b.N*len(ids)), "µs/token")
			})
		}
	}
}
