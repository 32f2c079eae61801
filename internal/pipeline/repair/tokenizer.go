package repair

import (
	"fmt"
	"slices"

	"ninferkit/internal/ordered"
	"ninferkit/internal/tokenizer"
)

// checkTokenizer checks both of the tokenizer's files, and then their ids.
func (c *checker) checkTokenizer() {
	var d *document
	if file, present := c.files[Tokenizer]; present {
		var err error
		if d, err = parseDocument(file.Data); err != nil {
			c.faults = append(c.faults, fmt.Errorf("the tokenizer from %s: %w; the file is damaged or not a tokenizer, so download it again", file.Origin, err))
			d = nil
		}
	}
	if d != nil {
		c.checkModel(d)
		c.checkStages(d)
	}
	configRead := false
	c.edit(TokenizerConfig, func(config *ordered.Object) {
		c.checkTokenizerConfig(config)
		configRead = d != nil && c.checkAddedTokens(d, config)
	})
	if d != nil && len(d.edits) > 0 {
		c.store(Tokenizer, d.bytes())
	}
	if configRead {
		c.checkIDs()
	}
}

// field returns a member of tokenizer.json, and whether there is one to check.
func (c *checker) field(d *document, name string) (any, bool) {
	value, present, err := d.get(name)
	if err != nil {
		c.faultf(Tokenizer, "%s: %v", name, err)
	}
	return value, present && err == nil
}

func (c *checker) setField(d *document, name string, value any) {
	if err := d.set(name, value); err != nil {
		c.faultf(Tokenizer, "%s: %v", name, err)
	}
}

func (c *checker) checkModel(d *document) {
	if kind, _ := c.field(d, "model.type"); kind != "BPE" {
		c.refuse(Tokenizer, "model.type", kind, `"BPE"`)
	}
	for _, option := range []struct {
		name string
		off  any // what it may be besides null
	}{
		{"dropout", nil}, {"continuing_subword_prefix", ""}, {"end_of_word_suffix", ""},
		{"ignore_merges", false}, {"byte_fallback", false}, {"unk_token", nil},
	} {
		if value, _ := c.field(d, "model."+option.name); value != nil && value != option.off {
			c.refuse(Tokenizer, "model."+option.name, value, spell(option.off))
		}
	}
}

func (c *checker) checkStages(d *document) {
	for _, stage := range []struct{ name, kind string }{{"normalizer", "NFC"}, {"decoder", "ByteLevel"}} {
		if value, present := c.field(d, stage.name); present && member(value, "type") != stage.kind {
			c.refuse(Tokenizer, stage.name+".type", member(value, "type"), spell(stage.kind))
		}
	}
	switch post, _ := c.field(d, "post_processor"); {
	case post == nil || member(post, "type") == "ByteLevel":
	case addsNothing(post):
		c.setField(d, "post_processor", ordered.Object{
			{Key: "type", Value: "ByteLevel"}, {Key: "add_prefix_space", Value: false},
			{Key: "trim_offsets", Value: false}, {Key: "use_regex", Value: false},
		})
		c.changef(Tokenizer, "replaced a %s post-processor that adds no tokens with ByteLevel", member(post, "type"))
	default:
		c.refuse(Tokenizer, "post_processor", post, "ByteLevel or another that adds no tokens")
	}
	if pre, present := c.field(d, "pre_tokenizer"); present {
		c.checkPreTokenizer(d, pre)
	}
}

// addsNothing reports whether a post-processor leaves a text's tokens as they are.
func addsNothing(post any) bool {
	switch member(post, "type") {
	case "ByteLevel":
		return true
	case "TemplateProcessing":
		pieces, _ := member(post, "single").([]any)
		return len(pieces) == 1 && member(pieces[0], "Sequence") != nil
	case "Sequence":
		steps, isList := member(post, "processors").([]any)
		return isList && !slices.ContainsFunc(steps, func(step any) bool { return !addsNothing(step) })
	}
	return false
}

func (c *checker) checkPreTokenizer(d *document, pre any) {
	steps, _ := member(pre, "pretokenizers").([]any)
	if member(pre, "type") != "Sequence" || len(steps) != 2 || member(steps[0], "type") != "Split" || member(steps[1], "type") != "ByteLevel" {
		c.refuse(Tokenizer, "pre_tokenizer", pre, "a Sequence of Split and ByteLevel")
		return
	}
	for _, want := range []struct {
		step  int
		key   string
		value any
	}{{0, "behavior", "Isolated"}, {0, "invert", false}, {1, "add_prefix_space", false}, {1, "use_regex", false}} {
		if got := member(steps[want.step], want.key); got != want.value {
			c.refuse(Tokenizer, fmt.Sprintf("pre_tokenizer.pretokenizers[%d].%s", want.step, want.key), got, spell(want.value))
		}
	}
	switch pattern, _ := member(steps[0], "pattern").(ordered.Object); member(pattern, "Regex") {
	case tokenizer.Qwen35Pattern:
	case tokenizer.Qwen2Pattern:
		pattern.Set("Regex", tokenizer.Qwen35Pattern) // in place, so inside pre
		c.setField(d, "pre_tokenizer", pre)
		c.changef(Tokenizer, "restored Qwen3.5's pattern for splitting words, in place of Qwen2's")
		c.warnf("text with combining marks, as in Hindi or Thai, now splits as in the base model and not as with %s", c.files[Tokenizer].Origin)
	default:
		c.refuse(Tokenizer, "pre_tokenizer.pretokenizers[0].pattern", member(steps[0], "pattern"), "that of Qwen3.5")
	}
}

func (c *checker) checkTokenizerConfig(config *ordered.Object) {
	for _, key := range []string{"add_bos_token", "add_prefix_space"} {
		value := member(*config, key)
		harmless := value == nil || key == "add_bos_token" && member(*config, "bos_token") == nil
		switch {
		case value == false:
		case harmless:
			config.Set(key, false)
			c.changef(TokenizerConfig, "set %s to false", key)
		default:
			c.refuse(TokenizerConfig, key, value, "false")
		}
	}
	if pad := member(*config, "pad_token"); pad != endOfText {
		config.Set("pad_token", endOfText)
		c.changef(TokenizerConfig, "set pad_token to the string %s; it was %s", endOfText, spell(pad))
	}
}

// checkIDs checks what needs the vocabulary, and sets Domain.
func (c *checker) checkIDs() {
	file := c.files[Tokenizer]
	domain, err := tokenizer.LoadDomain(file.Data, c.files[TokenizerConfig].Data)
	if err != nil {
		c.faults = append(c.faults, fmt.Errorf("the tokenizer from %s: %w", file.Origin, err))
		return
	}
	c.Domain = domain
	if err := domain.CheckMerges(); err != nil {
		c.faultf(Tokenizer, "%v", err)
	}
	if _, known := domain.AddedID(endOfText); !known {
		c.faultf(Tokenizer, "added_tokens must have %s, which the engine pads with", endOfText)
	}
}
