package openai

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"ninferkit/internal/server"
)

// TokenLogprob is a token of an answer with the likeliest tokens in its place.
type TokenLogprob struct {
	candidate
	Top []candidate `json:"top_logprobs"`
}

type candidate struct {
	Token   string  `json:"token"`
	Logprob float32 `json:"logprob"`
	Bytes   []int   `json:"bytes"`
}

type chatLogprobs struct {
	Content []TokenLogprob  `json:"content"`
	Refusal server.Nullable `json:"refusal"`
}

// Logprobs gives tokens the shape that Chat Completions and Responses share.
func Logprobs(tokens []server.Token) []TokenLogprob {
	wire := make([]TokenLogprob, len(tokens))
	for i, token := range tokens {
		wire[i] = TokenLogprob{candidateOf(token.Candidate), make([]candidate, len(token.Top))}
		for j, other := range token.Top {
			wire[i].Top[j] = candidateOf(other)
		}
	}
	return wire
}

func candidateOf(c server.Candidate) candidate {
	bytes := make([]int, len(c.Bytes))
	for i := range bytes {
		bytes[i] = int(c.Bytes[i])
	}
	return candidate{Token: spell(c.Bytes), Logprob: c.Logprob, Bytes: bytes}
}

// spell writes a token that is not whole characters as "bytes:\xe4\xbd", so that
// no two tokens look alike.
func spell(token string) string {
	if utf8.ValidString(token) {
		return token
	}
	var out strings.Builder
	for _, b := range []byte(token) {
		fmt.Fprintf(&out, `\x%02x`, b)
	}
	return "bytes:" + out.String()
}

// textLogprobs is the older shape, that of Completions: a column for each fact.
type textLogprobs struct {
	Tokens   []string             `json:"tokens"`
	Logprobs []*float32           `json:"token_logprobs"`
	Top      []map[string]float32 `json:"top_logprobs"`
	Offsets  []int                `json:"text_offset"`
}

// textLogprobsOf advances offset, a count of characters, past the tokens.
func textLogprobsOf(tokens []server.Token, offset *int) *textLogprobs {
	n := len(tokens)
	wire := &textLogprobs{make([]string, n), make([]*float32, n), make([]map[string]float32, n), make([]int, n)}
	for i, token := range tokens {
		wire.Tokens[i], wire.Offsets[i] = spell(token.Bytes), *offset
		for _, b := range []byte(token.Bytes) {
			if utf8.RuneStart(b) {
				*offset++
			}
		}
		if token.Unscored {
			continue
		}
		top := map[string]float32{}
		for _, other := range token.Top {
			top[spell(other.Bytes)] = other.Logprob
		}
		top[wire.Tokens[i]] = token.Logprob
		wire.Logprobs[i], wire.Top[i] = &token.Logprob, top
	}
	return wire
}
