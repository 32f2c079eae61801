package openai

import (
	"cmp"
	"encoding/json"
	"strconv"
	"time"

	"ninferkit/internal/server"
)

const (
	defaultCompletionTokens = 16
	maxPrompts              = 256
	// maxWholeLogprobs is enough for 20 alternatives at each token of a context of 262,144.
	maxWholeLogprobs = 1 << 23
)

// completions continues raw prompts, one after another.
func completions(x *server.Exchange) error {
	model, f, err := Read(x)
	if err != nil {
		return err
	}
	request, options := parseCompletion(f)
	prompts := parsePrompts(f)
	if err := f.Finish(); err != nil {
		return err
	}
	batch := textBatch{x: x, model: model, request: request}
	if batch.prompts, err = model.Tokenize(prompts); err != nil {
		return err
	}
	head := completion[textChoice]{ID: server.NewID("cmpl-", 16), Object: "text_completion", Created: time.Now().Unix(), Model: model.ID}
	if request.Streamed {
		return batch.stream(head, options)
	}
	return batch.whole(head)
}

func parseCompletion(f *server.Fields) (r server.RawRequest, options streamOptions) {
	refuseUnsupported(f)
	r.Settings, options.includeUsage = parseSettings(f)
	r.MaxTokens = cmp.Or(r.MaxTokens, new(defaultCompletionTokens))
	r.Logprobs, r.Echo = f.Alternatives("logprobs"), f.IsTrue("echo")
	format := f.Object("response_format")
	if ParseFormat(format, format.Object("json_schema")) != nil {
		f.Refuse("response_format", "response_format_not_supported", "is not supported here: %s", noConstraints)
	}
	return r, options
}

// parsePrompts reads a text, a list of token ids, or a list of either.
func parsePrompts(f *server.Fields) []server.RawPrompt {
	value := f.Value("prompt")
	items, _ := value.([]any)
	if prompt, ok := parsePrompt(value); ok {
		return []server.RawPrompt{prompt}
	}
	var prompts []server.RawPrompt
	for _, item := range items[:min(len(items), maxPrompts)] {
		if prompt, ok := parsePrompt(item); ok {
			prompts = append(prompts, prompt)
		}
	}
	if len(items) == 0 || len(prompts) < len(items) {
		f.Invalid("prompt", "must be a string, a list of token ids, or a list of 1 to %d of these", maxPrompts)
	}
	return prompts
}

func parsePrompt(value any) (prompt server.RawPrompt, ok bool) {
	if prompt.Text, ok = value.(string); ok {
		return prompt, true
	}
	items, _ := value.([]any)
	for _, item := range items {
		number, _ := item.(json.Number)
		id, err := strconv.ParseInt(number.String(), 10, 32)
		if err != nil {
			return prompt, false
		}
		prompt.Tokens = append(prompt.Tokens, int32(id))
	}
	return prompt, len(items) > 0
}

// A textBatch is the prompts of one request.
type textBatch struct {
	x       *server.Exchange
	model   *server.Model
	request server.RawRequest
	prompts [][]int32
	total   server.Usage
}

func (b *textBatch) choice(index int, text string, tokens []server.Token, offset *int) textChoice {
	c := textChoice{Index: index, Text: text}
	if b.request.Logprobs != nil {
		c.Logprobs = textLogprobsOf(tokens, offset)
	}
	return c
}

// checkLogprobs bounds a whole answer, which is held until its last prompt is done.
func (b *textBatch) checkLogprobs() error {
	r, tokens := b.request, 0
	if r.Logprobs == nil || len(b.prompts) == 1 {
		return nil
	}
	for _, prompt := range b.prompts {
		if tokens += min(*r.MaxTokens, b.model.MaxContext-len(prompt)); r.Echo {
			tokens += len(prompt)
		}
	}
	if count := tokens * (1 + *r.Logprobs); count > maxWholeLogprobs {
		return server.Invalid("logprobs", "could give %d log probabilities, and a whole answer may hold %d; stream it, or send fewer prompts", count, maxWholeLogprobs)
	}
	return nil
}

func (b *textBatch) whole(head completion[textChoice]) error {
	if err := b.checkLogprobs(); err != nil {
		return err
	}
	choices := make([]textChoice, len(b.prompts))
	for i, prompt := range b.prompts {
		stream, err := b.x.StartRaw(b.model, prompt, b.request)
		if err != nil {
			return err
		}
		answer, err := stream.Collect()
		if err != nil {
			return err
		}
		choices[i] = b.choice(i, answer.Text, append(answer.Tokens, answer.Textless...), new(0))
		choices[i].FinishReason = finishReason(answer.Finish)
		b.total.Add(answer.Usage)
	}
	return b.x.Reply(head.whole(choices, b.total))
}

func (b *textBatch) stream(head completion[textChoice], options streamOptions) error {
	out := chunkWriter[textChoice]{head: head, options: options}
	for i, prompt := range b.prompts {
		stream, err := b.x.StartRaw(b.model, prompt, b.request)
		if i == 0 {
			if err != nil {
				return err
			}
			out.sse = b.x.StartSSE()
		}
		if err == nil {
			err = b.relay(out, i, stream)
		}
		if err != nil {
			out.sse.JSON(b.x.Fail(err))
			return nil
		}
	}
	out.end(b.total)
	return nil
}

func (b *textBatch) relay(out chunkWriter[textChoice], index int, stream *server.Stream) error {
	offset := 0
	for event, err := range stream.Events() {
		if err != nil {
			return err
		}
		switch piece := b.choice(index, event.Text, event.Tokens, &offset); event.Kind {
		case server.EventAnswer:
			out.text(piece, event.Usage)
		case server.EventDone:
			b.total.Add(event.Usage)
			piece.FinishReason = finishReason(event.Finish)
			out.finish(piece, b.total)
		}
	}
	return nil
}
