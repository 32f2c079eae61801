package responses

import (
	"encoding/json"
	"strings"

	"ninferkit/internal/chat"
	"ninferkit/internal/server"
	"ninferkit/internal/server/openai"
)

// A custom tool takes free text, and the model knows only functions. So it is
// shown one whose single parameter is that text.
const customParameters = `{"type":"object","properties":{"input":{"type":"string"}},"required":["input"],"additionalProperties":false}`

type customArguments struct {
	Input string `json:"input"`
}

// An origin is a tool as the client knows it.
type origin struct {
	namespace, name string
	custom          bool
}

// joinedName is what the model calls a tool.
func joinedName(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return strings.TrimRight(namespace, "_") + "__" + name
}

func (r *request) parseTools(f *server.Fields) {
	for item := range f.Objects("tools") {
		if item.Text("type") != "namespace" {
			r.addTool(item, "")
			continue
		}
		item.Ignore("description")
		namespace := item.ToolName("name")
		for member := range item.Objects("tools") {
			r.addTool(member, namespace)
		}
	}
	openai.ParseToolChoice(f, &r.Request, r.namesOf)
}

func (r *request) addTool(f *server.Fields, namespace string) {
	kind := f.RequiredText("type")
	if kind != "function" && kind != "custom" {
		// A hosted tool is only an offer. The model is not shown it, so it is never called.
		f.Ignore("type")
		return
	}
	tool := f.Tool("parameters")
	if kind == "custom" {
		tool.Parameters = json.RawMessage(customParameters)
		if format := f.Object("format"); format.Text("type") == "grammar" {
			tool.Description += "\n\nThe input must follow this " + format.Text("syntax") + " grammar:\n" + format.Text("definition")
			f.Ignore("format") // the model is told of the grammar, but not held to it
		}
	}
	from := origin{namespace: namespace, name: tool.Name, custom: kind == "custom"}
	tool.Name = joinedName(namespace, tool.Name)
	r.Tools, r.origins[tool.Name] = append(r.Tools, tool), from
	r.namespaces[namespace] = append(r.namespaces[namespace], tool.Name)
}

// namesOf returns the tools that an entry of tool_choice stands for.
func (r *request) namesOf(f *server.Fields) []string {
	switch f.RequiredText("type") {
	case "function", "custom":
		return []string{joinedName(f.Text("namespace"), f.RequiredText("name"))}
	case "namespace":
		return r.namespaces[f.RequiredText("name")]
	}
	return nil
}

// parseCall reads a function_call or a custom_tool_call item.
func parseCall(f *server.Fields, custom bool) chat.ToolCall {
	call := chat.ToolCall{ID: f.RequiredText("call_id"), Name: joinedName(f.Text("namespace"), f.ToolName("name")), Arguments: f.Text("arguments")}
	if custom {
		arguments, _ := json.Marshal(customArguments{f.RequiredText("input")}) // a string always can be
		call.Arguments = string(arguments)
	}
	return call
}

// customInput returns the text of a custom tool's call. If the model has used
// other parameters, the client gets all of them to complain about.
func customInput(call chat.ToolCall) string {
	var arguments customArguments
	decoder := json.NewDecoder(strings.NewReader(call.Arguments))
	if decoder.DisallowUnknownFields(); decoder.Decode(&arguments) != nil {
		return call.Arguments
	}
	return arguments.Input
}
