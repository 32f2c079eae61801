package synth

import (
	"fmt"
	"slices"
	"strconv"

	chattemplates "ninferkit/chat_templates"
	"ninferkit/internal/arch"
	"ninferkit/internal/tokenizer"
)

type addedToken struct {
	text    string
	special bool
}

// addedTokens are Qwen3.5's, in their published order.
var addedTokens = []addedToken{
	{"<|endoftext|>", true}, {"<|im_start|>", true}, {"<|im_end|>", true},
	{"<|object_ref_start|>", true}, {"<|object_ref_end|>", true}, {"<|box_start|>", true}, {"<|box_end|>", true},
	{"<|quad_start|>", true}, {"<|quad_end|>", true}, {"<|vision_start|>", true}, {"<|vision_end|>", true},
	{"<|vision_pad|>", true}, {"<|image_pad|>", true}, {"<|video_pad|>", true},
	{"<tool_call>", false}, {"</tool_call>", false},
	{"<|fim_prefix|>", false}, {"<|fim_middle|>", false}, {"<|fim_suffix|>", false}, {"<|fim_pad|>", false},
	{"<|repo_name|>", false}, {"<|file_sep|>", false},
	{"<tool_response>", false}, {"</tool_response>", false}, {"<think>", false}, {"</think>", false},
	{"<|audio_start|>", true}, {"<|audio_end|>", true}, {"<tts_pad>", true}, {"<tts_text_bos>", true},
	{"<tts_text_eod>", true}, {"<tts_text_bos_single>", true}, {"<|audio_pad|>", true},
}

const (
	endOfText = 0 // places in addedTokens
	endOfTurn = 2
	// listedTwice added tokens are in tokenizer.json; the rest are only in its config.
	listedTwice = 26

	byteTokens = 256
	maxVocab   = 1 << 20
)

// resources returns the text files that go with the model, by name. The
// config's stop token, if it can be, is taken for the first added token, which
// gives the official models their official ids.
func resources(model *arch.Model, stopToken any) (map[string][]byte, error) {
	if least := byteTokens + len(addedTokens); model.Text.Vocab < least || model.Text.Vocab > maxVocab {
		return nil, fmt.Errorf("vocab_size is %d, and a synthetic tokenizer needs %d to %d", model.Text.Vocab, least, maxVocab)
	}
	first := model.Text.Vocab - len(addedTokens)
	if id, ok := stopToken.(float64); ok && id >= byteTokens && id < float64(first) {
		first = int(id)
	}
	template, err := chattemplates.Builtin("qwen3_6")
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{
		"tokenizer.json":        tokenizerJSON(first),
		"tokenizer_config.json": tokenizerConfig(first, model.Text.MaxPositions),
		"chat_template.jinja":   template,
		"generation_config.json": indented(object{
			"eos_token_id": []int{first + endOfTurn, first + endOfText},
			"do_sample":    true, "temperature": 1, "top_k": 20, "top_p": 0.95,
		}),
	}
	if model.Vision != nil {
		files["preprocessor_config.json"] = preprocessor(model.Vision, 65536, 16777216)
		files["video_preprocessor_config.json"] = preprocessor(model.Vision, 4096, 25165824)
	}
	return files, nil
}

func preprocessor(vision *arch.Vision, fewestPixels, mostPixels int) []byte {
	half := []float64{0.5, 0.5, 0.5}
	return indented(object{
		"size":       object{"shortest_edge": fewestPixels, "longest_edge": mostPixels},
		"patch_size": vision.Patch, "temporal_patch_size": vision.TemporalPatch, "merge_size": vision.Merge,
		"image_mean": half, "image_std": half,
	})
}

func (t addedToken) describe() object {
	return object{"content": t.text, "special": t.special, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false}
}

func tokenizerConfig(first, maxPositions int) []byte {
	decoder := object{}
	for i, token := range addedTokens {
		decoder[strconv.Itoa(first+i)] = token.describe()
	}
	return indented(object{
		"add_bos_token": false, "add_prefix_space": false, "added_tokens_decoder": decoder,
		"eos_token": addedTokens[endOfTurn].text, "pad_token": addedTokens[endOfText].text,
		"model_max_length": maxPositions, "tokenizer_class": "Qwen3_5Tokenizer",
	})
}

// tokenizerJSON returns Qwen3.5's pipeline over a made-up vocabulary of count tokens.
func tokenizerJSON(count int) []byte {
	var added []object
	for i, token := range addedTokens[:listedTwice] {
		added = append(added, token.describe())
		added[i]["id"] = count + i
	}
	byteLevel := object{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false}
	split := object{"type": "Split", "pattern": object{"Regex": tokenizer.Qwen35Pattern}, "behavior": "Isolated", "invert": false}
	text := indented(object{
		"version": "1.0", "added_tokens": added, "normalizer": object{"type": "NFC"},
		"pre_tokenizer":  object{"type": "Sequence", "pretokenizers": []object{split, byteLevel}},
		"post_processor": byteLevel, "decoder": byteLevel,
	})
	// The model is spliced in, because encoding/json is slow on a map this large.
	return slices.Concat(text[:len(text)-len("\n}\n")], []byte(",\n  \"model\": "), bpeModel(count), []byte("\n}\n"))
}

// bpeModel returns a BPE model of count tokens: the bytes, then every string of
// lower-case letters with or without a leading space, shortest first. Each is
// the merge of its two halves.
func bpeModel(count int) []byte {
	const letters, space = "abcdefghijklmnopqrstuvwxyz", "Ġ"
	var vocab, merges []byte
	for id, char := range byteAlphabet() {
		vocab = fmt.Appendf(vocab, `,%s:%d`, strconv.QuoteToASCII(string(char)), id)
	}
	stems := []string{space}
	for _, letter := range letters {
		stems = append(stems, string(letter))
	}
	for i := range count - byteTokens {
		word := stems[i/len(letters)] + letters[i%len(letters):][:1]
		stems = append(stems, word)
		cut := len(word) - len([]rune(word))/2
		vocab = strconv.AppendInt(append(vocab, `,"`+word+`":`...), int64(byteTokens+i), 10)
		merges = append(merges, `,"`+word[:cut]+" "+word[cut:]+`"`...)
	}
	return fmt.Appendf(nil, `{"type":"BPE","vocab":{%s},"merges":[%s]}`, vocab[1:], merges[min(1, len(merges)):])
}

// byteAlphabet returns the characters that stand for bytes, in id order: the
// printable Latin-1 ones stand for themselves, and those from U+0100 on for the rest.
func byteAlphabet() []rune {
	var chars []rune
	for char := '!'; len(chars) < byteTokens; char++ {
		if char <= '~' || char >= '¡' && char != '\u00ad' {
			chars = append(chars, char)
		}
	}
	return chars
}
