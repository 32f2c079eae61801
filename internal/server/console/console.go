// Package console chats with a server from a terminal.
//
// Only answers go to Out, so that they can be piped. Questions, reasoning and
// speeds go to Aside.
package console

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"ninferkit/internal/cli"
	"ninferkit/internal/server/client"
)

const (
	resetCommand = "/reset"
	maxLineBytes = 64 << 20
)

// Console holds what its conversations share.
type Console struct {
	Client     *client.Client
	Model      string
	System     string              // the system message, if not empty
	Shown      *client.Attachments // with the first message of each conversation; may be nil
	JSON       bool                // print each exchange as a line of JSON, and nothing else
	Out, Aside io.Writer
}

// Ask puts each prompt in a conversation of its own.
func (c *Console) Ask(ctx context.Context, prompts []string) error {
	for _, prompt := range prompts {
		if !c.JSON {
			fmt.Fprintf(c.Aside, "> %s\n", prompt)
		}
		if _, err := c.exchange(ctx, c.opening(), prompt); err != nil {
			return err
		}
	}
	return nil
}

// Talk holds one conversation, a line of in for each turn, until in ends.
func (c *Console) Talk(ctx context.Context, in io.Reader) error {
	interactive := cli.IsTerminal(in)
	if interactive {
		fmt.Fprintf(c.Aside, "Chatting with %s. %s starts afresh and Ctrl-D ends.\n", c.Model, resetCommand)
		defer fmt.Fprintln(c.Aside)
	}
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxLineBytes)
	for history := c.opening(); ; {
		if interactive {
			fmt.Fprint(c.Aside, "> ")
		}
		if more, err := scan(ctx, lines); !more {
			return err
		}
		var err error
		switch line := strings.TrimSpace(lines.Text()); line {
		case "":
		case resetCommand:
			history = c.opening()
		default:
			history, err = c.exchange(ctx, history, line)
		}
		if _, refused := errors.AsType[*client.Error](err); refused && interactive {
			fmt.Fprintf(c.Aside, "%v (%s starts afresh)\n", err, resetCommand)
		} else if err != nil {
			return err
		}
	}
}

// scan is lines.Scan that gives way to an interrupt, which a read of the terminal does not.
func scan(ctx context.Context, lines *bufio.Scanner) (more bool, err error) {
	scanned := make(chan bool, 1)
	go func() { scanned <- lines.Scan() }()
	select {
	case more = <-scanned:
		return more, lines.Err()
	case <-ctx.Done():
		return false, nil
	}
}

func (c *Console) opening() []client.Message {
	if c.System == "" {
		return nil
	}
	return []client.Message{{Role: "system", Content: c.System}}
}

// exchange returns the history with the prompt and its answer, or as it was beside an error.
func (c *Console) exchange(ctx context.Context, history []client.Message, prompt string) ([]client.Message, error) {
	messages := append(slices.Clip(history), client.Message{Role: "user", Content: prompt})
	if len(history) == len(c.opening()) {
		messages[len(history)].Shown = c.Shown
	}
	ask := c.askAloud
	if c.JSON {
		ask = c.askForJSON
	}
	answer, err := ask(ctx, client.Request{Model: c.Model, Messages: messages})
	if err != nil {
		return history, err
	}
	return append(messages, answer.Message), nil
}

func (c *Console) askForJSON(ctx context.Context, request client.Request) (client.Answer, error) {
	answer, err := c.Client.Complete(ctx, request)
	if err != nil {
		return answer, err
	}
	encoder := json.NewEncoder(c.Out)
	encoder.SetEscapeHTML(false)
	return answer, encoder.Encode(struct {
		Prompt string `json:"prompt"`
		client.Answer
	}{request.Messages[len(request.Messages)-1].Content, answer})
}

func (c *Console) askAloud(ctx context.Context, request client.Request) (client.Answer, error) {
	aside, out := newPane(c.Aside, true), newPane(c.Out, false)
	answer, err := c.Client.Stream(ctx, request, func(piece client.Message) {
		aside.print(piece.Reasoning)
		if piece.Content != "" {
			aside.endLine()
			out.print(piece.Content)
		}
	})
	aside.endLine()
	out.endLine()
	if err == nil {
		aside.print(speedLine(answer))
	}
	return answer, err
}

func speedLine(answer client.Answer) string {
	t := answer.Timings
	line := fmt.Sprintf("prompt %d tokens at %.0f tok/s, output %d tokens at %.1f tok/s",
		t.PromptN, t.PromptPerSecond, t.PredictedN, t.PredictedPerSecond)
	if t.CacheN > 0 {
		line += fmt.Sprintf(", %d tokens reused", t.CacheN)
	}
	if t.Drafted > 0 {
		line += fmt.Sprintf(", %d of %d drafts accepted", t.Accepted, t.Drafted)
	}
	if answer.FinishReason == "length" {
		line += ", cut off by --default-max-tokens or --max-context"
	}
	return "[" + line + "]\n\n"
}

// pane writes a model's text to one stream.
type pane struct {
	w                      io.Writer
	terminal, dim, midLine bool
}

func newPane(w io.Writer, dim bool) *pane {
	return &pane{w: w, terminal: cli.IsTerminal(w), dim: dim}
}

func (p *pane) print(text string) {
	if text == "" {
		return
	}
	p.midLine = !strings.HasSuffix(text, "\n")
	if p.terminal {
		text = strings.Map(dropControl, text)
		if p.dim {
			text = "\x1b[2m" + text + "\x1b[0m"
		}
	}
	fmt.Fprint(p.w, text)
}

func (p *pane) endLine() {
	if p.midLine {
		p.print("\n")
	}
}

// dropControl keeps a model from sending commands to the terminal.
func dropControl(r rune) rune {
	if unicode.IsControl(r) && r != '\n' && r != '\t' {
		return -1
	}
	return r
}
