package tokenizer

import (
	"encoding/json"
	"fmt"
	"slices"
)

// Qwen35Pattern is the regular expression with which Qwen3.5 and later split
// text into words. Unlike [Qwen2Pattern], it keeps combining marks in a word.
const Qwen35Pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`

// Qwen2Pattern is the regular expression of the models before Qwen3.5.
const Qwen2Pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`

// A pipeline is what happens to text before its words are merged.
type pipeline struct {
	nfc   bool
	split splitter
}

// A stage holds the members we look at in any step of a pipeline.
type stage struct {
	Type string `json:"type"`

	Stages           []stage                `json:"pretokenizers"`     // Sequence
	Pattern          struct{ Regex string } `json:"pattern"`           // Split
	Behavior         string                 `json:"behavior"`          // Split
	Invert           bool                   `json:"invert"`            // Split
	IndividualDigits bool                   `json:"individual_digits"` // Digits
	AddPrefixSpace   bool                   `json:"add_prefix_space"`  // ByteLevel
	UseRegex         *bool                  `json:"use_regex"`         // ByteLevel; true when absent

	Single []struct{ Sequence json.RawMessage } `json:"single"` // TemplateProcessing
}

func unsupported(field string, got any, want string) error {
	return fmt.Errorf("%s is %.200s, but only %s is supported; use the tokenizer of the base model", field, fmt.Sprint(got), want)
}

// pipeline recognises the file's pipeline, or says which field is in the way.
func (f *file) pipeline() (pipeline, error) {
	if err := f.checkModel(); err != nil {
		return pipeline{}, err
	}
	var normalizer, pre, post, decoder stage
	for _, s := range []struct {
		field string
		stage *stage
	}{{"normalizer", &normalizer}, {"pre_tokenizer", &pre}, {"post_processor", &post}, {"decoder", &decoder}} {
		if err := f.decode(s.field, s.stage); err != nil {
			return pipeline{}, err
		}
	}
	switch {
	case normalizer.Type != "" && normalizer.Type != "NFC":
		return pipeline{}, unsupported("normalizer.type", normalizer.Type, "NFC")
	case decoder.Type != "" && decoder.Type != "ByteLevel":
		return pipeline{}, unsupported("decoder.type", decoder.Type, "ByteLevel")
	case !addsNoTokens(post):
		return pipeline{}, unsupported("post_processor.type", post.Type, "one that adds no tokens")
	}
	split, err := splitterFor(pre)
	return pipeline{nfc: normalizer.Type == "NFC", split: split}, err
}

func (f *file) checkModel() error {
	for _, option := range []struct {
		field   string
		allowed []string
	}{
		{"model.type", []string{`"BPE"`}},
		{"model.dropout", []string{"null", "0", "0.0"}},
		{"model.continuing_subword_prefix", []string{"null", `""`}},
		{"model.end_of_word_suffix", []string{"null", `""`}},
		{"model.unk_token", []string{"null"}},
		{"model.byte_fallback", []string{"false", "null"}},
		{"model.ignore_merges", []string{"false", "null"}},
	} {
		if got, ok := f.fields[option.field]; ok && !slices.Contains(option.allowed, got) {
			return unsupported(option.field, got, option.allowed[0])
		}
	}
	return nil
}

func addsNoTokens(post stage) bool {
	if post.Type == "TemplateProcessing" {
		return len(post.Single) == 1 && post.Single[0].Sequence != nil
	}
	return post.Type == "" || post.Type == "ByteLevel"
}

func splitterFor(pre stage) (splitter, error) {
	const firstField, lastField = "pre_tokenizer.pretokenizers[0]", "pre_tokenizer.pretokenizers[1]"
	if pre.Type != "Sequence" || len(pre.Stages) != 2 || pre.Stages[1].Type != "ByteLevel" {
		return nil, unsupported("pre_tokenizer", "of another kind", "a Sequence of Split or Digits, then ByteLevel,")
	}
	first, last := pre.Stages[0], pre.Stages[1]
	digits := first.Type == "Digits"
	switch useRegex := last.UseRegex == nil || *last.UseRegex; {
	case !digits && first.Type != "Split":
		return nil, unsupported(firstField+".type", first.Type, "Split or Digits")
	case last.AddPrefixSpace:
		return nil, unsupported(lastField+".add_prefix_space", true, "false")
	case useRegex != digits:
		return nil, unsupported(lastField+".use_regex", useRegex, fmt.Sprint(digits))
	case digits && !first.IndividualDigits:
		return nil, unsupported(firstField+".individual_digits", false, "true")
	case digits:
		return splitDigitsGPT2, nil
	case first.Behavior != "Isolated":
		return nil, unsupported(firstField+".behavior", first.Behavior, "Isolated")
	case first.Invert:
		return nil, unsupported(firstField+".invert", true, "false")
	case first.Pattern.Regex == Qwen35Pattern:
		return qwenSplitter(letter | mark), nil
	case first.Pattern.Regex == Qwen2Pattern:
		return qwenSplitter(letter), nil
	}
	return nil, unsupported(firstField+".pattern", "`"+first.Pattern.Regex+"`", "the pattern of Qwen2 or Qwen3.5")
}

// checkAdded refuses added tokens that are long, or not matched exactly as written.
func (p pipeline) checkAdded(token addedToken) error {
	var flag string
	switch {
	case len(token.Content) > maxAddedBytes:
		return unsupported(fmt.Sprintf("%s: the length of added token %d", token.file, token.ID), len(token.Content), fmt.Sprint("up to ", maxAddedBytes))
	case token.SingleWord:
		flag = "single_word"
	case token.LStrip:
		flag = "lstrip"
	case token.RStrip:
		flag = "rstrip"
	case token.Normalized && p.nfc:
		flag = "normalized"
	default:
		return nil
	}
	return fmt.Errorf("%s: added token %q: %w", token.file, token.Content, unsupported(flag, true, "false"))
}
