package chattemplates_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	chattemplates "ninferkit/chat_templates"
	"ninferkit/internal/fixture"
	"ninferkit/internal/fixture/budget"
)

type renderCase struct {
	Name    string
	Context json.RawMessage
	Text    string
	Error   string
}

func read(t testing.TB, elem ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(fixture.Path(t, elem...))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func renderCases(t testing.TB, name string) []renderCase {
	t.Helper()
	var file struct{ Cases []renderCase }
	if err := json.Unmarshal(read(t, "chat", name+".json"), &file); err != nil || len(file.Cases) == 0 {
		t.Fatalf("no cases for %s: %v", name, err)
	}
	return file.Cases
}

func parse(t testing.TB, source []byte) *chattemplates.Template {
	t.Helper()
	template, err := chattemplates.Parse(source)
	if err != nil {
		t.Fatal(err)
	}
	return template
}

func builtin(t testing.TB, name string) *chattemplates.Template {
	t.Helper()
	source, err := chattemplates.Builtin(name)
	if err != nil {
		t.Fatal(err)
	}
	return parse(t, source)
}

func (c renderCase) check(t *testing.T, template *chattemplates.Template) {
	t.Run(c.Name, func(t *testing.T) {
		got, err := template.Render(c.Context)
		if (err != nil) != (c.Error != "") || got != c.Text {
			t.Errorf("got  %q, error %v\nwant %q, error %q", got, err, c.Text, c.Error)
		}
	})
}

func TestBuiltinsRenderTheReferenceCases(t *testing.T) {
	for _, name := range chattemplates.Names() {
		t.Run(name, func(t *testing.T) {
			template := builtin(t, name)
			for _, c := range renderCases(t, name) {
				c.check(t, template)
			}
		})
	}
}

func TestCheckpointsOwnTemplate(t *testing.T) {
	template := parse(t, read(t, "models", "tiny-dense", "chat_template.jinja"))
	var reference struct {
		Cases []struct {
			Name, Prompt    string
			Messages, Tools json.RawMessage
			Options         map[string]any
		}
	}
	if err := json.Unmarshal(read(t, "reference", "tiny-dense", "cases.json"), &reference); err != nil {
		t.Fatal(err)
	}
	for _, c := range reference.Cases {
		if c.Messages == nil {
			continue
		}
		c.Options["messages"], c.Options["tools"], c.Options["add_generation_prompt"] = c.Messages, c.Tools, true
		context, err := json.Marshal(c.Options)
		if err != nil {
			t.Fatal(err)
		}
		renderCase{Name: c.Name, Context: context, Text: c.Prompt}.check(t, template)
	}
}

func TestUnknownBuiltinListsTheNames(t *testing.T) {
	if _, err := chattemplates.Builtin("../qwen"); err == nil || !strings.Contains(err.Error(), "qwen3_6, qwen3_8") {
		t.Errorf("got error %v, want one that lists the templates", err)
	}
}

func conversation(turns int) []byte {
	const exchange = `{"role":"user","content":"?"},{"role":"assistant","content":"!"},`
	return []byte(`{"messages":[` + strings.Repeat(exchange, turns/2) + `{"role":"user","content":"?"}]}`)
}

func TestLongConversationFitsTheBudget(t *testing.T) {
	const turns = 60_000 // more steps than the budget of an empty context
	text, err := builtin(t, "qwen3_6").Render(conversation(turns))
	if got := strings.Count(text, "<|im_end|>"); err != nil || got != turns+1 {
		t.Errorf("got %d turns and error %v, want %d", got, err, turns+1)
	}
}

func rendering(t testing.TB) func(scale int) func() {
	return func(scale int) func() {
		template, context := builtin(t, "qwen3_6"), conversation(100*scale)
		return func() {
			if _, err := template.Render(context); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func parsing(t testing.TB) func(scale int) func() {
	return func(scale int) func() {
		source, _ := chattemplates.Builtin("qwen3_6")
		source = bytes.Repeat(source, scale)
		return func() { parse(t, source) }
	}
}

func TestMemoryGrowsInProportion(t *testing.T) {
	budget.Proportional(t, rendering(t))
	budget.Proportional(t, parsing(t))
}

func BenchmarkScaleRender(b *testing.B) { budget.Scale(b, rendering(b)) }
func BenchmarkScaleParse(b *testing.B)  { budget.Scale(b, parsing(b)) }

func Example() {
	source, _ := chattemplates.Builtin("qwen3_6")
	template, _ := chattemplates.Parse(source)
	prompt, _ := template.Render([]byte(`{
		"messages": [{"role": "user", "content": "Hello!"}],
		"add_generation_prompt": true
	}`))
	fmt.Print(prompt)
	// Output:
	// <|im_start|>user
	// Hello!<|im_end|>
	// <|im_start|>assistant
	// <think>
}
