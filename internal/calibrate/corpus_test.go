package calibrate

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/artifact/artifacttest"
	"ninferkit/internal/chat"
	"ninferkit/internal/fixture"
	"ninferkit/internal/fixture/budget"
)

const conversation = `{"tools":[{"type":"function","function":{"name":"f","parameters":{}}}],"messages":[{"role":"user","content":[{"type":"text","text":"Hi"}]},` +
	`{"role":"assistant","reasoning_content":"So.","tool_calls":[{"id":"1","type":"function","function":{"name":"f","arguments":"{\"a\":1}"}}]},` +
	`{"role":"tool","tool_call_id":"1","content":"2"}]}` + "\n"

func tinyCodec(t testing.TB) *chat.Codec {
	return artifacttest.Must(chat.Load(func(role string) ([]byte, error) { return fixture.Read(t, "models", "tiny-dense", role), nil }, nil))
}

// Each line that is not blank is one document of known tokens, and an error names its line.
func FuzzJSONLines(f *testing.F) {
	f.Add([]byte(conversation + "\r\n" + `{"text":"a\u00e9"}`))
	f.Add([]byte(`{"messages":[{"role":"user","content":"a"}],"chat_template_kwargs":{"enable_thinking":false}}`))
	f.Add([]byte("\ufeff" + `{"text":"a"}` + "\n{"))
	codec, namesLine := tinyCodec(f), regexp.MustCompile(`^a\.jsonl(:[1-9]\d*: | has no tokens)`)
	f.Fuzz(func(t *testing.T, text []byte) {
		documents, err := tokenize(t.Context(), codec, "a.jsonl", text)
		if err != nil {
			if !namesLine.MatchString(err.Error()) {
				t.Error(err)
			}
			return
		}
		lines := bytes.Split(bytes.TrimPrefix(text, []byte("\ufeff")), []byte("\n"))
		lines = slices.DeleteFunc(lines, func(line []byte) bool { return len(bytes.TrimSpace(line)) == 0 })
		if all := slices.Concat(documents...); len(documents) != len(lines) || slices.Min(all) < 0 || int(slices.Max(all)) >= codec.Tokenizer().Count() {
			t.Errorf("%d lines give %v", len(lines), documents)
		}
		if chosen := countTokens(choose(documents, 3, 10)); chosen < 1 || chosen > 10 {
			t.Errorf("a budget of 10 takes %d tokens", chosen)
		}
	})
}

func TestALongLineIsRefusedInLittleMemory(t *testing.T) {
	if !budget.Capped(t, 128<<20) {
		return
	}
	line := slices.Concat([]byte(`{"text":[`), bytes.Repeat([]byte("0,"), 8<<20), []byte("0]}"))
	if _, err := tokenize(t.Context(), tinyCodec(t), "a.jsonl", line); err == nil || !strings.Contains(err.Error(), "a.jsonl:1: the line is longer than the limit of 16 MiB") {
		t.Errorf("got %v", err)
	}
}

func readLines(t testing.TB, lines int) func(scale int) func() {
	codec := tinyCodec(t)
	return func(scale int) func() {
		text := []byte(strings.Repeat(conversation, lines*scale))
		return func() {
			choose(artifacttest.Must(tokenize(t.Context(), codec, "a.jsonl", text)), DefaultContext, DefaultMaxTokens)
		}
	}
}

func TestLinesTakeProportionalMemory(t *testing.T) { budget.Proportional(t, readLines(t, 10)) }

func BenchmarkScaleJSONLines(b *testing.B) { budget.Scale(b, readLines(b, 500)) }
