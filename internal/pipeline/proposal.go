package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"ninferkit/internal/tokenizer"
)

// chooseProposal returns the token ids of the proposal head's rows.
func (c *conversion) chooseProposal(ctx context.Context, domain *tokenizer.Domain) (ids []int32, err error) {
	if c.ProposalRows > domain.Count() {
		return nil, fmt.Errorf("the proposal head cannot have %d rows, as the tokenizer has only %d tokens; lower --proposal-rows",
			c.ProposalRows, domain.Count())
	}
	var counts []int64
	switch {
	case c.ranking == nil:
		c.notef("no --ranking given, so the proposal head takes its %d tokens in the tokenizer's merge order", c.ProposalRows)
		counts, err = domain.MergeOrder()
	case c.ranking.ids != nil:
		return c.copyProposal(domain)
	default:
		counts, err = c.countTokens(ctx, domain)
	}
	if err != nil {
		return nil, err
	}
	return shortlist(counts[:domain.Count()], domain.SpecialIDs(), c.ProposalRows), nil
}

// copyProposal returns another artifact's ids, or the first of them.
func (c *conversion) copyProposal(domain *tokenizer.Domain) ([]int32, error) {
	ids, counts := c.ranking.ids, make([]int64, domain.Count())
	for place, id := range ids {
		if id < 0 || int(id) >= len(counts) || counts[id] != 0 {
			return nil, fmt.Errorf("the proposal head of %s has token %d twice or beyond the tokenizer's %d; give an artifact with this model's tokenizer",
				c.Ranking, id, len(counts))
		}
		counts[id] = int64(len(ids) - place)
	}
	switch {
	case c.ProposalRows > len(ids):
		return nil, fmt.Errorf("the proposal head of %s has only %d tokens; lower --proposal-rows", c.Ranking, len(ids))
	case c.ProposalRows < len(ids):
		return shortlist(counts, domain.SpecialIDs(), c.ProposalRows), nil
	}
	return ids, nil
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
