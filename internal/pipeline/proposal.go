package pipeline

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"ninferkit/internal/checkpoint"
	"ninferkit/internal/tokenizer"
)

const countBytes = 8 // a ranking holds little-endian int64

// chooseProposal returns the token ids of the proposal head's rows.
func (c *conversion) chooseProposal(domain *tokenizer.Domain) (ids []int32, err error) {
	if c.ProposalRows > domain.Count() {
		return nil, fmt.Errorf("the proposal head cannot have %d rows, as the tokenizer has only %d tokens; lower --proposal-rows",
			c.ProposalRows, domain.Count())
	}
	var counts []int64
	if c.Ranking == "" {
		c.notef("no --ranking given, so the proposal head takes its %d tokens in the tokenizer's merge order", c.ProposalRows)
		counts, err = domain.MergeOrder()
	} else {
		counts, err = readRanking(c.Ranking, c.model.Text.Vocab)
	}
	if err != nil {
		return nil, err
	}
	return shortlist(counts[:domain.Count()], domain.SpecialIDs(), c.ProposalRows), nil
}

// readRanking returns the first row of a file of token counts.
func readRanking(path string, vocab int) ([]int64, error) {
	file, err := checkpoint.OpenFile(path)
	if err != nil {
		return nil, fmt.Errorf("--ranking: %w", err)
	}
	defer file.Close()
	if rowBytes := int64(vocab) * countBytes; file.Size() == 0 || file.Size()%rowBytes != 0 {
		return nil, fmt.Errorf("the ranking %s has %d bytes, which is not one or more rows of %d 64-bit counts (%d bytes each); give one made for this model's vocabulary",
			path, file.Size(), vocab, rowBytes)
	}
	counts := make([]int64, vocab)
	if err := binary.Read(io.NewSectionReader(file, 0, file.Size()), binary.LittleEndian, counts); err != nil {
		return nil, fmt.Errorf("reading the ranking %s: %w", path, err)
	}
	return counts, nil
}

// shortlist picks n ids: the special ones, then the most frequent others. It
// returns them by falling count; ties put ordinary ids first, then lower ones.
func shortlist(counts []int64, special []int32, n int) []int32 {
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
