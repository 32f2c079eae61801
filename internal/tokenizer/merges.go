package tokenizer

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// A merge joins two adjacent tokens into a third.
type merge struct {
	left, right string
	result      int32
}

// eachMerge visits the merges from first to last, until visit reports that a
// part of one is not in the vocabulary.
func (f *file) eachMerge(ids map[string]int32, visit func(merge) (known bool)) error {
	raw, ok := f.fields["model.merges"]
	if !ok {
		return errors.New("model.merges is missing; only BPE tokenizers have a merge order")
	}
	var joined []byte
	s, index := &scanner{text: raw}, 0
	s.list('[', ']', func() {
		left, right := scanMerge(s)
		joined = append(append(joined[:0], left...), right...)
		if result, ok := ids[string(joined)]; !ok || !visit(merge{left, right, result}) {
			s.stop(fmt.Errorf("%q, %q and %q must all be in model.vocab", left, right, joined))
		}
		if s.err == nil {
			index++
		}
	})
	if err := s.finish(); err != nil {
		return fmt.Errorf("model.merges[%d]: %w", index, err)
	}
	return nil
}

// scanMerge reads a pair of strings, or one string with a space in it.
func scanMerge(s *scanner) (left, right string) {
	if !s.accept('[') {
		left, right, _ = strings.Cut(s.str(), " ")
		return left, right
	}
	left = s.str()
	s.expect(',')
	right = s.str()
	s.expect(']')
	return left, right
}

// MergeOrder ranks the ids by how common they are likely to be, as one count
// for each. BPE learns its merges from the most frequent pair down, so an
// earlier merge gives a higher count. Single bytes and added tokens come before
// all merges, and a token that no merge produces counts zero.
func (d *Domain) MergeOrder() ([]int64, error) {
	ids, err := d.file.vocabIDs()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", tokenizerFile, err)
	}
	results := make([]int32, 0, len(ids))
	if err := d.file.eachMerge(ids, func(m merge) bool {
		results = append(results, m.result)
		return true
	}); err != nil {
		return nil, fmt.Errorf("%s: %w", tokenizerFile, err)
	}
	counts := make([]int64, d.Count())
	for rank, id := range results {
		counts[id] = max(counts[id], int64(len(results)-rank))
	}
	top := int64(len(results) + 1)
	for id, text := range d.texts {
		if _, size := utf8.DecodeRuneInString(text); size == len(text) {
			counts[id] = top
		}
	}
	for _, token := range d.added {
		counts[token.ID] = top
	}
	return counts, nil
}

// CheckMerges reports the first merge that has a part outside the vocabulary or
// that repeats an earlier one. [Load] lets a repeat pass, as Hugging Face does.
func (d *Domain) CheckMerges() error {
	ids, err := d.file.vocabIDs()
	if err != nil {
		return err
	}
	seen := make(map[uint64]bool, len(ids))
	var repeat error
	err = d.file.eachMerge(ids, func(m merge) bool {
		left, hasLeft := ids[m.left]
		right, hasRight := ids[m.right]
		if seen[pairKey(left, right)] && repeat == nil {
			repeat = fmt.Errorf("model.merges lists %q and %q twice", m.left, m.right)
		}
		seen[pairKey(left, right)] = true
		return hasLeft && hasRight
	})
	if err != nil {
		return err
	}
	return repeat
}
