package server

import (
	"slices"
	"strings"

	"ninferkit/internal/chat"
)

// A RawPrompt is a text or its tokens, which no template touches.
type RawPrompt struct {
	Text   string
	Tokens []int32
}

// A RawRequest asks for the continuation of a [RawPrompt].
type RawRequest struct {
	Settings
	Echo bool // the answer begins with the prompt
}

// Tokenize returns the tokens of prompts that all fit the model. Their author
// takes the template's place, so a special token spelled in a text is that token.
func (m *Model) Tokenize(prompts []RawPrompt) ([][]int32, error) {
	size := 0
	for _, prompt := range prompts {
		size += len(prompt.Text)
	}
	if size > maxRawBytes {
		return nil, Refused("prompt", CodeContextLength, "the prompts have %d bytes of text, and a request may have %d MiB; send fewer or shorter ones", size, maxRawBytes>>20)
	}
	tokens, vocabulary := make([][]int32, len(prompts)), m.codec.Tokenizer()
	unknown := func(id int32) bool { return id < 0 || int(id) >= vocabulary.Count() }
	for i, prompt := range prompts {
		err := m.checkLength(len(prompt.Text))
		if tokens[i] = prompt.Tokens; err == nil && prompt.Tokens == nil {
			tokens[i] = vocabulary.Encode(prompt.Text)
		}
		switch {
		case err != nil, len(tokens[i]) > m.MaxContext:
			return nil, Refused("prompt", CodeContextLength, "prompt %d is longer than the limit of %d tokens", i, m.MaxContext)
		case len(tokens[i]) == 0:
			return nil, Invalid("prompt", "%d is empty", i)
		case slices.ContainsFunc(tokens[i], unknown):
			return nil, Invalid("prompt", "%d has a token id outside 0 to %d", i, vocabulary.Count()-1)
		}
	}
	return tokens, nil
}

// StartRaw is like [Exchange.Start] for a prompt from [Model.Tokenize]. If the
// prompt's own log probabilities are wanted, it computes them before it returns.
func (x *Exchange) StartRaw(m *Model, prompt []int32, request RawRequest) (*Stream, error) {
	err := request.Sampling.Check()
	if err != nil {
		return nil, err
	}
	job := m.engineRequest(prompt, request.Settings, rawPreset)
	s := x.newStream(m, job, m.codec.NewDecoder(chat.Prompt{}, request.Stop))
	if request.Echo {
		s.echo = &Event{Kind: EventAnswer, Text: strings.ToValidUTF8(m.codec.Tokenizer().Decode(prompt), "\uFFFD")}
	}
	if request.Echo && job.Logprobs {
		err = s.score()
	}
	if err == nil && s.generation == nil {
		s.generation, err = m.engine.Generate(s.ctx, job)
	}
	if err != nil {
		s.cancel()
		return nil, err
	}
	x.record.Streamed = request.Streamed
	x.started(s)
	return s, nil
}
