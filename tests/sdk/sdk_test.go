package sdk

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A conversation is held through one SDK, in the way of its documentation.
type conversation interface {
	// say adds a user's message.
	say(parts content)
	// ask gets the next answer and adds it to the conversation.
	ask(ctx context.Context, streamed bool) (answer, error)
	// report adds the result of the call with this id.
	report(id, result string)
}

type answer struct {
	reasoning, text string
	calls, ids      []string
}

func (a *answer) addCall(id, name string, arguments []byte) {
	var compact bytes.Buffer
	_ = json.Compact(&compact, arguments) // bad JSON leaves it empty, which matches nothing
	a.ids, a.calls = append(a.ids, id), append(a.calls, name+compact.String())
}

var protocols = map[string]func(model, reference) conversation{"chat": newChat, "responses": newResponses, "messages": newMessages}

var tasks = regexp.MustCompile(`^(capital|repeat_unicode|image_color|image_describe|tool_.*)$`)

func TestSDKs(t *testing.T) {
	bin := t.TempDir()
	run(t, "go", "build", "-o", bin+string(filepath.Separator), "./cmd/convert", "./cmd/serve")
	for _, m := range []model{{name: "tiny-dense", recipe: "qwen3_6_27b_a8_mtp_q4q5"}, {name: "tiny-moe", recipe: "qwen3_6_35b_a3b"}} {
		t.Run(m.name, func(t *testing.T) {
			m.serve(t, bin)
			cases := slices.DeleteFunc(m.references(t), func(c reference) bool { return c.Kind != "answer" || !tasks.MatchString(c.Task) })
			if len(cases) == 0 {
				t.Fatal("the reference has no cases")
			}
			for protocol, begin := range protocols {
				for _, c := range cases {
					for _, streamed := range []bool{false, true} {
						t.Run(fmt.Sprintf("%s/%s/streamed=%t", protocol, c.Name, streamed), func(t *testing.T) { c.check(t, begin(m, c), streamed) })
					}
				}
			}
			t.Run("OpenAI's other routes and errors", func(t *testing.T) { checkOpenAI(t, m) })
			t.Run("Anthropic's other routes and errors", func(t *testing.T) { checkAnthropic(t, m) })
		})
	}
}

// check plays a case. Where it has calls and their results, the model must make
// those calls itself, so that it is a full round trip.
func (c reference) check(t *testing.T, talk conversation, streamed bool) {
	var got answer
	ask := func(calls []function) {
		var err error
		if got, err = talk.ask(t.Context(), streamed); err != nil {
			t.Fatal(err)
		}
		var want answer
		for _, call := range calls {
			want.addCall("", call.Name, call.Arguments)
		}
		if !slices.Equal(got.calls, want.calls) {
			t.Fatalf("got %q, want the calls %q", got, want.calls)
		}
	}
	for _, message := range c.Messages {
		switch message.Role {
		case "user":
			talk.say(message.Content)
		case "assistant":
			var calls []function
			for _, call := range message.Calls {
				calls = append(calls, call.Function)
			}
			ask(calls)
		case "tool":
			talk.report(got.ids[0], message.Content[0].Text)
			got.ids = got.ids[1:]
		default:
			t.Fatalf("the case has a %s message", message.Role)
		}
	}
	if ask(c.Expected.Calls); got.text != c.Expected.Content || strings.TrimSpace(got.reasoning) != c.Expected.Reasoning {
		t.Errorf("got %q, want %q", got, c.Expected)
	}
}

// members splits a schema without touching the order of the keys inside its members.
func members(schema json.RawMessage) map[string]any {
	var raw map[string]json.RawMessage
	_ = json.Unmarshal(schema, &raw) // it was read as JSON
	split := map[string]any{}
	for name, value := range raw {
		split[name] = value
	}
	return split
}
