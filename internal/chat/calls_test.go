package chat

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var testTools = []Tool{{Name: "g"}, {Name: "f", Parameters: json.RawMessage(`{"type":"object","properties":{
	"text":{"type":"string"}, "count":{"type":"integer"}, "flag":{"type":"boolean"}, "list":{"type":"array"},
	"textOrNull":{"type":["null","string"]}, "anyText":{"anyOf":[{"type":"integer"},{"type":"string"}]},
	"oneFlag":{"oneOf":[{"type":"boolean"},{"type":"null"}]}, "open":{"anyOf":[{"type":"string"},{"$ref":"#/x"}]},
	"both":{"anyOf":[{"type":"string"}],"oneOf":[{"type":"string"}]}, "choice":{"enum":["a",1]}}}`)}}

// A reply is all that a decoder gave, with each call as its name and arguments.
type reply struct {
	Reasoning, Content string
	Calls              []string
	Fault              CallFault
}

func readReply(t *testing.T, c *Codec, prompt Prompt, stops []string, tokens []int32) reply {
	t.Helper()
	d := c.NewDecoder(prompt, stops)
	text := decodeAll(t, d, tokens)
	calls, fault := d.Calls()
	r := reply{Reasoning: text.Reasoning, Content: text.Content, Fault: fault}
	for _, call := range calls {
		if !json.Valid([]byte(call.Arguments)) {
			t.Errorf("the arguments %s are not JSON", call.Arguments)
		}
		r.Calls = append(r.Calls, call.Name+call.Arguments)
	}
	return r
}

// markup writes a call of f with the given keys and values.
func markup(pairs ...string) string {
	text := "<tool_call>\n<function=f>\n"
	for pair := range slices.Chunk(pairs, 2) {
		text += "<parameter=" + pair[0] + ">\n" + pair[1] + "\n</parameter>\n"
	}
	return text + "</function>\n</tool_call>"
}

func TestArgumentsAreTypedFromTheSchema(t *testing.T) {
	c := codec(t, "")
	tests := []struct{ name, key, text, want string }{
		{"digits in a string", "text", "007", `{"text":"007"}`},
		{"a string is not trimmed", "text", "\n a \n", `{"text":"\n a \n"}`},
		{"an empty string", "text", "", `{"text":""}`},
		{"markup in a string", "text", "<parameter=a>1</parameter></function>", `{"text":"<parameter=a>1</parameter></function>"}`},
		{"a string among the types", "textOrNull", "null", `{"textOrNull":"null"}`},
		{"a string among the branches", "anyText", "7", `{"anyText":"7"}`},
		{"a number", "count", " 7 ", `{"count":7}`},
		{"a number is kept as written", "count", "1.50e3", `{"count":1.50e3}`},
		{"a blank is left out", "count", " ", `{}`},
		{"JSON of the wrong type", "count", `"7"`, `{"count":"7"}`},
		{"not JSON", "count", "seven", `{"count":"seven"}`},
		{"key order is kept", "list", `[{"b": 1, "a": 2}]`, `{"list":[{"b": 1, "a": 2}]}`},
		{"the last of a repeated key stands", "list", `[{"a": 1, "a": 2.0}]`, `{"list":[{"a":2.0}]}`},
		{"Python's true", "flag", "True", `{"flag":true}`},
		{"a boolean among the branches", "oneFlag", "FALSE", `{"oneFlag":false}`},
		{"True is no integer", "count", "True", `{"count":"True"}`},
		{"a branch without a type", "open", "7", `{"open":7}`},
		{"both kinds of branch", "both", "7", `{"both":7}`},
		{"a bare enum", "choice", " a ", `{"choice":"a"}`},
		{"an unknown key", "other", `{"a":1}`, `{"other":{"a":1}}`},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			got := readReply(t, c, Prompt{tools: newToolset(testTools)}, nil, c.tokenizer.Encode(markup(tt.key, tt.text)))
			if diff := cmp.Diff(reply{Calls: []string{"f" + tt.want}}, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestCalls(t *testing.T) {
	c := codec(t, "")
	call, one := markup("count", "1"), []string{`f{"count":1}`}
	two, unclosed := slices.Repeat(one, 2), strings.TrimSuffix(call, callClose)
	tests := []struct {
		name     string
		thinking bool
		text     string
		want     reply // with a fault, the content is the text itself
	}{
		{"no call keeps its space", false, "a <tool_ \n", reply{Content: "a <tool_ \n"}},
		{"text before a call is trimmed", false, " a \n\n" + call + "\n", reply{Content: " a", Calls: one}},
		{"the model's key order", false, markup("text", "a", "count", "1"), reply{Calls: []string{`f{"text":"a","count":1}`}}},
		{"no space and no parameters", false, "<tool_call><function=g></function></tool_call>", reply{Calls: []string{"g{}"}}},
		{"CRLF", false, strings.ReplaceAll(markup("text", "a"), "\n", "\r\n"), reply{Calls: []string{`f{"text":"a"}`}}},
		{"two calls", false, call + "\n" + call, reply{Calls: two}},
		{"no closing tag", false, unclosed, reply{Calls: one}},
		{"half a closing tag", false, unclosed + "</tool_", reply{Calls: one}},
		{"no closing tag before the next call", false, unclosed + call, reply{Calls: two}},
		{"prose after a call", false, call + "\nDone.", reply{Content: "Done.", Calls: one}},
		{"prose all around", false, "a " + call + " b " + unclosed + "c", reply{Content: "a\n\nb\n\nc", Calls: two}},
		{"a cut-off value", false, "a \n" + call + "<tool_call><function=f><parameter=text>\nab", reply{Fault: "malformed_structure"}},
		{"no end of the function", false, strings.Replace(call, functionClose, "", 1), reply{Fault: "malformed_structure"}},
		{"JSON in place of markup", false, `<tool_call>{"name":"f"}</tool_call>`, reply{Fault: "malformed_structure"}},
		{"a repeated key", false, markup("count", "1", "count", "2"), reply{Fault: "duplicate_parameter"}},
		{"an undeclared tool", false, strings.Replace(call, "=f", "=h", 1), reply{Fault: "undeclared_tool"}},
		{"a bad name", false, strings.Replace(call, "=f", "=f g", 1), reply{Fault: "invalid_tool_name"}},
		{"a call after reasoning", true, "a\n</think>\n\n" + call, reply{Reasoning: "a\n", Calls: one}},
		{"a call ends unclosed reasoning", true, "a\n" + call + "\n", reply{Reasoning: "a\n", Calls: one}},
		{"a quoted call stays reasoning", true, call + "</think>b", reply{Reasoning: call, Content: "b"}},
		{"only the last call ends the reasoning", true, call + " or <tool_call> " + call, reply{Reasoning: call + " or <tool_call> ", Calls: one}},
		{"reasoning goes on after a call", true, call + " or", reply{Reasoning: call + " or"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if tt.want.Fault != "" {
				tt.want.Content = tt.text
			}
			for _, size := range []int{1, 5, len(tt.text)} {
				prompt := Prompt{Thinking: tt.thinking, tools: newToolset(testTools)}
				got := readReply(t, c, prompt, nil, cutUp(c, tt.text, func() int { return size }))
				if diff := cmp.Diff(tt.want, got); diff != "" {
					t.Errorf("in pieces of %d (-want +got):\n%s", size, diff)
				}
			}
		})
	}
}

func TestWhereCallsAreNotSought(t *testing.T) {
	c, call := codec(t, ""), markup()
	if got := readReply(t, c, Prompt{}, nil, c.tokenizer.Encode(call)); got.Content != call || got.Calls != nil {
		t.Errorf("without tools: got %+v", got)
	}
	prompt := encode(t, c, Request{Messages: []Message{user("?")}, Tools: testTools, Constrained: true})
	if got := readReply(t, c, prompt, nil, c.tokenizer.Encode(call)); got.Reasoning != call || got.Calls != nil {
		t.Errorf("in the reasoning before a constrained answer: got %+v", got)
	}
}

func TestTextStreamsAroundMarkup(t *testing.T) {
	c := codec(t, "")
	d := c.NewDecoder(Prompt{Thinking: true, tools: newToolset(testTools)}, nil)
	for _, step := range []struct{ text, want string }{
		{"use <tool_call>", "use "}, {" tags", "<tool_call> tags"}, {"</think>a ", "a"}, {"b\n<tool_call>c", " b"},
	} {
		var got string
		for _, token := range c.tokenizer.Encode(step.text) {
			delta := d.Add(token)
			got += delta.Reasoning + delta.Content
		}
		if got != step.want {
			t.Errorf("after %q: got %q, want %q", step.text, got, step.want)
		}
	}
}

func TestCallsIgnoreTokenBoundaries(t *testing.T) {
	c, tools := codec(t, ""), newToolset(testTools)
	pieces := []string{
		markup("text", "é"), markup("count", "1", "flag", "True"), strings.TrimSuffix(markup(), callClose),
		callOpen, callClose, "<function=f>", functionClose, "<parameter=text>", parameterClose, thinkClose,
		"a", " ", "\n", "<", "<tool_", "🌊", "\xc3",
	}
	rng, withCalls := rand.New(rand.NewPCG(5, 6)), 0
	for range 3000 {
		text, stops := randomText(rng, pieces, 6), []string{"a\n", "🌊<"}[:rng.IntN(3)]
		prompt := Prompt{Thinking: rng.IntN(2) == 0, tools: tools}
		whole := readReply(t, c, prompt, stops, c.tokenizer.Encode(text))
		for _, longest := range []int{1, 12} {
			split := readReply(t, c, prompt, stops, cutUp(c, text, func() int { return 1 + rng.IntN(longest) }))
			if !cmp.Equal(whole, split) {
				t.Fatalf("text %q, stops %q, thinking %t: whole %q, split %q", text, stops, prompt.Thinking, whole, split)
			}
		}
		if whole.Calls != nil {
			withCalls++
		} else if want := wholeReply(text, prompt.Thinking, stops); want != (Delta{whole.Reasoning, whole.Content}) {
			t.Fatalf("text %q without calls became %q, want %q", text, whole, want)
		}
	}
	if withCalls < 100 {
		t.Errorf("only %d texts held a call", withCalls)
	}
}
