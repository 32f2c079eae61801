package openai

import "ninferkit/internal/server"

// A chunkWriter writes the frames of a streamed answer whose choices are of type C.
type chunkWriter[C any] struct {
	sse     *server.SSE
	head    completion[C]
	options streamOptions
}

func (c chunkWriter[C]) chunk(choice C) completion[C] {
	chunk := c.head
	chunk.Choices = []C{choice}
	if c.options.includeUsage {
		chunk.Usage = (*usage)(nil)
	}
	return chunk
}

func (c chunkWriter[C]) progress(empty C, event server.Event) {
	if !c.options.returnProgress {
		return
	}
	chunk := c.chunk(empty)
	chunk.Progress = &progress{
		Total: event.Usage.PromptTokens, Cache: event.Usage.CachedTokens, Processed: event.Processed,
		TimeMS: server.Milliseconds(event.Usage.Prefill),
	}
	c.sse.JSON(chunk)
}

func (c chunkWriter[C]) text(choice C, soFar server.Usage) {
	chunk := c.chunk(choice)
	if c.options.timingsPerToken {
		chunk.Timings = new(soFar.Timings())
	}
	c.sse.JSON(chunk)
}

// finish puts the timings on the finish frame as well as on the last one:
// some clients read only the one, some only the other.
func (c chunkWriter[C]) finish(choice C, soFar server.Usage) {
	chunk := c.chunk(choice)
	chunk.Timings = new(soFar.Timings())
	c.sse.JSON(chunk)
}

func (c chunkWriter[C]) end(total server.Usage) {
	if c.options.includeUsage {
		c.sse.JSON(c.head.whole([]C{}, total))
	}
	c.sse.Text("[DONE]")
}
