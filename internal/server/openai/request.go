package openai

import (
	"cmp"

	"ninferkit/internal/ordered"
	"ninferkit/internal/server"
)

const (
	maxStopStrings = 4
	maxStopBytes   = 4096
)

// chatRequest is a Chat Completions request, translated.
type chatRequest struct {
	server.Request
	model         string
	stream        bool
	streamOptions streamOptions
}

type streamOptions struct {
	includeUsage, timingsPerToken, returnProgress bool
}

func parseChat(f *server.Fields) (chatRequest, error) {
	var r chatRequest
	r.model = f.RequiredText("model")
	refuseUnsupported(f)
	r.Chat.Messages = parseMessages(f)
	r.parseTemplateOptions(f)
	r.MaxTokens = cmp.Or(f.Count("max_completion_tokens"), f.Count("max_tokens"))
	r.Stop = parseStop(f)
	r.Sampling = server.Sampling{
		Temperature:      f.Float("temperature"),
		TopK:             f.Count("top_k"),
		TopP:             f.Float("top_p"),
		MinP:             f.Float("min_p"),
		PresencePenalty:  f.Float("presence_penalty"),
		FrequencyPenalty: f.Float("frequency_penalty"),
		Seed:             f.Seed("seed"),
	}
	r.stream = f.IsTrue("stream")
	options := f.Object("stream_options")
	r.streamOptions = streamOptions{
		includeUsage:    options.IsTrue("include_usage"),
		timingsPerToken: f.IsTrue("timings_per_token"),
		returnProgress:  f.IsTrue("return_progress"),
	}
	f.Ignore(f.Unread()...)
	options.Ignore(options.Unread()...)
	return r, f.Err()
}

func (r *chatRequest) parseTemplateOptions(f *server.Fields) {
	r.Chat.EnableThinking = f.Bool("enable_thinking")
	r.Chat.PreserveThinking = f.Bool("preserve_thinking")
	r.Chat.ReasoningEffort = f.Text("reasoning_effort")
	if kwargs := f.RawObject("chat_template_kwargs"); kwargs != nil {
		var err error
		if r.Chat.Kwargs, err = ordered.Marshal(kwargs); err != nil {
			f.Invalid("chat_template_kwargs", "cannot be used: %v", err)
		}
	}
	// Other servers continue a last message on these two. Ignoring them would answer another question.
	if f.IsTrue("continue_final_message") {
		f.Refuse("continue_final_message", "continuation_not_supported", "is not supported: an answer is always a new turn")
	}
	if add := f.Bool("add_generation_prompt"); add != nil && !*add {
		f.Refuse("add_generation_prompt", "continuation_not_supported", "must be true: an answer is always a new turn")
	}
}

func parseStop(f *server.Fields) []string {
	value := f.Value("stop")
	items, isList := value.([]any)
	if !isList && value != nil {
		items = []any{value}
	}
	if len(items) > maxStopStrings {
		f.Invalid("stop", "may hold %d strings, not %d", maxStopStrings, len(items))
		return nil
	}
	var stops []string
	for _, item := range items {
		stop, _ := item.(string)
		if stop == "" || len(stop) > maxStopBytes {
			f.Invalid("stop", "must be a string or a list of strings, each of 1 to %d bytes", maxStopBytes)
		}
		stops = append(stops, stop)
	}
	return stops
}
