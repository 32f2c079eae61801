package responses

import (
	"cmp"
	"encoding/json"
	"maps"
	"strings"
	"time"

	"ninferkit/internal/chat"
	"ninferkit/internal/server"
	"ninferkit/internal/server/openai"
	"ninferkit/runtime/engine"
)

const (
	reasoningText = "reasoning_text"
	outputText    = "output_text"
)

// A writer builds a response item by item. If it has a stream, each step is also
// an event, so a streamed response ends as the whole one would be.
type writer struct {
	request  *request
	store    *store
	sse      *server.SSE // nil for a whole answer
	sequence int

	id       string
	response object
	output   []object
	turn     chat.Message // the output, as later requests replay it

	// The text item being written.
	kind   string // reasoningText, outputText, or empty between items
	itemID string
	text   strings.Builder
	tokens []server.Token
}

func newWriter(r *request, stored *store, sampling engine.Sampling) *writer {
	w := &writer{request: r, store: stored, id: server.NewID("resp_", 32), output: []object{}, turn: chat.Message{Role: chat.Assistant}}
	w.response = object{
		"id": w.id, "object": "response", "created_at": time.Now().Unix(), "status": "in_progress", "completed_at": nil,
		"error": nil, "incomplete_details": nil, "output": w.output, "usage": nil,
		"temperature": sampling.Temperature, "top_p": sampling.TopP,
		"background": false, "service_tier": "default", "truncation": "disabled",
	}
	maps.Copy(w.response, r.echo)
	return w
}

func (w *writer) send(kind string, event object) {
	if w.sse != nil {
		event["type"], event["sequence_number"] = "response."+kind, w.sequence
		w.sequence++
		w.sse.Event("response."+kind, event)
	}
}

// sendInner sends an event about the inside of the item being written.
func (w *writer) sendInner(kind string, event object) {
	if event["item_id"], event["output_index"] = w.itemID, len(w.output); w.kind != "" {
		event["content_index"] = 0
	}
	w.send(kind, event)
}

func (w *writer) relay(stream *server.Stream) error {
	w.send("created", object{"response": w.response})
	w.send("in_progress", object{"response": w.response})
	for event, err := range stream.Events() {
		if err != nil {
			return err
		}
		switch event.Kind {
		case server.EventReasoning:
			w.addText(reasoningText, event)
		case server.EventAnswer:
			w.addText(outputText, event)
		case server.EventDone:
			return w.finish(event.Outcome)
		}
	}
	return nil
}

func (w *writer) addText(kind string, event server.Event) {
	if w.kind != kind {
		w.closeText("completed")
		w.openText(kind)
	}
	w.text.WriteString(event.Text)
	w.tokens = append(w.tokens, event.Tokens...)
	w.sendText(".delta", object{"delta": event.Text}, event.Tokens)
}

func (w *writer) sendText(step string, event object, tokens []server.Token) {
	if w.kind == outputText {
		event["logprobs"] = openai.Logprobs(tokens)
	}
	w.sendInner(w.kind+step, event)
}

func (w *writer) openText(kind string) {
	if w.kind, w.itemID = kind, server.NewID("msg_", 32); kind == reasoningText {
		w.itemID = server.NewID("rs_", 32)
	}
	w.send("output_item.added", object{"output_index": len(w.output), "item": w.textItem("in_progress", []object{})})
	w.sendInner("content_part.added", object{"part": w.part()})
}

func (w *writer) closeText(status string) {
	if w.kind == "" {
		return
	}
	text, part := w.text.String(), w.part()
	item := w.textItem(status, []object{part})
	if w.kind == outputText {
		w.turn.Content = text
	} else if w.turn.Reasoning = text; w.request.sealReasoning {
		item["encrypted_content"] = server.SealReasoning(text)
	}
	w.sendText(".done", object{"text": text}, w.tokens)
	w.sendInner("content_part.done", object{"part": part})
	w.closeItem(item)
	w.kind, w.tokens = "", nil
	w.text.Reset()
}

func (w *writer) closeItem(item object) {
	w.send("output_item.done", object{"output_index": len(w.output), "item": item})
	w.output = append(w.output, item)
}

func (w *writer) textItem(status string, content []object) object {
	if w.kind == reasoningText {
		return object{"id": w.itemID, "type": "reasoning", "status": status, "summary": []any{}, "content": content}
	}
	return object{"id": w.itemID, "type": "message", "status": status, "role": "assistant", "content": content}
}

func (w *writer) part() object {
	part := object{"type": w.kind, "text": w.text.String()}
	if w.kind == outputText {
		if part["annotations"] = []any{}; w.request.Logprobs != nil {
			part["logprobs"] = openai.Logprobs(w.tokens)
		}
	}
	return part
}

func (w *writer) addCall(call chat.ToolCall) {
	from := w.request.origins[call.Name]
	kind, prefix, key, text := "function_call", "fc_", "arguments", call.Arguments
	if from.custom {
		kind, prefix, key, text = "custom_tool_call", "ctc_", "input", customInput(call)
	}
	call.ID, w.itemID = server.NewID("call_", 16), server.NewID(prefix, 32)
	w.turn.ToolCalls = append(w.turn.ToolCalls, call)
	item := object{"id": w.itemID, "type": kind, "status": "in_progress", "call_id": call.ID, "name": from.name, key: ""}
	if from.namespace != "" {
		item["namespace"] = from.namespace
	}
	w.send("output_item.added", object{"output_index": len(w.output), "item": item})
	w.sendInner(kind+"_"+key+".delta", object{"delta": text})
	w.sendInner(kind+"_"+key+".done", object{"name": from.name, key: text})
	item["status"], item[key] = "completed", text
	w.closeItem(item)
}

// finish stores the response before the client hears of its end and can continue it.
func (w *writer) finish(outcome server.Outcome) error {
	status := "completed"
	if outcome.Finish == server.FinishLength || outcome.Finish == server.FinishContext {
		status, w.response["incomplete_details"] = "incomplete", object{"reason": "max_output_tokens"}
	} else if w.response["completed_at"] = time.Now().Unix(); w.kind == "" && outcome.Calls == nil {
		w.openText(outputText)
	}
	w.closeText(status)
	for _, call := range outcome.Calls {
		w.addCall(call)
	}
	timings := outcome.Usage.Timings()
	maps.Copy(w.response, object{"status": status, "output": w.output, "usage": usageOf(outcome.Usage), "timings": timings})
	if err := w.save(); err != nil {
		return err
	}
	w.send(status, object{"response": w.response, "timings": timings})
	return nil
}

func (w *writer) save() error {
	r := w.request
	if !r.store {
		return nil
	}
	response, err := json.Marshal(w.response)
	if err != nil {
		return err
	}
	return w.store.put(&record{
		id: w.id, response: response, input: r.input, history: append(r.history, w.turn), preserveThinking: r.Chat.PreserveThinking,
	})
}

func (w *writer) fail(err *server.Error) {
	maps.Copy(w.response, object{
		"status": "failed", "output": w.output, "completed_at": nil, "incomplete_details": nil,
		"error": object{"code": cmp.Or(err.Code, "server_error"), "message": err.Message},
	})
	w.send("failed", object{"response": w.response})
}

func usageOf(u server.Usage) object {
	return object{
		"input_tokens": u.PromptTokens, "input_tokens_details": object{"cached_tokens": u.CachedTokens},
		"output_tokens": u.OutputTokens, "output_tokens_details": object{"reasoning_tokens": u.ReasoningTokens},
		"total_tokens": u.PromptTokens + u.OutputTokens,
	}
}
