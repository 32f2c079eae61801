package openai

import "ninferkit/internal/server"

type errorBody struct {
	Error errorDetail `json:"error"`
}

type errorDetail struct {
	Message string          `json:"message"`
	Type    string          `json:"type"`
	Param   server.Nullable `json:"param"`
	Code    server.Nullable `json:"code"`
}

type modelList struct {
	Object string      `json:"object"`
	Data   []modelBody `json:"data"`
}

type modelBody struct {
	ID            string `json:"id"`
	Object        string `json:"object"`
	Created       int64  `json:"created"`
	OwnedBy       string `json:"owned_by"`
	MaxModelLen   int    `json:"max_model_len"`
	ContextWindow int    `json:"context_window"`
}

// completion is a whole answer, or one chunk of a streamed answer.
type completion[C any] struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	Model   string `json:"model"`
	Choices []C    `json:"choices"`
	// Usage has three states: nil leaves it out, and a nil *usage writes null.
	Usage    any             `json:"usage,omitempty"`
	Timings  *server.Timings `json:"timings,omitempty"`
	Progress *progress       `json:"prompt_progress,omitempty"`
}

func (c completion[C]) whole(choices []C, total server.Usage) completion[C] {
	c.Choices, c.Usage, c.Timings = choices, usageOf(total), new(total.Timings())
	return c
}

type textChoice struct {
	Index        int             `json:"index"`
	Text         string          `json:"text"`
	Logprobs     *textLogprobs   `json:"logprobs"`
	FinishReason server.Nullable `json:"finish_reason"`
}

type choice struct {
	Index        int             `json:"index"`
	Message      *message        `json:"message,omitempty"`
	Delta        *delta          `json:"delta,omitempty"`
	Logprobs     *chatLogprobs   `json:"logprobs"`
	FinishReason server.Nullable `json:"finish_reason"`
}

type message struct {
	Role      string          `json:"role"`
	Content   *string         `json:"content"`
	Refusal   server.Nullable `json:"refusal"`
	Reasoning string          `json:"reasoning_content,omitempty"`
	ToolCalls []toolCall      `json:"tool_calls,omitempty"`
}

type delta struct {
	Role      string     `json:"role,omitempty"`
	Reasoning string     `json:"reasoning_content,omitempty"`
	Content   *string    `json:"content,omitempty"`
	ToolCalls []toolCall `json:"tool_calls,omitempty"`
}

type toolCall struct {
	Index    *int         `json:"index,omitempty"`
	ID       string       `json:"id"`
	Type     string       `json:"type"`
	Function functionCall `json:"function"`
}

type functionCall struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

type usage struct {
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
	TotalTokens      int `json:"total_tokens"`
	PromptDetails    struct {
		CachedTokens int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
	CompletionDetails struct {
		ReasoningTokens int `json:"reasoning_tokens"`
	} `json:"completion_tokens_details"`
}

func usageOf(u server.Usage) *usage {
	wire := &usage{PromptTokens: u.PromptTokens, CompletionTokens: u.OutputTokens, TotalTokens: u.PromptTokens + u.OutputTokens}
	wire.PromptDetails.CachedTokens = u.CachedTokens
	wire.CompletionDetails.ReasoningTokens = u.ReasoningTokens
	return wire
}

type progress struct {
	Total     int     `json:"total"`
	Cache     int     `json:"cache"`
	Processed int     `json:"processed"`
	TimeMS    float64 `json:"time_ms"`
}
