package anthropic

import (
	"cmp"

	"ninferkit/internal/server"
)

const (
	maxStopSequences  = 64
	minThinkingBudget = 1024
)

// request is a Messages request, translated.
type request struct {
	server.Request
	model        string
	omitThinking bool // the reasoning is returned only inside its signature
}

func parseRequest(f *server.Fields) (r request, err error) {
	if r.model = f.RequiredText("model"); r.model == "" {
		f.Invalid("model", "may not be empty")
	}
	r.Settings = server.Settings{
		MaxTokens: f.Count("max_tokens"), Stop: f.Stop("stop_sequences", maxStopSequences), Sampling: f.Sampling(), Streamed: f.IsTrue("stream"),
	}
	if r.MaxTokens != nil && *r.MaxTokens == 0 {
		f.Invalid("max_tokens", "must be 1 or more")
	}
	r.Chat = f.TemplateOptions()
	r.parseThinking(f.Object("thinking"))
	r.parseOutput(f)
	r.parseConversation(f)
	r.parseTools(f)
	r.parseToolChoice(f.Object("tool_choice"))
	if servers, _ := f.Value("mcp_servers").([]any); len(servers) > 0 {
		f.Invalid("mcp_servers", "is not supported: connect to them in the client, and declare their tools")
	}
	if f.Value("container") != nil {
		f.Invalid("container", "is not supported: this server runs no code")
	}
	if err := f.Finish(); err != nil {
		return r, err
	}
	return r, server.OrderResults(r.Chat.Messages, "messages")
}

func (r *request) parseThinking(f *server.Fields) {
	if f.IsEmpty() {
		return
	}
	kind := f.RequiredText("type")
	switch kind {
	case "disabled", "adaptive":
	case "enabled":
		r.ThinkingBudget = cmp.Or(f.Count("budget_tokens"), new(0))
		if budget := *r.ThinkingBudget; budget < minThinkingBudget || r.MaxTokens != nil && budget >= *r.MaxTokens {
			f.Invalid("budget_tokens", "must be at least %d and less than max_tokens", minThinkingBudget)
		}
	default:
		f.Invalid("type", "must be enabled, adaptive or disabled, not %.64q", kind)
	}
	thinks := kind != "disabled"
	if given := r.Chat.EnableThinking; given != nil && *given != thinks {
		f.Refuse("type", "conflicting_template_option", "contradicts enable_thinking; give only one")
	}
	r.Chat.EnableThinking, r.omitThinking = &thinks, f.Text("display") == "omitted"
}

func (r *request) parseOutput(f *server.Fields) {
	config := f.Object("output_config")
	// Here an effort does not switch thinking on, and clients send one either way.
	if thinks := r.Chat.EnableThinking; thinks == nil || *thinks {
		r.Chat.ReasoningEffort = config.Text("effort")
	}
	for _, format := range []*server.Fields{f.Object("output_format"), config.Object("format")} {
		if format.IsEmpty() {
			continue
		}
		if kind := format.RequiredText("type"); kind != "json_schema" {
			format.Invalid("type", "must be json_schema, not %.64q", kind)
		}
		r.Format = format.Format("schema")
	}
	config.IgnoreRest()
}

func (r *request) parseTools(f *server.Fields) {
	for item := range f.Objects("tools") {
		if kind := item.Text("type"); kind != "" && kind != "custom" {
			item.Refuse("type", "tool_type_not_supported", "%.64q is not supported: declare a tool with its input_schema, and run it in the client", kind)
		}
		if item.IsTrue("defer_loading") {
			item.Invalid("defer_loading", "is not supported: every tool is in the prompt from the start")
		}
		tool := item.Tool("input_schema")
		tool.InputExamples = item.JSON("input_examples")
		r.Tools = append(r.Tools, tool)
	}
}

func (r *request) parseToolChoice(f *server.Fields) {
	if f.IsEmpty() {
		return
	}
	r.Choice.Single = f.IsTrue("disable_parallel_tool_use")
	switch kind := f.RequiredText("type"); kind {
	case "auto":
	case "none":
		r.Choice.None = true
	case "any":
		r.Choice.Required = true
	case "tool":
		r.Choice.Required, r.Choice.Name = true, f.ToolName("name")
	default:
		f.Invalid("type", "must be auto, none, any or tool, not %.64q", kind)
	}
}
