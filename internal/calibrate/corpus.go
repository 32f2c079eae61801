package calibrate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ninferkit/internal/chat"
	"ninferkit/internal/ordered"
	"ninferkit/internal/server"
	"ninferkit/internal/server/openai"
)

// maxLineBytes holds some four million tokens. Parsed, a line can take many times its length.
const maxLineBytes = 16 << 20

// tokenize returns the documents of a text: one for each of its JSON lines, or else
// the whole of it.
func tokenize(ctx context.Context, codec *chat.Codec, name string, text []byte) (documents [][]int32, err error) {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if !isJSONLines(name, text) {
		documents = append(documents, codec.Tokenizer().Encode(string(text)))
	} else if documents, err = tokenizeLines(ctx, codec, text); err != nil {
		return nil, fmt.Errorf("%s:%w", name, err)
	}
	if countTokens(documents) == 0 {
		return nil, fmt.Errorf("%s has no tokens", name)
	}
	return documents, nil
}

// isJSONLines goes by the file's name, or by a first line that could be nothing else.
func isJSONLines(name string, text []byte) bool {
	first, _, _ := bytes.Cut(bytes.TrimSpace(text), []byte("\n"))
	_, err := parseLine(first)
	return err == nil || strings.HasSuffix(strings.ToLower(name), ".jsonl")
}

func parseLine(line []byte) (*server.Fields, error) {
	if len(line) > maxLineBytes {
		return nil, fmt.Errorf("the line is longer than the limit of %d MiB; cut it into several documents", maxLineBytes>>20)
	}
	value, err := ordered.Parse(line)
	if err != nil {
		return nil, fmt.Errorf("the line is not valid JSON: %w", err)
	}
	object, _ := value.(ordered.Object)
	fields := server.NewFields(object)
	if fields.Value("messages") == nil && fields.Value("text") == nil {
		return nil, errors.New(`the line must be an object with "messages", as in Chat Completions, or with "text"`)
	}
	return fields, nil
}

func tokenizeLines(ctx context.Context, codec *chat.Codec, text []byte) (documents [][]int32, _ error) {
	number := 0
	for line := range bytes.Lines(text) {
		if number++; len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		tokens, err := tokenizeLine(codec, line)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, fmt.Errorf("%d: %w", number, err)
		}
		documents = append(documents, tokens)
	}
	return documents, nil
}

// tokenizeLine renders a conversation as the server would, but with all its reasoning.
func tokenizeLine(codec *chat.Codec, line []byte) ([]int32, error) {
	fields, err := parseLine(line)
	if err != nil {
		return nil, err
	}
	if fields.Value("messages") == nil {
		return codec.Tokenizer().Encode(fields.Text("text")), fields.Err()
	}
	request := openai.ParseConversation(fields)
	if err := fields.Err(); err != nil {
		return nil, err
	}
	request.Defaults.PreserveThinking = true
	prompt, err := codec.Encode(request)
	if err == nil && len(prompt.Media) > 0 {
		return nil, errors.New("the conversation has an image or a video, and calibration reads only text; remove the line")
	}
	return prompt.Tokens, err
}

// choose cuts documents into sequences of at most length tokens. If those are more than
// the budget it takes some, evenly spread, so that every part of the text has its share.
func choose(documents [][]int32, length, budget int) (chosen [][]int32) {
	total, seen, taken := int64(countTokens(documents)), int64(0), 0
	for _, document := range documents {
		for sequence := range slices.Chunk(document, length) {
			seen += int64(len(sequence))
			if behind := int64(taken)*total < seen*int64(budget); behind && taken < budget {
				sequence = sequence[:min(len(sequence), budget-taken)]
				chosen, taken = append(chosen, sequence), taken+len(sequence)
			}
		}
	}
	return chosen
}

func countTokens(sequences [][]int32) (total int) {
	for _, sequence := range sequences {
		total += len(sequence)
	}
	return total
}
