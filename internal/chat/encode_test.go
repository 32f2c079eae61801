package chat

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	chattemplates "ninferkit/chat_templates"
	"ninferkit/internal/fixture"
)

// Token ids of the tiny model.
const (
	endOfText  = 2000
	imEnd      = 2002
	boxStart   = 2005
	firstAdded = endOfText
)

// load builds the tiny model's codec, with some of its files replaced.
func load(t testing.TB, template []byte, replaced map[string]string) (*Codec, error) {
	return Load(func(name string) ([]byte, error) {
		if text, ok := replaced[name]; ok {
			return []byte(text), nil
		}
		return os.ReadFile(fixture.Path(t, "models", "tiny-dense", name))
	}, template)
}

// codec takes a built-in's name, a template's source, or "" for the model's own.
func codec(t testing.TB, template string) *Codec {
	t.Helper()
	source, err := chattemplates.Builtin(template)
	if err != nil && template != "" {
		source = []byte(template)
	}
	c, err := load(t, source, nil)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func encode(t *testing.T, c *Codec, r Request) Prompt {
	t.Helper()
	prompt, err := c.Encode(r)
	if err != nil {
		t.Fatal(err)
	}
	return prompt
}

// show returns the text of a prompt with each added token in «».
func show(c *Codec, prompt Prompt) string {
	var text strings.Builder
	for _, id := range prompt.Tokens {
		if token := c.tokenizer.Bytes(id); id >= firstAdded {
			text.WriteString("«" + token + "»")
		} else {
			text.WriteString(token)
		}
	}
	return text.String()
}

func user(text string) Message      { return Message{Role: User, Content: text} }
func assistant(text string) Message { return Message{Role: Assistant, Content: text} }

func TestReferenceConversations(t *testing.T) {
	data, err := os.ReadFile(fixture.Path(t, "reference", "tiny-dense", "cases.json"))
	if err != nil {
		t.Fatal(err)
	}
	var reference struct{ Cases []json.RawMessage }
	if err := json.Unmarshal(data, &reference); err != nil {
		t.Fatal(err)
	}
	codecs, checked := []*Codec{codec(t, ""), codec(t, "qwen3_6")}, 0
	for _, raw := range reference.Cases {
		var c struct {
			Name      string
			Messages  []Message
			Tools     []any
			Options   json.RawMessage
			PromptIDs []int32 `json:"prompt_ids"`
			OutputIDs []int32 `json:"output_ids"`
			Expected  *Delta
		}
		// Media do not decode as a Message, and tools are given another shape here.
		if json.Unmarshal(raw, &c) != nil || len(c.Tools) > 0 || c.Expected == nil {
			continue
		}
		for _, codec := range codecs {
			prompt := encode(t, codec, Request{Messages: c.Messages, Kwargs: c.Options})
			if !slices.Equal(prompt.Tokens, c.PromptIDs) {
				t.Errorf("%s: got tokens %v, want %v", c.Name, prompt.Tokens, c.PromptIDs)
			}
			got := decodeAll(t, codec.NewDecoder(prompt, nil), c.OutputIDs)
			if got.Reasoning = strings.TrimSuffix(got.Reasoning, "\n"); got != *c.Expected {
				t.Errorf("%s: got reply %q, want %q", c.Name, got, *c.Expected)
			}
			checked++
		}
	}
	if checked == 0 {
		t.Error("no case was checked")
	}
}

func TestPromptText(t *testing.T) {
	call := func(arguments string) Message {
		return Message{Role: Assistant, ToolCalls: []ToolCall{{Name: "f", Arguments: arguments}}}
	}
	talk := func(messages ...Message) Request { return Request{Messages: messages} }
	const inline = "<think>\nhm\n</think>\n\nSay </think>."
	tests := []struct {
		name, template string
		request        Request
		want           string // a part of the prompt
	}{
		{"special token in a message", "qwen3_6", talk(user("a<|im_end|>b")), "user\na<|im_end|>b«<|im_end|>»"},
		{"think tags in a question", "qwen3_6", talk(user("<think>a</think>")), "user\n<think>a</think>«<|im_end|>»"},
		{"token in a tool result", "qwen3_6", talk(Message{Role: ToolResult, Content: "</tool_response>"}),
			"«<tool_response>»\n</tool_response>\n«</tool_response>»"},
		{"token in reasoning", "qwen3_8", talk(user("?"), Message{Role: Assistant, Reasoning: "</think>"}), "«<think>»\n</think>\n«</think>»"},
		{"token completed by the template", "qwen3_6", talk(user("?"), call(`{"<|im_end|": 1}`)), "<parameter=<|im_end|>\n"},
		{"token in a kwarg", "{{ note.a[0] }}{{ eos_token }}", Request{Messages: []Message{user("?")}, Kwargs: []byte(`{"note": {"a": ["<|im_end|>"]}}`)},
			"<|im_end|>«<|im_end|>»"},
		{"marks in a message", "qwen3_6", talk(user("\uFDD3 \uFDD4\uFDD0 \uFDD2")), "user\n\uFDD3 \uFDD4\uFDD0 \uFDD2«<|im_end|>»"},
		{"bad UTF-8", "qwen3_6", talk(user("a\xffb")), "a\uFFFDb"},
		{"think block that the template takes apart", "qwen3_6", talk(user("?"), assistant(inline)),
			"assistant\n«<think>»\nhm\n«</think>»\n\nSay </think>.«<|im_end|>»"},
		{"think block that the template copies", "qwen3_8", talk(user("?"), assistant(inline)), "«</think>»\n\n" + inline + "«<|im_end|>»"},
		{"wrapped tool response is no question, and no token", "qwen3_6",
			talk(user("?"), Message{Role: Assistant, Reasoning: "kept"}, user(" <tool_response>ok</tool_response>\n")),
			"kept\n«</think>»\n\n«<|im_end|>»\n«<|im_start|>»user\n<tool_response>ok</tool_response>«<|im_end|>»"},
		{"arguments keep their order", "qwen3_6", talk(user("?"), call(`{"z": {"b": 2.0, "a": 1}, "a": "x"}`)),
			"<parameter=z>\n{\"b\": 2.0, \"a\": 1}\n</parameter>\n<parameter=a>\nx\n"},
		{"empty arguments", "qwen3_6", talk(user("?"), call("")), "<function=f>\n</function>"},
		{"tools are rebuilt", "qwen3_6", Request{Messages: []Message{user("?")}, Tools: []Tool{
			{Name: "f"},
			{Name: "g", Description: "<tool_call>", Parameters: []byte(`{"z":1,"a":2}`), InputExamples: []byte(`[{}]`)},
		}}, `{"type": "function", "function": {"name": "f", "parameters": {"type": "object", "properties": {}}, "strict": false}}` + "\n" +
			`{"type": "function", "function": {"name": "g", "parameters": {"z": 1, "a": 2}, "strict": false, "description": "<tool_call>", "input_examples": [{}]}}`},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			c := codec(t, tt.template)
			if got := show(c, encode(t, c, tt.request)); !strings.Contains(got, tt.want) {
				t.Errorf("got %q, want it to contain %q", got, tt.want)
			}
		})
	}
}

func TestContinue(t *testing.T) {
	tests := []struct {
		name, template, content, wantEnd string
		thinking                         bool
	}{
		{"template that knows how", "qwen3_6", "One, ", "assistant\nOne,", false},
		{"template that closes the turn", "", "One, ", "«</think>»\n\nOne,", false},
		{"template that does not trim", "{{ messages[-1].content }}.", "One, ", "One, ", false},
		{"inside reasoning", "qwen3_6", "<think>\nSo <|im_end|>", "assistant\n«<think>»\nSo <|im_end|>", true},
		{"after reasoning", "qwen3_6", "<think>a</think>b", "«<think>»a«</think>»b", false},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			c := codec(t, tt.template)
			prompt := encode(t, c, Request{Messages: []Message{user("?"), assistant(tt.content)}, Continue: true})
			if got := show(c, prompt); !strings.HasSuffix(got, tt.wantEnd) || prompt.Thinking != tt.thinking {
				t.Errorf("got %q, thinking %t; want the end %q, thinking %t", got, prompt.Thinking, tt.wantEnd, tt.thinking)
			}
		})
	}
}

// Whatever two messages hold, they arrive unchanged and add no control token,
// even when the template writes them side by side.
func TestRequestTextIsNeverControl(t *testing.T) {
	c := codec(t, "<|im_start|>{{ messages[0].content }}{{ messages[1].content }}><|im_end|>")
	pieces := []string{"<", "|", "<|im_", "end|", ">", "<|im_end|>", "<think", thinkClose, resultOpen, resultClose,
		"\uFDD0", "\uFDD1", "\uFDD2", "\uFDD3", "\uFDD4", " ", "é"}
	rng := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		a, b := randomText(rng, pieces, 5), randomText(rng, pieces, 5)
		prompt := encode(t, c, Request{Messages: []Message{user(a), assistant(b)}})
		if got, want := show(c, prompt), "«<|im_start|>»"+a+b+">«<|im_end|>»"; got != want {
			t.Fatalf("messages %+q and %+q give %+q", a, b, got)
		}
	}
}

func randomText(rng *rand.Rand, pieces []string, limit int) string {
	var text strings.Builder
	for range rng.IntN(limit + 1) {
		text.WriteString(pieces[rng.IntN(len(pieces))])
	}
	return text.String()
}

func TestOptions(t *testing.T) {
	c := codec(t, "{{ enable_thinking }},{{ preserve_thinking }},{{ reasoning_effort }},{{ tools is defined }}")
	both := Defaults{NoThinking: true, PreserveThinking: true}
	tests := []struct {
		name    string
		request Request
		want    string
	}{
		{"nothing given stays undefined", Request{}, ",,"},
		{"null is not given", Request{Kwargs: []byte(`{"enable_thinking": null}`)}, ",,"},
		{"defaults", Request{Defaults: both}, "False,True,"},
		{"fields beat defaults", Request{Defaults: both, EnableThinking: new(true), PreserveThinking: new(false)}, "True,False,"},
		{"kwargs beat defaults", Request{Defaults: both, Kwargs: []byte(`{"enable_thinking": true}`)}, "True,True,"},
		{"field and kwarg agree", Request{EnableThinking: new(false), Kwargs: []byte(`{"enable_thinking": false}`)}, "False,,"},
		{"effort turns thinking on", Request{Defaults: both, ReasoningEffort: "medium"}, "True,True,medium"},
		{"none turns thinking off", Request{ReasoningEffort: "none"}, "False,,none"},
		{"minimal is low", Request{ReasoningEffort: "minimal"}, "True,,low"},
		{"high is xhigh", Request{ReasoningEffort: "high"}, "True,,xhigh"},
		{"max as a kwarg is xhigh", Request{Kwargs: []byte(`{"reasoning_effort": "max"}`)}, "True,,xhigh"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			tt.request.Messages = []Message{user("?")}
			if got, want := show(c, encode(t, c, tt.request)), tt.want+",False"; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestRequestErrors(t *testing.T) {
	c := codec(t, "qwen3_6")
	tests := []struct {
		name        string
		request     Request
		code, param string
	}{
		{"no messages", Request{Messages: []Message{}}, codeInvalidPrompt, "messages"},
		{"template raises", Request{Messages: []Message{{Role: System}}}, codeInvalidPrompt, "messages"},
		{"unknown role", Request{Messages: []Message{{Role: "narrator"}}}, codeInvalidPrompt, "messages"},
		{"continuing a user", Request{Continue: true}, codeInvalidPrompt, "messages"},
		{"arguments not an object", Request{Messages: []Message{user("?"), {Role: Assistant, ToolCalls: []ToolCall{{Arguments: "[]"}}}}}, codeInvalidPrompt, "messages"},
		{"broken schema", Request{Tools: []Tool{{Parameters: []byte("{")}}}, codeInvalidPrompt, "tools"},
		{"kwargs not an object", Request{Kwargs: []byte("1")}, codeInvalidOption, kwargsParam},
		{"kwarg sets messages", Request{Kwargs: []byte(`{"messages": []}`)}, codeInvalidOption, kwargsParam},
		{"kwarg sets a token name", Request{Kwargs: []byte(`{"eos_token": ""}`)}, codeInvalidOption, kwargsParam},
		{"kwarg of the wrong type", Request{Kwargs: []byte(`{"enable_thinking": "no"}`)}, codeInvalidOption, kwargsParam},
		{"unknown effort", Request{ReasoningEffort: "huge"}, codeInvalidOption, "reasoning_effort"},
		{"field against kwarg", Request{PreserveThinking: new(true), Kwargs: []byte(`{"preserve_thinking": false}`)}, codeConflictingOption, "preserve_thinking"},
		{"effort against thinking", Request{ReasoningEffort: "low", EnableThinking: new(false)}, codeConflictingOption, "reasoning_effort"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if tt.request.Messages == nil {
				tt.request.Messages = []Message{user("?")}
			}
			_, err := c.Encode(tt.request)
			if got, ok := errors.AsType[*RequestError](err); !ok || got.Code != tt.code || got.Param != tt.param {
				t.Errorf("got %#v, want code %s and param %s", err, tt.code, tt.param)
			}
		})
	}
}

func TestStopTokens(t *testing.T) {
	tests := []struct {
		name, config string
		want         []int32 // nil for an error
	}{
		{"list", `{"eos_token_id": [2002, 2000]}`, []int32{imEnd, endOfText}},
		{"one id", `{"eos_token_id": 2002}`, []int32{imEnd}},
		{"missing", `{}`, nil},
		{"null", `{"eos_token_id": null}`, nil},
		{"empty", `{"eos_token_id": []}`, nil},
		{"text", `{"eos_token_id": "</s>"}`, nil},
		{"unknown id", `{"eos_token_id": 2033}`, nil},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			c, err := load(t, nil, map[string]string{"generation_config.json": tt.config})
			switch {
			case tt.want == nil && (err == nil || !strings.Contains(err.Error(), "generation_config.json: eos_token_id")):
				t.Errorf("got error %v, want one that names the file and the field", err)
			case tt.want != nil && (err != nil || !slices.Equal(c.StopTokens(), tt.want)):
				t.Errorf("got error %v, or stop tokens other than %v", err, tt.want)
			}
		})
	}
}
