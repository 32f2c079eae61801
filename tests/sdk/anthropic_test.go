package sdk

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/option"
)

func (m model) anthropic() anthropic.Client {
	return anthropic.NewClient(option.WithBaseURL(m.url), option.WithAPIKey(key), option.WithMaxRetries(0))
}

type messages struct {
	client  anthropic.Client
	params  anthropic.MessageNewParams
	picture string
}

func newMessages(m model, c reference) conversation {
	talk := &messages{client: m.anthropic(), params: anthropic.MessageNewParams{Model: "any-model", MaxTokens: 2048}, picture: c.picture}
	if talk.params.Thinking.OfDisabled = new(anthropic.NewThinkingConfigDisabledParam()); c.Options.Thinking {
		talk.params.Thinking = anthropic.ThinkingConfigParamOfEnabled(1024)
	}
	for _, tool := range c.Tools {
		schema := members(tool.Function.Parameters)
		talk.params.Tools = append(talk.params.Tools, anthropic.ToolUnionParam{OfTool: &anthropic.ToolParam{
			Name: tool.Function.Name, Description: anthropic.String(tool.Function.Description),
			InputSchema: anthropic.ToolInputSchemaParam{Properties: schema["properties"], ExtraFields: map[string]any{"required": schema["required"]}},
		}})
	}
	return talk
}

func (m *messages) say(parts content) {
	var blocks []anthropic.ContentBlockParamUnion
	for _, part := range parts {
		if part.Image != "" {
			blocks = append(blocks, anthropic.NewImageBlockBase64("image/png", m.picture))
		} else {
			blocks = append(blocks, anthropic.NewTextBlock(part.Text))
		}
	}
	m.params.Messages = append(m.params.Messages, anthropic.NewUserMessage(blocks...))
}

func (m *messages) report(id, result string) {
	m.params.Messages = append(m.params.Messages, anthropic.NewUserMessage(anthropic.NewToolResultBlock(id, result, false)))
}

func (m *messages) ask(ctx context.Context, streamed bool) (got answer, err error) {
	var message *anthropic.Message
	if streamed {
		message, err = m.stream(ctx)
	} else {
		message, err = m.client.Messages.New(ctx, m.params)
	}
	if err != nil {
		return got, err
	}
	for _, block := range message.Content {
		switch block := block.AsAny().(type) {
		case anthropic.ThinkingBlock:
			got.reasoning += block.Thinking
		case anthropic.TextBlock:
			got.text += block.Text
		case anthropic.ToolUseBlock:
			got.addCall(block.ID, block.Name, block.Input)
		}
	}
	m.params.Messages = append(m.params.Messages, message.ToParam())
	return got, nil
}

func (m *messages) stream(ctx context.Context) (*anthropic.Message, error) {
	var sum anthropic.Message
	stream := m.client.Messages.NewStreaming(ctx, m.params)
	defer stream.Close()
	for stream.Next() {
		if err := sum.Accumulate(stream.Current()); err != nil {
			return nil, err
		}
	}
	return &sum, stream.Err()
}

func checkAnthropic(t *testing.T, m model) {
	client, ctx := m.anthropic(), t.Context()
	params := anthropic.MessageNewParams{Model: "any-model", MaxTokens: 1, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("Hello!"))}}
	count, countErr := client.Messages.CountTokens(ctx, anthropic.MessageCountTokensParams{Model: params.Model, Messages: params.Messages})
	message, err := client.Messages.New(ctx, params)
	if err := errors.Join(countErr, err); err != nil {
		t.Fatal(err)
	}
	if usage := message.Usage; count.InputTokens != usage.InputTokens+usage.CacheReadInputTokens || message.StopReason != anthropic.StopReasonMaxTokens {
		t.Errorf("counted %d tokens, and got %s", count.InputTokens, message.RawJSON())
	}
	_, err = client.Messages.New(ctx, params, option.WithAPIKey("wrong"))
	if refusal, ok := errors.AsType[*anthropic.Error](err); !ok || refusal.StatusCode != http.StatusUnauthorized || refusal.RequestID == "" {
		t.Errorf("a wrong key: %v", err)
	}
}
