package openai

import (
	"cmp"

	"ninferkit/internal/server"
)

// MaxStopStrings is OpenAI's limit.
const MaxStopStrings = 4

// streamOptions say what a stream holds besides the answer.
type streamOptions struct {
	includeUsage, timingsPerToken, returnProgress bool
}

func parseChat(f *server.Fields) (r server.Request, options streamOptions) {
	refuseUnsupported(f)
	r.Settings, options.includeUsage = parseSettings(f)
	r.MaxTokens = cmp.Or(f.Count("max_completion_tokens"), r.MaxTokens)
	r.Logprobs = parseLogprobs(f)
	r.Chat = f.TemplateOptions()
	r.Chat.Messages = parseMessages(f)
	r.Chat.ReasoningEffort = f.Text("reasoning_effort")
	r.Chat.Continue = f.IsTrue("continue_final_message")
	if add := f.Bool("add_generation_prompt"); add != nil && *add == r.Chat.Continue {
		f.Refuse("add_generation_prompt", "continuation_not_supported", "must be the opposite of continue_final_message")
	}
	r.ThinkingBudget = f.Count("thinking_budget")
	r.Tools = parseTools(f)
	ParseToolChoice(f, &r, func(tool *server.Fields) []string { return []string{function(tool).RequiredText("name")} })
	format := f.Object("response_format")
	r.Format = ParseFormat(format, format.Object("json_schema"))
	options.timingsPerToken, options.returnProgress = f.IsTrue("timings_per_token"), f.IsTrue("return_progress")
	return r, options
}

// parseSettings reads what Chat Completions and Completions share.
func parseSettings(f *server.Fields) (s server.Settings, includeUsage bool) {
	options := f.Object("stream_options")
	includeUsage = options.IsTrue("include_usage")
	options.IgnoreRest()
	return server.Settings{
		MaxTokens: f.Count("max_tokens"), Stop: f.Stop("stop", MaxStopStrings), Sampling: f.Sampling(), Streamed: f.IsTrue("stream"),
	}, includeUsage
}

func parseLogprobs(f *server.Fields) *int {
	top := cmp.Or(f.Alternatives("top_logprobs"), new(0))
	if f.IsTrue("logprobs") {
		return top
	}
	if *top > 0 {
		f.Invalid("top_logprobs", "needs logprobs set to true")
	}
	return nil
}

func parseTools(f *server.Fields) (tools []server.Tool) {
	for item := range f.Objects("tools") {
		tools = append(tools, function(item).Tool("parameters"))
	}
	return tools
}

// function unwraps {"type":"function","function":{...}}.
func function(f *server.Fields) *server.Fields {
	if kind := f.Text("type"); kind != "function" && kind != "" {
		f.Refuse("type", "tool_type_not_supported", "must be \"function\", not %.64q", kind)
	}
	f.Require("function")
	return f.Object("function")
}
