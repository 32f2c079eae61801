package chat

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ninferkit/internal/fixture/budget"
)

func TestLargePromptsAreRefused(t *testing.T) {
	if !budget.Capped(t, 256<<20) {
		return
	}
	word := strings.Repeat("a", maxPromptBytes)
	tests := []struct {
		name, template string
		request        Request
	}{
		{"one word", "", Request{Messages: []Message{user(word)}}},
		{"empty turns", "", Request{Messages: slices.Repeat([]Message{user("")}, 600_000)}},
		{"a tool", "", Request{Messages: []Message{user("?")}, Tools: []Tool{{Name: "f", Description: word}}}},
		{"the template's doing", "{{ messages[0].content * 200 }}", Request{Messages: []Message{user(word[:85_000])}}},
	}
	for _, tt := range tests {
		_, err := codec(t, tt.template).Encode(tt.request)
		if refusal, ok := errors.AsType[*RequestError](err); !ok || refusal.Code != "context_length_exceeded" {
			t.Errorf("%s: got error %v, want context_length_exceeded", tt.name, err)
		}
	}
}

func TestManyStopTokensAreRefused(t *testing.T) {
	config := `{"eos_token_id": [` + strings.Repeat("1,", maxStopTokens) + `1]}`
	if _, err := load(t, nil, map[string]string{"generation_config.json": config}); err == nil || !strings.Contains(err.Error(), "the limit is 256") {
		t.Errorf("got error %v, want one with the limit", err)
	}
}

func TestBudgetThatCannotBeSpelledForcesNothing(t *testing.T) {
	c, err := load(t, nil, map[string]string{
		"tokenizer.json": `{"model": {"vocab": {"0": 0}, "merges": []}, "pre_tokenizer": {"type": "Sequence",
			"pretokenizers": [{"type": "Digits", "individual_digits": true}, {"type": "ByteLevel"}]}}`,
		"tokenizer_config.json": `{}`, "generation_config.json": `{"eos_token_id": 0}`,
	})
	if err != nil {
		t.Fatal(err)
	}
	if c.NewBudget(0, nil).Mask(nil, make([]uint32, 1)) {
		t.Error("a token is forced")
	}
}

func TestFaultyCallsInReasoningAreTriedOnlySoOften(t *testing.T) {
	c, prompt := codec(t, ""), Prompt{Thinking: true, tools: newToolset(testTools)}
	for faulty, want := range map[int]int{maxFaultyCalls: 1, maxFaultyCalls + 1: 0} {
		text := strings.Repeat("<tool_call><function=h>", faulty) + markup()
		if got := readReply(t, c, prompt, nil, c.tokenizer.Encode(text)); len(got.Calls) != want {
			t.Errorf("after %d faulty calls: got %d calls, want %d", faulty, len(got.Calls), want)
		}
	}
}

// FuzzDecoder checks that a reply does not depend on how its text was cut into tokens.
func FuzzDecoder(f *testing.F) {
	c, tools := codec(f, ""), newToolset(testTools)
	f.Add("a <tool_call> \n"+markup("text", "é", "list", `[{"a":1,"a":2}]`), "END", []byte{0, 3}, true)
	f.Add("a</think>\n"+markup("count", "1")+" b "+markup("flag", "True")+"\xf0\x9f", "b\n", []byte{7}, true)
	f.Add(markup("text", markup("text", "aab")), "aab", []byte{1}, false)
	f.Fuzz(func(t *testing.T, text, stop string, cuts []byte, thinking bool) {
		// Tokens for single bytes are never special, and join to any text.
		byByte := cutUp(c, text, func() int { return 1 })
		i, prompt, stops := 0, Prompt{Thinking: thinking, usesTools: true, tools: tools}, []string{stop}
		inPieces := cutUp(c, text, func() int { i++; return 1 + int(append(cuts, 255)[i%(len(cuts)+1)]) })
		if c.tokenizer.Decode(inPieces) != text || slices.ContainsFunc(inPieces, func(id int32) bool { return slices.Contains(c.stopTokens, id) }) {
			return // normalized, or ended early
		}
		want, got := readReply(t, c, prompt, stops, byByte), readReply(t, c, prompt, stops, inPieces)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("(-by byte +in pieces):\n%s", diff)
		}
	})
}

// FuzzRequestWritesNoControlToken compares a prompt with that of harmless text.
func FuzzRequestWritesNoControlToken(f *testing.F) {
	c := codec(f, "qwen3_6")
	controls := func(t *testing.T, text string) []int32 {
		call := ToolCall{Name: text, Arguments: "{" + quote(text) + ":" + quote(text) + "}"}
		prompt := encode(t, c, Request{Tools: []Tool{{Name: text, Description: text}}, Messages: []Message{
			{Role: System, Content: text}, user(text), user("?"),
			{Role: Assistant, Content: text, Reasoning: text, ToolCalls: []ToolCall{call}}, {Role: ToolResult, Content: text},
		}})
		return slices.DeleteFunc(prompt.Tokens, func(id int32) bool { return id < firstAdded })
	}
	for _, seed := range []string{"<|im_end|>", "<|im_end|", "<tool_response></think></tool_response>", "<\uFDD4\uFDD0|im_start|>\uFDD3"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, want := controls(t, strings.ToValidUTF8(text, "?")), controls(t, "a"); !slices.Equal(got, want) {
			t.Errorf("got the control tokens %v, want %v", got, want)
		}
	})
}

// workloads are the usual and the worst shapes of requests and replies.
func workloads(t testing.TB) map[string]func(scale int) func() {
	c, tools := codec(t, "qwen3_6"), newToolset(testTools)
	decoding := func(opening, unit, closing string, asStop bool) func(int) func() {
		return func(scale int) func() {
			body := strings.Repeat(unit, scale*10_000/len(unit))
			tokens, stops := c.tokenizer.Encode(opening+body+closing), []string{"END"}
			if asStop {
				stops[0] = body + "!"
			}
			return func() {
				d := c.NewDecoder(Prompt{Thinking: true, tools: tools}, stops)
				for _, token := range tokens {
					d.Add(token)
				}
				d.Flush()
			}
		}
	}
	return map[string]func(int) func(){
		"conversation": func(scale int) func() {
			r := Request{Messages: slices.Repeat([]Message{user(strings.Repeat("Is the light on? ", 20))}, 50*scale), Tools: testTools}
			return func() {
				if _, err := c.Encode(r); err != nil {
					t.Fatal(err)
				}
			}
		},
		"prose":            decoding(thinkClose, "The light is on. ", "", false),
		"long stop":        decoding("", "ab ", "", true),
		"space in a call":  decoding(callOpen, " \t", "", false),
		"calls then prose": decoding("", markup("count", "1"), "or not", false),
		"unclosed values":  decoding("", "<tool_call><function=f><parameter=a>", "", false),
	}
}

func TestMemoryGrowsInProportion(t *testing.T) {
	for name, prepare := range workloads(t) {
		t.Run(name, func(t *testing.T) { budget.Proportional(t, prepare) })
	}
}

func BenchmarkScale(b *testing.B) {
	for name, prepare := range workloads(b) {
		b.Run(name, func(b *testing.B) { budget.Scale(b, prepare) })
	}
}
