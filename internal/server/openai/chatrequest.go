package openai

import (
	"cmp"
	"slices"

	"ninferkit/internal/server"
)

const maxStopStrings = 4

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
	for item := range f.Objects("tools") {
		r.Tools = append(r.Tools, function(item).Tool("parameters"))
	}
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
		MaxTokens: f.Count("max_tokens"), Stop: f.Stop("stop", maxStopStrings), Sampling: f.Sampling(), Streamed: f.IsTrue("stream"),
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

// function unwraps {"type":"function","function":{...}}.
func function(f *server.Fields) *server.Fields {
	if kind := f.Text("type"); kind != "function" && kind != "" {
		f.Refuse("type", "tool_type_not_supported", "must be \"function\", not %.64q", kind)
	}
	f.Require("function")
	return f.Object("function")
}

// ParseToolChoice reads tool_choice and parallel_tool_calls into a request that
// has its tools. names returns the tools that an object such as
// {"type":"function",...} stands for.
func ParseToolChoice(f *server.Fields, r *server.Request, names func(*server.Fields) []string) {
	parallel := f.Bool("parallel_tool_calls")
	r.Choice.Single = parallel != nil && !*parallel
	if mode, isWord := f.Value("tool_choice").(string); isWord || f.Value("tool_choice") == nil {
		r.Choice.None, r.Choice.Required = mode == "none", mode == "required"
		if isWord && !r.Choice.None && !r.Choice.Required && mode != "auto" {
			f.Invalid("tool_choice", "must be auto, none, required or an object, not %.64q", mode)
		}
		return
	}
	choice := f.Object("tool_choice")
	if choice.RequiredText("type") == "allowed_tools" {
		allowTools(choice, r, names)
	} else if named := names(choice); len(named) == 1 {
		r.Choice = server.ToolChoice{Required: true, Single: true, Name: named[0]}
	} else {
		f.Refuse("tool_choice", "tool_choice_not_supported", "must name one function; this server runs no tools itself")
	}
}

// allowTools drops the tools that a choice does not list.
func allowTools(f *server.Fields, r *server.Request, names func(*server.Fields) []string) {
	if f.Value("allowed_tools") != nil {
		f = f.Object("allowed_tools")
	}
	mode := f.RequiredText("mode")
	if r.Choice.Required = mode == "required"; !r.Choice.Required && mode != "auto" {
		f.Invalid("mode", "must be auto or required, not %.64q", mode)
	}
	allowed := map[string]bool{}
	for item := range f.Objects("tools") {
		for _, name := range names(item) {
			allowed[name] = true
		}
	}
	if r.Tools = slices.DeleteFunc(r.Tools, func(tool server.Tool) bool { return !allowed[tool.Name] }); len(r.Tools) < len(allowed) {
		f.Invalid("tools", "names a tool that the request does not declare")
	}
}

// ParseFormat reads a format of type text, json_object or json_schema. The last
// has its members in details. A schema is enforced whether or not it is strict.
func ParseFormat(f, details *server.Fields) *server.Format {
	if f.IsEmpty() {
		return nil
	}
	switch kind := f.RequiredText("type"); kind {
	case "text":
	case "json_object":
		if f.Value("schema") != nil { // as llama.cpp's clients send it
			return f.Format("schema")
		}
		return &server.Format{Schema: []byte(`{"type":"object"}`), Param: f.Path("type")}
	case "json_schema":
		details.Ignore("description")
		return details.Format("schema")
	default:
		f.Refuse("type", "response_format_not_supported", "must be text, json_object or json_schema, not %.64q", kind)
	}
	return nil
}
