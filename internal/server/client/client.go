// Package client talks to a server over HTTP as any OpenAI client would. It
// shares no types with the server, so what it checks is what is on the wire.
package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// Client calls one server.
type Client struct {
	url  string
	http http.Client
}

// New returns a client of the server at url. It uses no proxy.
func New(url string) *Client {
	return &Client{url: url, http: http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
}

// Message is one turn of a conversation.
type Message struct {
	Role      string `json:"role"`
	Content   string `json:"content"`
	Reasoning string `json:"reasoning_content,omitempty"`

	Shown *Attachments `json:"-"` // may be nil
}

// Request is a chat request. What it leaves unset, the server decides.
type Request struct {
	Model          string       `json:"model"`
	Messages       Conversation `json:"messages"`
	MaxTokens      int          `json:"max_tokens,omitempty"`
	Temperature    *float64     `json:"temperature,omitempty"`
	Seed           *uint64      `json:"seed,omitempty"`
	EnableThinking *bool        `json:"enable_thinking,omitempty"`
}

// Answer is a reply, whether it came whole or in pieces.
type Answer struct {
	Message      Message `json:"message"`
	FinishReason string  `json:"finish_reason"`
	Usage        Usage   `json:"usage"`
	Timings      Timings `json:"timings"`
}

// Usage counts an answer's tokens.
type Usage struct {
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
	TotalTokens      int `json:"total_tokens"`
}

// Timings gives an answer's speed.
type Timings struct {
	CacheN             int     `json:"cache_n"`
	PromptN            int     `json:"prompt_n"`
	PromptPerSecond    float64 `json:"prompt_per_second"`
	PredictedN         int     `json:"predicted_n"`
	PredictedPerSecond float64 `json:"predicted_per_second"`
	Drafted            int     `json:"draft_n,omitempty"`
	Accepted           int     `json:"draft_n_accepted,omitempty"`
}

// Error is an error that the server sent.
type Error struct {
	Message string `json:"message"`
	Code    string `json:"code"`
}

func (e *Error) Error() string { return e.Message }

// frame is a whole answer, a chunk of one, or an error.
type frame struct {
	Error   *Error
	Usage   Usage
	Timings Timings
	Choices []struct {
		Message, Delta Message
		FinishReason   string `json:"finish_reason"`
	}
}

const chatPath = "/v1/chat/completions"

// Health returns nil if the server says that it is ready.
func (c *Client) Health(ctx context.Context) error {
	var health struct{ Status string }
	if err := c.call(ctx, http.MethodGet, "/health", nil, &health); err != nil {
		return err
	}
	if health.Status != "ok" {
		return fmt.Errorf("/health reports the status %q", health.Status)
	}
	return nil
}

// Model returns the id of the server's one model.
func (c *Client) Model(ctx context.Context) (string, error) {
	var list struct{ Data []struct{ ID string } }
	if err := c.call(ctx, http.MethodGet, "/v1/models", nil, &list); err != nil {
		return "", err
	}
	if len(list.Data) != 1 {
		return "", fmt.Errorf("/v1/models lists %d models, not one", len(list.Data))
	}
	return list.Data[0].ID, nil
}

// Complete asks for a whole answer.
func (c *Client) Complete(ctx context.Context, request Request) (Answer, error) {
	var whole frame
	if err := c.call(ctx, http.MethodPost, chatPath, request, &whole); err != nil {
		return Answer{}, err
	}
	if len(whole.Choices) != 1 {
		return Answer{}, fmt.Errorf("the answer has %d choices, not one", len(whole.Choices))
	}
	return Answer{whole.Choices[0].Message, whole.Choices[0].FinishReason, whole.Usage, whole.Timings}, nil
}

// Stream asks for a streamed answer, shows each piece to visit, and returns their sum.
func (c *Client) Stream(ctx context.Context, request Request, visit func(piece Message)) (Answer, error) {
	body, err := c.send(ctx, http.MethodPost, chatPath, struct {
		Request
		Stream  bool            `json:"stream"`
		Options map[string]bool `json:"stream_options"`
	}{request, true, map[string]bool{"include_usage": true}})
	if err != nil {
		return Answer{}, err
	}
	defer body.Close()

	var sum streamSum
	for lines := bufio.NewReader(body); ; {
		line, err := lines.ReadString('\n')
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return sum.answer(), fmt.Errorf("reading the stream: %w", err)
		}
		data, isData := strings.CutPrefix(strings.TrimSpace(line), "data: ")
		if !isData {
			continue
		}
		if data == "[DONE]" {
			return sum.answer(), nil
		}
		if err := sum.add(data, visit); err != nil {
			return sum.answer(), err
		}
	}
}

// A streamSum gathers the frames of a stream.
type streamSum struct {
	Answer
	reasoning, content strings.Builder
}

func (a *streamSum) answer() Answer {
	a.Message.Reasoning, a.Message.Content = a.reasoning.String(), a.content.String()
	return a.Answer
}

func (a *streamSum) add(data string, visit func(Message)) error {
	var chunk frame
	if err := json.Unmarshal([]byte(data), &chunk); err != nil {
		return fmt.Errorf("a frame of the stream is malformed: %w", err)
	}
	if chunk.Error != nil {
		return chunk.Error
	}
	a.Usage, a.Timings = chunk.Usage, chunk.Timings // the last frame's stand
	for _, choice := range chunk.Choices {
		a.Message.Role += choice.Delta.Role
		a.reasoning.WriteString(choice.Delta.Reasoning)
		a.content.WriteString(choice.Delta.Content)
		a.FinishReason = choice.FinishReason
		visit(choice.Delta)
	}
	return nil
}

func (c *Client) call(ctx context.Context, method, path string, request, reply any) error {
	body, err := c.send(ctx, method, path, request)
	if err != nil {
		return err
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(reply); err != nil {
		return fmt.Errorf("reading the answer of %s: %w", path, err)
	}
	return nil
}

// send returns the body of a 200 response, and any other as an error.
func (c *Client) send(ctx context.Context, method, path string, payload any) (io.ReadCloser, error) {
	var body bytes.Buffer
	if payload != nil {
		if err := json.NewEncoder(&body).Encode(payload); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, &body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	var failure frame
	if json.NewDecoder(response.Body).Decode(&failure) == nil && failure.Error != nil {
		return nil, failure.Error
	}
	return nil, fmt.Errorf("%s answered %s", path, response.Status)
}
