package grammar

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ninferkit/internal/chat"
	"ninferkit/internal/fixture"
)

var toolSchemas = map[string]string{
	"light": `{"type":"object","required":["room","level"],"additionalProperties":false,"$defs":{"mode":{"enum":["warm","7"," x"]}},"properties":{
		"room":{"type":"string","minLength":1,"maxLength":6}, "level":{"type":"integer","minimum":0,"maximum":100},
		"mode":{"$ref":"#/$defs/mode"}, "fade":{"anyOf":[{"type":"boolean"},{"type":"null"}]}}}`,
	"note": `{"type":"object","properties":{"text":{"type":"string"}, "tags":{"type":"array","items":{"type":"string"}},
		"by":{"type":"object","properties":{"id":{"type":"integer"}}},
		"day":{"type":["string","null"],"format":"date"}, "odd":{"enum":["</parameter>","null",null]}}}`,
	"ping": `{"type":"object","properties":{}}`,
}

var toolNames = []string{"light", "note", "ping"}

func testTools(t *testing.T, strict bool) (tools []Tool) {
	for _, name := range toolNames {
		tools = append(tools, Tool{Name: name, Parameters: parse(t, toolSchemas[name]), Strict: strict})
	}
	return tools
}

func call(name string, pairs ...string) string {
	text := "<tool_call>\n<function=" + name + ">\n"
	for i := 0; i < len(pairs); i += 2 {
		text += "<parameter=" + pairs[i] + ">\n" + pairs[i+1] + "\n</parameter>\n"
	}
	return text + "</function>\n</tool_call>"
}

func TestToolChoices(t *testing.T) {
	strict, loose := testTools(t, true), testTools(t, false)
	light, ping := call("light", "level", "7", "room", "hall"), call("ping")
	unsupported := []Tool{{Name: "f", Parameters: parse(t, `{"properties":{"a":{"if":{}}},"additionalProperties":true}`)}}
	tests := []struct {
		name           string
		spec           Spec
		valid, invalid texts
	}{
		{"auto leaves text free until a call opens", Spec{Tools: strict},
			texts{"", "a <tool> b", "One moment.\n\n" + light + "\n" + ping},
			texts{"<tool_call>", call("other"), light + " done"}},
		{"strict arguments", Spec{Tools: strict},
			texts{call("light", "room", "é\n\"", "level", "0", "mode", "warm", "fade", "null"), call("light", "room", "a", "level", "1", "mode", `"7"`),
				call("note", "text", "if a<b {\n\n}</function>", "tags", `["x"]`), call("note", "text", "")},
			texts{call("light", "room", "hall"), call("light", "room", "hall", "level", "101"), call("light", "room", "kitchen", "level", "1"),
				call("light", "room", "a", "level", "1", "mode", "7"), call("note", "text", "a", "text", "b"), call("note", "text", "<parameter=x>"),
				call("note", "tags", `["</parameter>"]`), call("ping", "a", "1"), call("note", "by", `{"x":1}`)}},
		{"required", Spec{Tools: loose, MustCall: true}, texts{light, ping + "\n" + ping}, texts{"", "Sure. " + light, call("light")}},
		{"named", Spec{Tools: loose[2:], MustCall: true, OneCall: true}, texts{ping}, texts{light, ping + "\n" + ping}},
		{"one call at most", Spec{Tools: loose, OneCall: true}, texts{"No.", call("light", "level", "high")}, texts{ping + "\n" + ping}},
		{"a forced tool that is not strict may have any schema", Spec{Tools: unsupported, MustCall: true},
			texts{call("f", "a", "1", "b", "2")}, texts{call("f", "a", "1", "a", "2")}},
		{"a schema beside tools", Spec{Tools: loose, Schema: anyObject}, texts{`{"a":"<b>"}`, ping}, texts{"No.", `{}` + ping, `{"a":"<tool_call>"}`}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if !tt.spec.Constrains() {
				t.Error("the spec is said to promise nothing")
			}
			g := compile(t, smallTokens, tt.spec)
			checkTexts(t, g, false, true, tt.valid...)
			checkTexts(t, g, false, false, tt.invalid...)
		})
	}
	if (Spec{Tools: loose}).Constrains() || (Spec{OneCall: true}).Constrains() {
		t.Error("a spec without promises is said to constrain")
	}
}

func TestStrictToolIsRefusedByName(t *testing.T) {
	for schema, want := range map[string]string{`{"properties":{"a":{"contains":{}}}}`: `"contains"`, `{"type":"string"}`: "no object"} {
		_, err := NewCompiler(smallTokens, nil).Compile(Spec{Tools: []Tool{{Name: "f", Parameters: parse(t, schema), Strict: true}}})
		if err == nil || !strings.Contains(err.Error(), `tool "f"`) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want the tool and %s", schema, err, want)
		}
	}
}

// What matters is the arguments that the client gets, so these go through the real parser.
func TestGeneratedCallsParseToValidArguments(t *testing.T) {
	dir := fixture.Path(t, "models", "tiny-dense")
	codec, err := chat.Load(func(name string) ([]byte, error) { return os.ReadFile(filepath.Join(dir, name)) }, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range toolNames {
		schema := toolSchemas[name]
		prompt, err := codec.Encode(chat.Request{
			Messages: []chat.Message{{Role: chat.User, Content: "Go."}},
			Tools:    []chat.Tool{{Name: name, Parameters: []byte(schema)}},
		})
		if err != nil {
			t.Fatal(err)
		}
		g := compile(t, smallTokens, Spec{Tools: []Tool{{name, parse(t, schema), true}}, MustCall: true})
		judge, random := validator(t, schema), rand.New(rand.NewPCG(9, 10))
		for range 100 {
			_, text := babble(t, g.Start(false), random)
			decoder, content := codec.NewDecoder(prompt, nil), ""
			for _, id := range codec.Tokenizer().Encode(thinkClose + text) {
				content += decoder.Add(id).Content
			}
			content += decoder.Flush().Content
			calls, fault := decoder.Calls()
			if len(calls) == 0 || content != "" {
				t.Fatalf("%q gave no calls (%s) or the text %q", text, fault, content)
			}
			for _, c := range calls {
				if err := validate(judge, c.Arguments); err != nil {
					t.Fatalf("%q gave %s: %v", text, c.Arguments, err)
				}
			}
		}
	}
}
