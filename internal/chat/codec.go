// Package chat turns a conversation into prompt tokens, and generated tokens
// into reasoning, answer text and tool calls. It knows no protocol and runs no model.
//
// [Load] builds a [Codec] from an artifact's text resources. [Codec.Encode]
// makes the [Prompt] for a [Request], and [Codec.NewDecoder] reads the reply.
//
// Only the template can write control tokens: where a request spells one, it is
// encoded as ordinary text. The one exception is a think block in the assistant
// message being continued, which the model could have written itself.
package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	chattemplates "ninferkit/chat_templates"
	"ninferkit/internal/ordered"
	"ninferkit/internal/tokenizer"
)

const (
	thinkOpen  = "<think>"
	thinkClose = "</think>"

	maxStopTokens = 256 // every generated token is compared with each
)

// A Codec is a model's tokenizer, template and stop tokens. It is safe for
// concurrent use.
type Codec struct {
	tokenizer  *tokenizer.Tokenizer
	template   *chattemplates.Template
	stopTokens []int32
	tokenNames ordered.Object // template variables such as eos_token

	// splitsThinking is whether the template takes a think block out of an
	// assistant's content.
	splitsThinking bool

	takesDeveloper, takesLateSystem bool
}

// Load builds a codec from the resources of a text component, which resource
// returns by name: tokenizer.json, tokenizer_config.json, generation_config.json
// and chat_template.jinja. A template that is not nil replaces the last.
func Load(resource func(name string) ([]byte, error), template []byte) (*Codec, error) {
	var tokenizerJSON, tokenizerConfig, generationConfig []byte
	var err error
	read := func(data *[]byte, name string) {
		if err == nil && *data == nil {
			*data, err = resource(name)
		}
	}
	read(&tokenizerJSON, "tokenizer.json")
	read(&tokenizerConfig, "tokenizer_config.json")
	read(&generationConfig, "generation_config.json")
	read(&template, "chat_template.jinja")
	if err != nil {
		return nil, err
	}

	c := &Codec{}
	if c.template, err = chattemplates.Parse(template); err != nil {
		return nil, fmt.Errorf("chat template: %w", err)
	}
	if c.tokenizer, err = tokenizer.Load(tokenizerJSON, tokenizerConfig); err != nil {
		return nil, err
	}
	if c.tokenNames, err = tokenNames(tokenizerConfig); err != nil {
		return nil, fmt.Errorf("tokenizer_config.json: %w", err)
	}
	if c.stopTokens, err = stopTokens(generationConfig, c.tokenizer.Count()); err != nil {
		return nil, fmt.Errorf("generation_config.json: %w", err)
	}
	c.splitsThinking = c.probeThinking()
	c.takesDeveloper, c.takesLateSystem = c.accepts(Developer, User), c.accepts(User, System, User)
	return c, nil
}

// Tokenizer returns the model's tokenizer.
func (c *Codec) Tokenizer() *tokenizer.Tokenizer { return c.tokenizer }

// StopTokens returns the tokens with which the model ends its turn.
func (c *Codec) StopTokens() []int32 { return slices.Clone(c.stopTokens) }

func stopTokens(generationConfig []byte, tokenCount int) ([]int32, error) {
	var config struct {
		EOS json.RawMessage `json:"eos_token_id"`
	}
	if err := json.Unmarshal(generationConfig, &config); err != nil {
		return nil, err
	}
	var ids []int32
	if json.Unmarshal(config.EOS, &ids) != nil {
		if ids = make([]int32, 1); json.Unmarshal(config.EOS, &ids[0]) != nil {
			ids = nil
		}
	}
	if len(ids) == 0 {
		return nil, errors.New("eos_token_id must be a token id or a list of them; without it no answer would end")
	}
	if len(ids) > maxStopTokens {
		return nil, fmt.Errorf("eos_token_id lists %d ids, and the limit is %d; list only those that end a turn", len(ids), maxStopTokens)
	}
	for _, id := range ids {
		if id < 0 || int(id) >= tokenCount {
			return nil, fmt.Errorf("eos_token_id %d is not among the tokenizer's %d ids; take both files from the same checkpoint", id, tokenCount)
		}
	}
	return ids, nil
}

// tokenNames returns the members such as "eos_token", each of which is written
// either as a string or as an object with the string under "content".
func tokenNames(tokenizerConfig []byte) (ordered.Object, error) {
	var config map[string]any
	if err := json.Unmarshal(tokenizerConfig, &config); err != nil {
		return nil, err
	}
	var names ordered.Object
	for name, value := range config {
		if object, ok := value.(map[string]any); ok {
			value = object["content"]
		}
		if text, ok := value.(string); ok && strings.HasSuffix(name, "_token") {
			names = append(names, ordered.Member{Key: name, Value: text})
		}
	}
	return names, nil
}

// probeThinking renders a past answer with a think block in it, to see whether
// the template copies the block or takes it apart.
func (c *Codec) probeThinking() bool {
	const block = thinkOpen + "a" + thinkClose + "b"
	text, err := c.render(ordered.Object{{Key: "messages", Value: []any{
		turn(User, "?"), turn(Assistant, block), turn(User, "?"),
	}}})
	return err == nil && !strings.Contains(text, block)
}

func (c *Codec) render(variables ordered.Object) (string, error) {
	context, err := ordered.Marshal(slices.Concat(variables, c.tokenNames))
	if err != nil {
		return "", err
	}
	return c.template.Render(context)
}
