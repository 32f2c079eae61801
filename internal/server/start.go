package server

import (
	"context"
	"fmt"
	"strings"

	"ninferkit/internal/chat"
	"ninferkit/internal/media"
	"ninferkit/runtime/engine"
)

// maxMediaBytes limits the files of one prompt, taken together.
const maxMediaBytes = 2 * media.MaxFetchBytes

// Start checks a request and queues it. Whatever is wrong with the request
// itself is reported here, while a protocol can still answer with an HTTP error.
func (x *Exchange) Start(m *Model, request Request) (*Stream, error) {
	if err := request.Sampling.Check(); err != nil {
		return nil, err
	}
	prompt, pictures, err := m.prompt(x.Request.Context(), &request)
	if err != nil {
		return nil, err
	}
	job := m.engineRequest(prompt.Tokens, request.Settings, m.defaults.preset(prompt.Thinking))
	job.Media, job.SavePoints = pictures, m.codec.SavePoints(prompt.Tokens)
	if job.Constraint, err = m.constraint(&request, prompt.Thinking, job.MaxTokens); err != nil {
		return nil, err
	}
	s := x.newStream(m, job, m.codec.NewDecoder(prompt, request.Stop))
	if s.generation, err = m.engine.Generate(s.ctx, job); err != nil {
		s.cancel()
		return nil, err
	}
	x.record.Streamed, x.record.Thinking = request.Streamed, prompt.Thinking
	x.started(s)
	return s, nil
}

// Count returns the length in tokens of the prompt that [Exchange.Start] would make.
func (x *Exchange) Count(m *Model, request Request) (int, error) {
	prompt, _, err := m.prompt(x.Request.Context(), &request)
	return len(prompt.Tokens), err
}

// prompt encodes a request, which it leaves with only the tools that the model is shown.
func (m *Model) prompt(ctx context.Context, r *Request) (prompt chat.Prompt, pictures []engine.Media, err error) {
	if r.Tools, err = r.offeredTools(); err != nil {
		return prompt, nil, err
	}
	size := 0
	for _, tool := range r.Tools {
		r.Chat.Tools = append(r.Chat.Tools, tool.Tool)
		size += len(tool.Description) + len(tool.Parameters)
	}
	for _, message := range r.Chat.Messages {
		if message.Role != chat.Assistant { // whose text a template may drop
			size += len(strings.TrimSpace(message.Content))
		}
	}
	if err := m.checkLength(size); err != nil {
		return prompt, nil, err
	}
	r.Chat.Defaults, r.Chat.Constrained = m.defaults.Chat, r.spec().Constrains()
	if prompt, err = m.codec.Encode(r.Chat); err != nil || prompt.Media == nil {
		return prompt, nil, err
	}
	expanded, err := m.expand(ctx, prompt)
	if err != nil {
		return prompt, nil, err
	}
	prompt.Tokens = expanded.Tokens
	return prompt, expanded.Media, nil
}

func (m *Model) expand(ctx context.Context, prompt chat.Prompt) (*media.Prompt, error) {
	if m.Media == nil {
		return nil, Refused("messages", "vision_disabled", "the request has an image or a video, but the server was started without --vision")
	}
	var fetcher media.Fetcher
	items, size := make([]media.Item, len(prompt.Media)), 0
	for i, attachment := range prompt.Media {
		data, err := fetcher.Fetch(ctx, attachment.URL)
		if err != nil {
			return nil, fmt.Errorf("image or video %d: %w", i+1, err)
		}
		if size += len(data); size > maxMediaBytes {
			return nil, fmt.Errorf("%w: together they have more than %d MiB; send fewer or smaller files", media.ErrBudget, maxMediaBytes>>20)
		}
		if items[i] = (media.Item{Kind: media.Image, Data: data}); attachment.Video {
			items[i].Kind = media.Video
		}
	}
	return m.Media.Expand(ctx, prompt.Tokens, items)
}
