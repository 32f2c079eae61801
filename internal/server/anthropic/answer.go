package anthropic

import (
	"encoding/json"
	"strings"

	"ninferkit/internal/server"
)

type object = map[string]any

// plainSignature stands where clients insist on one. Nothing checks it.
const plainSignature = "ninfer"

var stopReasons = map[server.Finish]string{
	server.FinishTurn:       "end_turn",
	server.FinishToolCalls:  "tool_use",
	server.FinishStopString: "stop_sequence",
	server.FinishLength:     "max_tokens",
	server.FinishContext:    "model_context_window_exceeded",
}

func (r request) message(content []object, outcome server.Outcome) object {
	body := stopOf(outcome)
	body["id"], body["type"], body["role"], body["model"] = server.NewID("msg_", 16), "message", "assistant", r.model
	body["content"], body["usage"] = content, usageOf(outcome.Usage)
	return body
}

func stopOf(outcome server.Outcome) object {
	return object{"stop_reason": server.Nullable(stopReasons[outcome.Finish]), "stop_sequence": server.Nullable(outcome.StopString)}
}

func usageOf(u server.Usage) object {
	return object{
		"input_tokens": u.PromptTokens - u.CachedTokens, "cache_read_input_tokens": u.CachedTokens,
		"output_tokens": u.OutputTokens, "output_tokens_details": object{"thinking_tokens": u.ReasoningTokens},
		"server_tool_use":             object{"web_search_requests": 0, "web_fetch_requests": 0},
		"cache_creation_input_tokens": nil, "cache_creation": nil, "service_tier": nil, "inference_geo": nil,
	}
}

func thinkingBlock(thinking, signature string) object {
	return object{"type": "thinking", "thinking": thinking, "signature": signature}
}

func textBlock(text string) object { return object{"type": "text", "text": text} }

func callBlock(name, input string) object {
	return object{"type": "tool_use", "id": server.NewID("toolu_", 16), "name": name, "input": json.RawMessage(input)}
}

func (r request) whole(answer server.Answer) object {
	content := []object{}
	switch {
	case answer.Reasoning == "":
	case r.omitThinking:
		content = append(content, thinkingBlock("", server.SealReasoning(answer.Reasoning)))
	default:
		content = append(content, thinkingBlock(answer.Reasoning, plainSignature))
	}
	if answer.Text != "" {
		content = append(content, textBlock(answer.Text))
	}
	for _, call := range answer.Calls {
		content = append(content, callBlock(call.Name, call.Arguments))
	}
	body := r.message(content, answer.Outcome)
	body["timings"] = answer.Usage.Timings()
	return body
}

// An eventWriter writes the events of one streamed answer.
type eventWriter struct {
	sse     *server.SSE
	request request

	started bool
	open    any // the type of the block being written, or nil
	index   int
	omitted strings.Builder
}

func (w *eventWriter) relay(stream *server.Stream) error {
	for event, err := range stream.Events() {
		if err != nil {
			return err
		}
		if !w.started {
			w.send("message_start", object{"message": w.request.message([]object{}, server.Outcome{Usage: event.Usage})})
			w.started = true
		}
		switch event.Kind {
		case server.EventReasoning:
			w.think(event.Text)
		case server.EventAnswer:
			w.ensureOpen(textBlock(""))
			w.delta("text_delta", "text", event.Text)
		case server.EventDone:
			w.finish(event.Outcome)
		}
	}
	return nil
}

func (w *eventWriter) think(text string) {
	if w.ensureOpen(thinkingBlock("", "")); w.request.omitThinking {
		w.omitted.WriteString(text)
	} else {
		w.delta("thinking_delta", "thinking", text)
	}
}

func (w *eventWriter) finish(outcome server.Outcome) {
	w.closeBlock()
	for _, call := range outcome.Calls {
		w.ensureOpen(callBlock(call.Name, "{}"))
		w.delta("input_json_delta", "partial_json", call.Arguments)
		w.closeBlock()
	}
	timings := outcome.Usage.Timings()
	w.send("message_delta", object{"delta": stopOf(outcome), "usage": usageOf(outcome.Usage), "timings": timings})
	w.send("message_stop", object{"timings": timings})
}

// ensureOpen starts a block unless one of its type is being written.
func (w *eventWriter) ensureOpen(block object) {
	if w.open != block["type"] {
		w.closeBlock()
		w.open = block["type"]
		w.send("content_block_start", object{"index": w.index, "content_block": block})
	}
}

func (w *eventWriter) closeBlock() {
	if w.open == nil {
		return
	}
	if w.open == "thinking" {
		signature := plainSignature
		if w.request.omitThinking {
			signature = server.SealReasoning(w.omitted.String())
		}
		w.delta("signature_delta", "signature", signature)
	}
	w.send("content_block_stop", object{"index": w.index})
	w.open = nil
	w.index++
}

func (w *eventWriter) delta(kind, key, text string) {
	w.send("content_block_delta", object{"index": w.index, "delta": object{"type": kind, key: text}})
}

func (w *eventWriter) send(kind string, event object) {
	event["type"] = kind
	w.sse.Event(kind, event)
}
