package sdk

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/responses"
	"github.com/openai/openai-go/v3/shared"
)

const pngURI = "data:image/png;base64,"

func (m model) openAI() openai.Client {
	return openai.NewClient(option.WithBaseURL(m.url+"/v1"), option.WithAPIKey(key), option.WithMaxRetries(0))
}

func (c reference) effort() shared.ReasoningEffort {
	if c.Options.Thinking {
		return shared.ReasoningEffortHigh
	}
	return shared.ReasoningEffortNone
}

type chat struct {
	client  openai.Client
	params  openai.ChatCompletionNewParams
	picture string
}

func newChat(m model, c reference) conversation {
	talk := &chat{client: m.openAI(), params: openai.ChatCompletionNewParams{Model: m.name, ReasoningEffort: c.effort()}, picture: c.picture}
	for _, tool := range c.Tools {
		talk.params.Tools = append(talk.params.Tools, openai.ChatCompletionFunctionTool(shared.FunctionDefinitionParam{
			Name: tool.Function.Name, Description: openai.String(tool.Function.Description), Parameters: members(tool.Function.Parameters),
		}))
	}
	return talk
}

func (c *chat) say(parts content) {
	var content []openai.ChatCompletionContentPartUnionParam
	for _, part := range parts {
		if part.Image != "" {
			content = append(content, openai.ImageContentPart(openai.ChatCompletionContentPartImageImageURLParam{URL: pngURI + c.picture}))
		} else {
			content = append(content, openai.TextContentPart(part.Text))
		}
	}
	c.params.Messages = append(c.params.Messages, openai.UserMessage(content))
}

func (c *chat) report(id, result string) {
	c.params.Messages = append(c.params.Messages, openai.ToolMessage(result, id))
}

// reasoningOf reads the member that the SDK has no field for.
func reasoningOf(rawJSON string) string {
	var message struct {
		Reasoning string `json:"reasoning_content"`
	}
	_ = json.Unmarshal([]byte(rawJSON), &message) // the SDK has parsed it
	return message.Reasoning
}

func (c *chat) ask(ctx context.Context, streamed bool) (got answer, err error) {
	var completion *openai.ChatCompletion
	if streamed {
		completion, got.reasoning, err = c.stream(ctx)
	} else if completion, err = c.client.Chat.Completions.New(ctx, c.params); err == nil {
		got.reasoning = reasoningOf(completion.Choices[0].Message.RawJSON())
	}
	if err != nil {
		return got, err
	}
	message := completion.Choices[0].Message
	for _, call := range message.ToolCalls {
		got.addCall(call.ID, call.Function.Name, []byte(call.Function.Arguments))
	}
	replay := message.ToParam()
	replay.OfAssistant.SetExtraFields(map[string]any{"reasoning_content": got.reasoning})
	got.text, c.params.Messages = message.Content, append(c.params.Messages, replay)
	return got, nil
}

func (c *chat) stream(ctx context.Context) (completion *openai.ChatCompletion, reasoning string, err error) {
	var sum openai.ChatCompletionAccumulator
	stream := c.client.Chat.Completions.NewStreaming(ctx, c.params)
	defer stream.Close()
	for stream.Next() {
		if !sum.AddChunk(stream.Current()) {
			return nil, "", errors.New("the SDK refused a chunk")
		}
		reasoning += reasoningOf(stream.Current().Choices[0].Delta.RawJSON())
	}
	return &sum.ChatCompletion, reasoning, stream.Err()
}

// A responder leaves the history to the server.
type responder struct {
	client  openai.Client
	params  responses.ResponseNewParams
	picture string
}

func newResponses(m model, c reference) conversation {
	talk := &responder{client: m.openAI(), params: responses.ResponseNewParams{Model: m.name, Reasoning: shared.ReasoningParam{Effort: c.effort()}}, picture: c.picture}
	for _, tool := range c.Tools {
		talk.params.Tools = append(talk.params.Tools, responses.ToolUnionParam{OfFunction: &responses.FunctionToolParam{
			Name: tool.Function.Name, Description: openai.String(tool.Function.Description), Parameters: members(tool.Function.Parameters), Strict: openai.Bool(true),
		}})
	}
	return talk
}

func (r *responder) add(item responses.ResponseInputItemUnionParam) {
	r.params.Input.OfInputItemList = append(r.params.Input.OfInputItemList, item)
}

func (r *responder) say(parts content) {
	var content responses.ResponseInputMessageContentListParam
	for _, part := range parts {
		if part.Image != "" {
			image := responses.ResponseInputImageParam{ImageURL: openai.String(pngURI + r.picture), Detail: responses.ResponseInputImageDetailAuto}
			content = append(content, responses.ResponseInputContentUnionParam{OfInputImage: &image})
		} else {
			content = append(content, responses.ResponseInputContentParamOfInputText(part.Text))
		}
	}
	r.add(responses.ResponseInputItemParamOfMessage(content, responses.EasyInputMessageRoleUser))
}

func (r *responder) report(id, result string) {
	r.add(responses.ResponseInputItemUnionParam{OfFunctionCallOutput: &responses.ResponseInputItemFunctionCallOutputParam{
		CallID: param.NewOpt(id), Output: responses.ResponseInputItemFunctionCallOutputOutputUnionParam{OfString: openai.String(result)},
	}})
}

func (r *responder) ask(ctx context.Context, streamed bool) (got answer, err error) {
	var response *responses.Response
	if streamed {
		response, got.text, err = r.stream(ctx)
	} else if response, err = r.client.Responses.New(ctx, r.params); err == nil {
		got.text = response.OutputText()
	}
	if err != nil {
		return got, err
	}
	for _, item := range response.Output {
		switch item := item.AsAny().(type) {
		case responses.ResponseReasoningItem:
			got.reasoning = item.Content[0].Text
		case responses.ResponseFunctionToolCall:
			got.addCall(item.CallID, item.Name, []byte(item.Arguments))
		}
	}
	r.params.PreviousResponseID, r.params.Input.OfInputItemList = openai.String(response.ID), nil
	return got, nil
}

func (r *responder) stream(ctx context.Context) (response *responses.Response, text string, err error) {
	stream := r.client.Responses.NewStreaming(ctx, r.params)
	defer stream.Close()
	for stream.Next() {
		switch event := stream.Current().AsAny().(type) {
		case responses.ResponseTextDeltaEvent:
			text += event.Delta
		case responses.ResponseCompletedEvent:
			return &event.Response, text, nil
		}
	}
	return nil, "", errors.Join(errors.New("the stream did not complete"), stream.Err())
}

func checkOpenAI(t *testing.T, m model) {
	client, ctx := m.openAI(), t.Context()
	if models, err := client.Models.List(ctx); err != nil || models.Data[0].ID != m.name {
		t.Errorf("models: %v, %v", models, err)
	}
	scored, err := client.Completions.New(ctx, openai.CompletionNewParams{
		Model: openai.CompletionNewParamsModel(m.name), Prompt: openai.CompletionNewParamsPromptUnion{OfString: openai.String("def add(a, b):")},
		Echo: openai.Bool(true), Logprobs: openai.Int(1), MaxTokens: openai.Int(2),
	})
	if err != nil || int64(len(scored.Choices[0].Logprobs.TokenLogprobs)) != scored.Usage.TotalTokens {
		t.Errorf("completions: %v, %v", scored, err)
	}

	created, err := client.Responses.New(ctx, responses.ResponseNewParams{Model: m.name, Input: responses.ResponseNewParamsInputUnion{OfString: openai.String("Hello!")}})
	if err != nil {
		t.Fatal(err)
	}
	if items, err := client.Responses.InputItems.List(ctx, created.ID, responses.InputItemListParams{}); err != nil || items.Data[0].AsMessage().Content[0].Text != "Hello!" {
		t.Errorf("input items: %v, %v", items, err)
	}
	if err := client.Responses.Delete(ctx, created.ID); err != nil {
		t.Error(err)
	}
	_, err = client.Responses.Get(ctx, created.ID, responses.ResponseGetParams{})
	if refusal, ok := errors.AsType[*openai.Error](err); !ok || refusal.Code != "response_not_found" {
		t.Errorf("a deleted response: %v", err)
	}
}
