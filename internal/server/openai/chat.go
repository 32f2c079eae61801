package openai

import (
	"time"

	"ninferkit/internal/chat"
	"ninferkit/internal/server"
)

func chatCompletions(x *server.Exchange) error {
	model, f, err := Read(x)
	if err != nil {
		return err
	}
	request, options := parseChat(f)
	if err := f.Finish(); err != nil {
		return err
	}
	stream, err := x.Start(model, request)
	if err != nil {
		return err
	}
	head := completion[choice]{ID: server.NewID("chatcmpl-", 16), Object: "chat.completion", Created: time.Now().Unix(), Model: model.ID}
	if request.Streamed {
		head.Object = "chat.completion.chunk"
		streamChat(x, chunkWriter[choice]{x.StartSSE(), head, options}, stream)
		return nil
	}
	answer, err := stream.Collect()
	if err != nil {
		return err
	}
	whole := choice{
		Message:      &message{Role: "assistant", Reasoning: answer.Reasoning, ToolCalls: toolCalls(answer.Calls, false)},
		FinishReason: finishReason(answer.Finish),
	}
	if answer.Text != "" || answer.Calls == nil {
		whole.Message.Content = &answer.Text
	}
	if request.Logprobs != nil {
		whole.Logprobs = &chatLogprobs{Content: Logprobs(answer.Tokens)}
	}
	return x.Reply(head.whole([]choice{whole}, answer.Usage))
}

func streamChat(x *server.Exchange, out chunkWriter[choice], stream *server.Stream) {
	out.sse.JSON(out.chunk(choice{Delta: &delta{Role: "assistant", Content: new("")}}))
	for event, err := range stream.Events() {
		if err != nil {
			out.sse.JSON(x.Fail(err))
			return
		}
		piece := choice{Delta: &delta{}}
		switch event.Kind {
		case server.EventProgress:
			out.progress(piece, event)
		case server.EventReasoning:
			piece.Delta.Reasoning = event.Text
			out.text(piece, event.Usage)
		case server.EventAnswer:
			if piece.Delta.Content = &event.Text; event.Tokens != nil {
				piece.Logprobs = &chatLogprobs{Content: Logprobs(event.Tokens)}
			}
			out.text(piece, event.Usage)
		case server.EventDone:
			if event.Calls != nil {
				out.text(choice{Delta: &delta{ToolCalls: toolCalls(event.Calls, true)}}, event.Usage)
			}
			piece.FinishReason = finishReason(event.Finish)
			out.finish(piece, event.Usage)
			out.end(event.Usage)
		}
	}
}

func toolCalls(calls []chat.ToolCall, indexed bool) []toolCall {
	wire := make([]toolCall, len(calls))
	for i, call := range calls {
		wire[i] = toolCall{ID: server.NewID("call_", 16), Type: "function", Function: functionCall{call.Name, call.Arguments}}
		if indexed {
			wire[i].Index = &i
		}
	}
	return wire
}

func finishReason(finish server.Finish) server.Nullable {
	switch finish {
	case server.FinishToolCalls:
		return "tool_calls"
	case server.FinishLength, server.FinishContext:
		return "length"
	}
	return "stop"
}
