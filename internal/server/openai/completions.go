package openai

import (
	"strings"
	"time"

	"ninferkit/internal/server"
)

func chatCompletions(x *server.Exchange) error {
	model, err := x.Model()
	if err != nil {
		return err
	}
	fields, err := x.ReadObject()
	if err != nil {
		return err
	}
	request, err := parseChat(fields)
	if err != nil {
		return err
	}
	if err := checkModel(model, request.model); err != nil {
		return err
	}
	generation, err := x.Start(model, request.Request)
	if err != nil {
		return err
	}

	head := completion{ID: server.NewID("chatcmpl-", 16), Created: time.Now().Unix(), Model: model.ID}
	if request.stream {
		answerStreamed(x, head, generation, request.streamOptions)
		return nil
	}
	return answerWhole(x, head, generation)
}

func answerWhole(x *server.Exchange, body completion, generation *server.Stream) error {
	var reasoning, content strings.Builder
	var last server.Event
	for event, err := range generation.Events() {
		if err != nil {
			return err
		}
		switch last = event; event.Kind {
		case server.EventReasoning:
			reasoning.WriteString(event.Text)
		case server.EventAnswer:
			content.WriteString(event.Text)
		}
	}
	body.Object = "chat.completion"
	body.Choices = []choice{{
		Message:      &message{Role: "assistant", Content: content.String(), Reasoning: reasoning.String()},
		FinishReason: finishReason(last.Finish),
	}}
	body.Usage, body.Timings = usageOf(last.Usage), new(last.Usage.Timings())
	return x.Reply(body)
}

func answerStreamed(x *server.Exchange, head completion, generation *server.Stream, options streamOptions) {
	head.Object = "chat.completion.chunk"
	if options.includeUsage {
		head.Usage = (*usage)(nil)
	}
	out := chunkWriter{sse: x.StartSSE(), head: head, options: options}
	out.sse.JSON(out.chunk(delta{Role: "assistant", Content: new("")}))
	for event, err := range generation.Events() {
		if err != nil {
			out.sse.JSON(x.Fail(err))
			return
		}
		switch event.Kind {
		case server.EventProgress:
			out.progress(event)
		case server.EventReasoning:
			out.text(delta{Reasoning: event.Text}, event.Usage)
		case server.EventAnswer:
			out.text(delta{Content: &event.Text}, event.Usage)
		case server.EventDone:
			out.finish(event)
		}
	}
}

// chunkWriter writes the frames of one streamed answer.
type chunkWriter struct {
	sse     *server.SSE
	head    completion
	options streamOptions
}

func (c chunkWriter) chunk(d delta) completion {
	chunk := c.head
	chunk.Choices = []choice{{Delta: &d}}
	return chunk
}

func (c chunkWriter) progress(event server.Event) {
	if !c.options.returnProgress {
		return
	}
	chunk := c.chunk(delta{})
	chunk.Progress = &progress{Total: event.Usage.PromptTokens, Processed: event.Processed, TimeMS: server.Milliseconds(event.Usage.Prefill)}
	c.sse.JSON(chunk)
}

func (c chunkWriter) text(d delta, soFar server.Usage) {
	chunk := c.chunk(d)
	if c.options.timingsPerToken {
		chunk.Timings = new(soFar.Timings())
	}
	c.sse.JSON(chunk)
}

// finish puts the timings on the finish frame as well as on the last one:
// some clients read only the one, some only the other.
func (c chunkWriter) finish(done server.Event) {
	chunk := c.chunk(delta{})
	chunk.Choices[0].FinishReason = finishReason(done.Finish)
	chunk.Timings = new(done.Usage.Timings())
	c.sse.JSON(chunk)
	if c.options.includeUsage {
		chunk.Choices, chunk.Usage = []choice{}, usageOf(done.Usage)
		c.sse.JSON(chunk)
	}
	c.sse.Text("[DONE]")
}

func finishReason(finish server.Finish) nullable {
	if finish == server.FinishLength {
		return "length"
	}
	return "stop"
}
