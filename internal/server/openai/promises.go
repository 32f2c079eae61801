package openai

import (
	"slices"

	"ninferkit/internal/server"
)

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
	allowed, listed := map[string]bool{}, 0
	for item := range f.Objects("tools") {
		for _, name := range names(item) {
			allowed[name], listed = true, listed+1
		}
		if listed > server.MaxTools {
			f.Invalid("tools", "may list %d tools; list each once", server.MaxTools)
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
