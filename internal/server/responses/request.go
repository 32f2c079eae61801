package responses

import (
	"cmp"
	"maps"
	"slices"
	"unicode/utf8"

	"ninferkit/internal/chat"
	"ninferkit/internal/server"
	"ninferkit/internal/server/openai"
)

const (
	maxMetadataPairs = 16
	maxMetadataKey   = 64
	maxMetadataValue = 512
)

// request is a Responses request, translated.
type request struct {
	server.Request
	history       []chat.Message // the conversation without the instructions
	input         []inputItem
	origins       map[string]origin   // of the tools, by the names that the model sees
	namespaces    map[string][]string // those names, by namespace
	store         bool
	sealReasoning bool
	echo          object // the members that the response repeats
}

// hints change nothing that this server does.
var hints = []string{
	"client_metadata", "user", "safety_identifier", "max_tool_calls", "service_tier", "stream_options",
	"prompt_cache_key", "prompt_cache_retention", "prompt_cache_options",
}

// echoed holds the members that a response repeats, each with its default.
var echoed = object{
	"model": nil, "instructions": nil, "max_output_tokens": nil, "max_tool_calls": nil, "previous_response_id": nil,
	"metadata": object{}, "parallel_tool_calls": true, "store": true, "tool_choice": "auto", "tools": []any{}, "top_logprobs": 0,
}

func parseRequest(f *server.Fields, stored *store) (*request, error) {
	r := &request{store: *cmp.Or(f.Bool("store"), new(true)), origins: map[string]origin{}, namespaces: map[string][]string{}}
	r.Settings = server.Settings{
		MaxTokens: f.Count("max_output_tokens"), Stop: f.Stop("stop", openai.MaxStopStrings), Sampling: f.Sampling(), Streamed: f.IsTrue("stream"),
	}
	r.Chat, r.ThinkingBudget = f.TemplateOptions(), f.Count("thinking_budget")
	r.parseOptions(f)
	r.parseInclude(f)
	r.parseTools(f)
	checkMetadata(f)
	refuseUnsupported(f)
	// The option is taken from either place, so that it can be inherited.
	r.Chat.PreserveThinking = cmp.Or(r.Chat.PreserveThinking, f.Object("chat_template_kwargs").Bool("preserve_thinking"))
	if id := f.Text("previous_response_id"); id != "" {
		previous, err := stored.get(id, "previous_response_id")
		if err != nil {
			return nil, err
		}
		r.history, r.Chat.PreserveThinking = slices.Clone(previous.history), cmp.Or(r.Chat.PreserveThinking, previous.preserveThinking)
	}
	r.parseInput(f)
	if instructions := f.Text("instructions"); instructions != "" {
		r.Chat.Messages = []chat.Message{{Role: chat.Developer, Content: instructions}}
	}
	f.Ignore(hints...)
	for _, key := range f.Unread() {
		f.Refuse(key, codeUnknown, "is not a parameter that this server knows")
	}
	if err := cmp.Or(f.Err(), server.OrderResults(r.history, "input")); err != nil {
		return nil, err
	}
	r.Chat.Messages = append(r.Chat.Messages, r.history...)
	return r, nil
}

func (r *request) parseOptions(f *server.Fields) {
	reasoning, text := f.Object("reasoning"), f.Object("text")
	r.Chat.ReasoningEffort = reasoning.Text("effort")
	r.Format = openai.ParseFormat(text.Object("format"), text.Object("format"))
	reasoning.IgnoreRest()
	text.IgnoreRest()

	r.echo = maps.Clone(echoed)
	for key := range echoed {
		if value := f.JSON(key); value != nil {
			r.echo[key] = value
		}
	}
	r.echo["reasoning"] = object{"effort": server.Nullable(r.Chat.ReasoningEffort), "summary": nil}
	if r.echo["text"] = (object{"format": object{"type": "text"}}); r.Format != nil {
		r.echo["text"] = object{"format": text.JSON("format")}
	}
}

// parseInclude passes over what only hosted tools could add.
func (r *request) parseInclude(f *server.Fields) {
	include, isList := f.Value("include").([]any)
	if !isList && f.Value("include") != nil {
		f.Invalid("include", "must be a list")
	}
	r.sealReasoning = slices.Contains(include, "reasoning.encrypted_content")
	if top := cmp.Or(f.Alternatives("top_logprobs"), new(0)); *top > 0 || slices.Contains(include, "message.output_text.logprobs") {
		r.Logprobs = top
	}
}

func checkMetadata(f *server.Fields) {
	pairs := f.RawObject("metadata")
	for _, pair := range pairs {
		value, ok := pair.Value.(string)
		if !ok || len(pairs) > maxMetadataPairs || utf8.RuneCountInString(pair.Key) > maxMetadataKey || utf8.RuneCountInString(value) > maxMetadataValue {
			f.Invalid("metadata", "may hold %d strings of up to %d characters, under keys of up to %d", maxMetadataPairs, maxMetadataValue, maxMetadataKey)
		}
	}
}

func refuseUnsupported(f *server.Fields) {
	if f.IsTrue("background") {
		f.Refuse("background", "background_not_supported", "is not supported: stream the response instead")
	}
	if mode := f.Text("truncation"); mode != "" && mode != "disabled" {
		f.Refuse("truncation", "truncation_not_supported", "must be disabled: a prompt is never cut")
	}
	if f.Value("conversation") != nil {
		f.Refuse("conversation", "conversation_not_supported", "is not supported: use previous_response_id")
	}
}
