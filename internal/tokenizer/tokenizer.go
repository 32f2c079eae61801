// Package tokenizer turns text into token ids and back, by byte-level BPE.
//
// [Load] reads the tokenizer.json of Qwen2 to Qwen3.8 and of SmolLM2, and gives
// the ids that Hugging Face's tokenizers library gives. It refuses any other
// pipeline rather than come close. Characters are classified by Go's Unicode
// tables, so one newer than those may be split differently.
//
// [LoadDomain] reads only which ids exist, from a tokenizer of any kind.
//
// A [Tokenizer] and a [Domain] are safe for concurrent use.
package tokenizer

import (
	"fmt"
	"slices"
	"strings"
)

// The time for each byte of a text grows with the longest added token, and that
// for each step of a reply with the longest token.
const (
	maxAddedBytes = 256
	maxTokenBytes = 4096 // as the vocabulary spells it
)

// A Tokenizer encodes and decodes text.
type Tokenizer struct {
	*Domain
	pipeline pipeline
	bpe      *bpe
	all      *trie // every added token
	controls *trie // the added tokens that give a conversation its structure

	bytes   string // the bytes of all tokens, in order
	offsets []int  // token id covers bytes[offsets[id]:offsets[id+1]]
	special []bool // by id
}

// Load reads tokenizer.json and tokenizer_config.json.
func Load(tokenizerJSON, configJSON []byte) (*Tokenizer, error) {
	d, err := LoadDomain(tokenizerJSON, configJSON)
	if err != nil {
		return nil, err
	}
	p, err := d.file.pipeline()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", tokenizerFile, err)
	}
	if id := slices.IndexFunc(d.texts, func(text string) bool { return len(text) > maxTokenBytes }); id >= 0 {
		return nil, unsupported(fmt.Sprintf("%s: the length of token %d", tokenizerFile, id), len(d.texts[id]), fmt.Sprint("up to ", maxTokenBytes))
	}
	var controls []addedToken
	for _, token := range d.added {
		if err := p.checkAdded(token); err != nil {
			return nil, err
		}
		if token.isControl() {
			controls = append(controls, token)
		}
	}
	tables, err := newBPE(d.file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", tokenizerFile, err)
	}
	t := &Tokenizer{Domain: d, pipeline: p, bpe: tables, all: newTrie(d.added), controls: newTrie(controls)}
	t.decodeVocabulary()
	return t, nil
}

// isControl tells markup from an added token that is just a word. Being special
// is not the whole test: <think> and <tool_call> are not.
func (a addedToken) isControl() bool {
	return a.Special || strings.HasPrefix(a.Content, "<") && strings.HasSuffix(a.Content, ">")
}

func (t *Tokenizer) decodeVocabulary() {
	t.offsets = make([]int, t.Count()+1)
	t.special = make([]bool, t.Count())
	var bytes strings.Builder
	added := t.added
	for id, text := range t.texts {
		if len(added) > 0 && int(added[0].ID) == id {
			t.special[id], added = added[0].Special, added[1:]
			bytes.WriteString(text)
		} else {
			writeBytes(&bytes, text)
		}
		t.offsets[id+1] = bytes.Len()
	}
	t.bytes = bytes.String()
}

// Encode returns the tokens of text. Wherever the text spells an added token,
// that token is used.
func (t *Tokenizer) Encode(text string) []int32 { return t.EncodeExcept(text, nil) }

// EncodeExcept is like [Tokenizer.Encode], but an added token that starts at one
// of the rising byte offsets in plain is encoded as ordinary text.
func (t *Tokenizer) EncodeExcept(text string, plain []int) []int32 {
	ids := make([]int32, 0, len(text)/3)
	m := &merger{bpe: t.bpe}
	done := 0
	for i := 0; i < len(text); i++ {
		if !t.all.starts[text[i]] {
			continue
		}
		id, length, _ := t.all.match(text[i:])
		if _, excepted := slices.BinarySearch(plain, i); length == 0 || excepted {
			continue
		}
		ids = append(t.appendPlain(ids, m, text[done:i]), id)
		done = i + length
		i = done - 1
	}
	return t.appendPlain(ids, m, text[done:])
}

func (t *Tokenizer) appendPlain(ids []int32, m *merger, text string) []int32 {
	if t.pipeline.nfc {
		text = toNFC(text)
	}
	for text != "" {
		n := t.pipeline.split(text)
		ids, text = m.appendWord(ids, text[:n]), text[n:]
	}
	return ids
}

// ControlOffsets returns the byte offsets at which text spells a control token:
// a special token, or an added one in angle brackets. A token that the end of
// the text cuts short counts too, as whatever follows might complete it.
func (t *Tokenizer) ControlOffsets(text string) []int {
	var offsets []int
	for i := range len(text) {
		if !t.controls.starts[text[i]] {
			continue
		}
		if _, length, open := t.controls.match(text[i:]); length > 0 || open {
			offsets = append(offsets, i)
		}
	}
	return offsets
}

// Bytes returns the bytes of a token, which need not be whole UTF-8 characters.
// An id outside the domain has none.
func (t *Tokenizer) Bytes(id int32) string {
	if id < 0 || int(id) >= t.Count() {
		return ""
	}
	return t.bytes[t.offsets[id]:t.offsets[id+1]]
}

// IsSpecial reports whether id is one of [Domain.SpecialIDs].
func (t *Tokenizer) IsSpecial(id int32) bool {
	return id >= 0 && int(id) < t.Count() && t.special[id]
}

// Decode joins the bytes of the tokens, special ones included.
func (t *Tokenizer) Decode(ids []int32) string {
	var text strings.Builder
	for _, id := range ids {
		text.WriteString(t.Bytes(id))
	}
	return text.String()
}
