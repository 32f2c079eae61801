// Package shortlist chooses the tokens of a proposal head.
//
// [Choose] picks them by counts, which come from a file ([ReadCounts]), from a
// text ([CountText]) or from another artifact's choice ([Stored], then [Copy]).
// Whatever the ranking holds, the ids are distinct and in the vocabulary.
package shortlist

import (
	"cmp"
	"fmt"
	"slices"

	"ninferkit/format"
	"ninferkit/format/quant"
	"ninferkit/internal/arch"
	"ninferkit/internal/artifact"
)

// Choose picks n ids: the special ones, then the most frequent others. It
// returns them by falling count; ties put ordinary ids first, then lower ones.
func Choose(counts []int64, special []int32, n int) []int32 {
	kind := make([]int8, len(counts)) // 1 if special
	for _, id := range special {
		kind[id] = 1
	}
	ids := make([]int32, len(counts))
	for id := range ids {
		ids[id] = int32(id)
	}
	slices.SortFunc(ids, func(a, b int32) int {
		if counts[a] != counts[b] {
			return cmp.Compare(counts[b], counts[a])
		}
		return cmp.Or(cmp.Compare(kind[a], kind[b]), cmp.Compare(a, b))
	})
	room := [2]int{max(n-len(special), 0), min(n, len(special))} // by kind
	chosen := make([]int32, 0, n)
	for _, id := range ids {
		if room[kind[id]] > 0 {
			room[kind[id]]--
			chosen = append(chosen, id)
		}
	}
	return chosen
}

// Stored returns the ids of an artifact's proposal head, which claims so many
// rows. It reads nothing else.
func Stored(file *format.File, rows int64, vocab int) ([]int32, error) {
	if rows > int64(vocab) {
		return nil, fmt.Errorf("its proposal head lists %d tokens, and the vocabulary has %d", rows, vocab)
	}
	err := artifact.NewIndex(file.Directory()).CheckBinding(arch.Parameter{Name: arch.ProposalTokenIDs, Shape: []int64{rows}, Direct: quant.Int32})
	if err != nil {
		return nil, err
	}
	values, err := file.Values(arch.ProposalTokenIDs)
	if err != nil {
		return nil, err
	}
	ids, seen := make([]int32, len(values)), make([]bool, vocab)
	for i, value := range values {
		if !(value >= 0 && value < float32(vocab)) || seen[int(value)] {
			return nil, fmt.Errorf("its proposal head lists token %v, which is repeated or outside the vocabulary", value)
		}
		seen[int(value)], ids[i] = true, int32(value)
	}
	return ids, nil
}

// Copy returns the ids that [Stored] gave, or the first n of them, for a
// tokenizer of so many tokens.
func Copy(ids []int32, tokens int, special []int32, n int) ([]int32, error) {
	counts := make([]int64, tokens)
	for place, id := range ids {
		if int(id) >= tokens {
			return nil, fmt.Errorf("has token %d, beyond the tokenizer's %d; give an artifact with this model's tokenizer", id, tokens)
		}
		counts[id] = int64(len(ids) - place)
	}
	switch {
	case n > len(ids):
		return nil, fmt.Errorf("has only %d tokens; lower --proposal-rows", len(ids))
	case n < len(ids):
		return Choose(counts, special, n), nil
	}
	return ids, nil
}
