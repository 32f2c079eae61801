package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	tokenizerFile = "tokenizer.json"
	configFile    = "tokenizer_config.json"

	maxFileBytes = 128 << 20 // of either
	// maxFieldValues bounds a member other than the vocabulary and the merges,
	// in which three bytes can decode to a hundred.
	maxFieldValues = 500_000
)

// A file is a tokenizer.json, taken apart but not yet interpreted.
type file struct {
	vocab []vocabEntry
	// fields holds the JSON text of every other member, under a name such as
	// "normalizer" or "model.merges".
	fields map[string]string
}

type vocabEntry struct {
	text string
	id   int32
}

// An addedToken is matched in text as a whole, before anything else is done.
type addedToken struct {
	ID         int32  `json:"id"`
	Content    string `json:"content"`
	Special    bool   `json:"special"`
	SingleWord bool   `json:"single_word"`
	LStrip     bool   `json:"lstrip"`
	RStrip     bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"`

	file string // where it is declared
}

func parseFile(data []byte) (*file, error) {
	if !utf8.Valid(data) {
		return nil, errors.New("the file is not UTF-8; download it again")
	}
	f := &file{fields: map[string]string{}}
	s := &scanner{text: string(data)}
	s.object(func(key string) {
		if key == "model" {
			f.parseModel(s)
		} else {
			f.fields[key] = s.raw()
		}
	})
	if err := s.finish(); err != nil {
		return nil, fmt.Errorf("%w; the file is damaged or not a tokenizer, so download it again", err)
	}
	if len(f.vocab) == 0 {
		return nil, errors.New("model.vocab must be an object that gives each token's id")
	}
	return f, nil
}

func (f *file) parseModel(s *scanner) {
	s.object(func(key string) {
		if key != "vocab" || s.peek() != '{' {
			f.fields["model."+key] = s.raw()
			return
		}
		// Published files spend about 50 bytes on a token and its merge.
		f.vocab = slices.Grow(f.vocab, len(s.text)/48)
		s.object(func(text string) { f.vocab = append(f.vocab, vocabEntry{text, s.id()}) })
	})
}

// decode reads a field into v, which an absent or null field leaves as it is.
func (f *file) decode(field string, v any) error {
	raw, ok := f.fields[field]
	if !ok {
		return nil
	}
	if strings.Count(raw, ",") > maxFieldValues {
		return fmt.Errorf("%s has more than %d values; use the tokenizer of the base model", field, maxFieldValues)
	}
	if err := json.Unmarshal([]byte(raw), v); err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}

// addedTokens returns the added tokens of both files, repeats included.
func (f *file) addedTokens(configJSON []byte) ([]addedToken, error) {
	var added []addedToken
	if err := f.decode("added_tokens", &added); err != nil {
		return nil, fmt.Errorf("%s: %w", tokenizerFile, err)
	}
	for i := range added {
		added[i].file = tokenizerFile
	}
	var config struct {
		Added map[string]addedToken `json:"added_tokens_decoder"`
	}
	if err := json.Unmarshal(configJSON, &config); err != nil {
		return nil, fmt.Errorf("%s: %w", configFile, err)
	}
	for _, key := range slices.Sorted(maps.Keys(config.Added)) {
		id, err := strconv.ParseUint(key, 10, 31)
		if err != nil {
			return nil, fmt.Errorf("%s: added_tokens_decoder: key %q is not a token id", configFile, key)
		}
		token := config.Added[key]
		token.ID, token.file = int32(id), configFile
		added = append(added, token)
	}
	return added, nil
}

// vocabIDs indexes the vocabulary by text.
func (f *file) vocabIDs() (map[string]int32, error) {
	ids := make(map[string]int32, len(f.vocab))
	for i, entry := range f.vocab {
		if ids[entry.text] = entry.id; len(ids) <= i {
			return nil, fmt.Errorf("model.vocab lists %q twice", entry.text)
		}
	}
	return ids, nil
}
