package repair

import (
	"bytes"
	"strings"

	chattemplates "ninferkit/chat_templates"
)

const (
	sampleQuestion = "And of Peru?"
	sampleChat     = `{"add_generation_prompt": true, "messages": [
		{"role": "system", "content": "Answer briefly."},
		{"role": "user", "content": "What is the capital of France?"},
		{"role": "assistant", "content": "Paris."},
		{"role": "user", "content": "` + sampleQuestion + `"}]}`

	sampleTool     = "look_up_capital"
	sampleToolChat = `{"add_generation_prompt": true, "messages": [
		{"role": "user", "content": "What is the capital of Peru?"},
		{"role": "assistant", "content": "", "tool_calls": [
			{"type": "function", "function": {"name": "` + sampleTool + `", "arguments": {"country": "Peru"}}}]},
		{"role": "tool", "content": "Lima"}],
		"tools": [{"type": "function", "function": {"name": "` + sampleTool + `", "description": "Finds a capital.",
			"parameters": {"type": "object", "properties": {"country": {"type": "string"}}}}}]}`
)

// checkTemplate renders sample chats, so that a broken template shows now and
// not at the first request.
func (c *checker) checkTemplate() {
	file, present := c.files[Template]
	if !present {
		return
	}
	if len(bytes.TrimSpace(file.Data)) == 0 {
		c.faultf(Template, "the template is blank")
		return
	}
	template, err := chattemplates.Parse(file.Data)
	if err == nil {
		c.SampleChat, err = template.Render([]byte(sampleChat))
	}
	switch {
	case err != nil:
		c.faultf(Template, "the template cannot render a sample chat: %v", err)
		return
	case !strings.Contains(c.SampleChat, sampleQuestion):
		c.warnf("the template from %s leaves the user's message out of a sample chat", file.Origin)
		return
	case !strings.Contains(c.SampleChat, endOfTurn):
		c.warnf("the template from %s does not end turns with %s; check that %s has the stop token that it uses", file.Origin, endOfTurn, Generation)
	}
	if prompt, err := template.Render([]byte(sampleToolChat)); err != nil {
		c.warnf("the template from %s cannot render a chat with tools: %v", file.Origin, err)
	} else if !strings.Contains(prompt, sampleTool) {
		c.warnf("the template from %s ignores tools, so the model will not call any", file.Origin)
	}
}
