package tokenizer

import (
	"cmp"
	"fmt"
	"slices"
)

// A Domain is the set of token ids that a tokenizer knows: 0 to Count()-1.
// A model's embedding may have more rows than that.
type Domain struct {
	file  *file
	texts []string     // by id, as the files spell them
	added []addedToken // by rising id, each once
}

// LoadDomain reads the ids of tokenizer.json and tokenizer_config.json. The two
// must agree and leave no gap. It accepts any pipeline and builds no tables, so
// it is much quicker than [Load].
func LoadDomain(tokenizerJSON, configJSON []byte) (*Domain, error) {
	if size := max(len(tokenizerJSON), len(configJSON)); size > maxFileBytes {
		return nil, fmt.Errorf("%s or %s has %d bytes, and the limit is %d; use the tokenizer of the base model",
			tokenizerFile, configFile, size, maxFileBytes)
	}
	f, err := parseFile(tokenizerJSON)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", tokenizerFile, err)
	}
	added, err := f.addedTokens(configJSON)
	if err != nil {
		return nil, err
	}
	texts, err := tokenTexts(f.vocab, added)
	if err != nil {
		return nil, err
	}
	if added, err = distinct(added); err != nil {
		return nil, err
	}
	return &Domain{file: f, texts: texts, added: added}, nil
}

const mismatchAdvice = "take " + tokenizerFile + " and " + configFile + " from the same checkpoint"

// tokenTexts returns the text of each id.
func tokenTexts(vocab []vocabEntry, added []addedToken) ([]string, error) {
	// An id beyond the number of entries implies a gap, so needs no room.
	texts := make([]string, len(vocab)+len(added))
	last := int32(-1)
	place := func(file string, id int32, text string) error {
		if id < 0 || text == "" {
			return fmt.Errorf("%s: token %q with id %d: a token needs some text and an id of 0 or more", file, text, id)
		}
		last = max(last, id)
		if int(id) >= len(texts) {
			return nil
		}
		if texts[id] != "" && texts[id] != text {
			return fmt.Errorf("%s: id %d is given to both %q and %q; %s", file, id, texts[id], text, mismatchAdvice)
		}
		texts[id] = text
		return nil
	}
	for _, entry := range vocab {
		if err := place(tokenizerFile, entry.id, entry.text); err != nil {
			return nil, err
		}
	}
	for _, token := range added {
		if err := place(token.file, token.ID, token.Content); err != nil {
			return nil, err
		}
	}
	if gap := slices.Index(texts, ""); gap >= 0 && gap < int(last) {
		return nil, fmt.Errorf("token ids run to %d but no token has id %d; %s", last, gap, mismatchAdvice)
	}
	return texts[:last+1], nil
}

// distinct sorts added tokens by id and keeps the first declaration of each.
func distinct(added []addedToken) ([]addedToken, error) {
	slices.SortStableFunc(added, func(a, b addedToken) int { return cmp.Compare(a.ID, b.ID) })
	for i := 1; i < len(added); i++ {
		if a, b := added[i-1], added[i]; a.ID == b.ID && a.Special != b.Special {
			return nil, fmt.Errorf("token %q (id %d) has special %t in %s but %t in %s; %s",
				a.Content, a.ID, a.Special, a.file, b.Special, b.file, mismatchAdvice)
		}
	}
	return slices.CompactFunc(added, func(a, b addedToken) bool { return a.ID == b.ID }), nil
}

// Count returns the number of token ids.
func (d *Domain) Count() int { return len(d.texts) }

// SpecialIDs returns, in rising order, the added tokens marked special.
func (d *Domain) SpecialIDs() []int32 {
	var ids []int32
	for _, token := range d.added {
		if token.Special {
			ids = append(ids, token.ID)
		}
	}
	return ids
}

// AddedID returns the id of the added token with this text, such as "<|im_end|>".
func (d *Domain) AddedID(text string) (int32, bool) {
	for _, token := range d.added {
		if token.Content == text {
			return token.ID, true
		}
	}
	return 0, false
}
