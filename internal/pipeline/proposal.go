package pipeline

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/checkpoint"
	"ninferkit/internal/pipeline/locate"
	"ninferkit/internal/pipeline/shortlist"
	"ninferkit/internal/tokenizer"
)

// A ranking is the file that chooses the proposal head's tokens.
type ranking struct {
	locate.File
	kind shortlist.Kind
	ids  []int32 // an artifact's own choice; nil for other files
}

func section(file checkpoint.File) *io.SectionReader {
	return io.NewSectionReader(file, 0, file.Size())
}

// openRanking finds out what kind of file Ranking is. Of an artifact it reads
// only the ids, which also give the number of rows if no one else has.
func (c *conversion) openRanking(ctx context.Context) error {
	if c.Ranking == "" {
		return nil
	}
	found, file, err := c.finder.Open(ctx, c.Ranking)
	if err != nil {
		return err
	}
	defer file.Close()
	r := &ranking{File: found}
	c.ranking = r
	switch r.kind, err = shortlist.KindOf(section(file), c.Ranking); {
	case err != nil:
	case r.kind == shortlist.Artifact:
		r.ids, err = c.readProposalIDs(ctx, file)
		c.ProposalRows = cmp.Or(c.ProposalRows, len(r.ids))
	case r.Hub != nil:
		err = r.Hub.Fetch(ctx, r.Name)
	}
	return err
}

func (c *conversion) readProposalIDs(ctx context.Context, entry checkpoint.File) ([]int32, error) {
	dir, _ := filepath.Split(c.ranking.Name)
	var parts []checkpoint.File
	defer func() {
		for _, part := range parts {
			_ = part.Close() // it was only read
		}
	}()
	artifact, err := format.NewReader(c.Ranking, section(entry), func(name string) (*io.SectionReader, error) {
		part, err := c.ranking.Open(ctx, dir+name)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
		return section(part), nil
	})
	if err != nil {
		return nil, err
	}
	defer artifact.Close()
	text, _ := artifact.Directory().Component(arch.ComponentText)
	var config struct {
		Vocab int `json:"vocab_size"`
	}
	switch err := json.Unmarshal(text.Config, &config); {
	case text.Proposal == nil || text.Proposal.Rows == 0:
		return nil, fmt.Errorf("%s has no shortlist of tokens to copy; give an artifact that was made with --proposal", c.Ranking)
	case err != nil || config.Vocab != c.model.Text.Vocab:
		return nil, fmt.Errorf("%s has a vocab_size of %d, and this model's is %d; give an artifact with this model's tokenizer",
			c.Ranking, config.Vocab, c.model.Text.Vocab)
	}
	ids, err := shortlist.Stored(artifact, text.Proposal.Rows, config.Vocab)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.Ranking, err)
	}
	return ids, nil
}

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
	case c.ranking.kind == shortlist.Artifact:
		if ids, err = shortlist.Copy(c.ranking.ids, domain.Count(), domain.SpecialIDs(), c.ProposalRows); err != nil {
			err = fmt.Errorf("the proposal head of %s %w", c.Ranking, err)
		}
		return ids, err
	default:
		if counts, err = c.countTokens(ctx, domain); err != nil {
			err = fmt.Errorf("the ranking %s %w", c.Ranking, err)
		}
	}
	if err != nil {
		return nil, err
	}
	return shortlist.Choose(counts[:domain.Count()], domain.SpecialIDs(), c.ProposalRows), nil
}

// countTokens returns a count for each token from a file of counts or of text.
// Its errors follow the file's name.
func (c *conversion) countTokens(ctx context.Context, domain *tokenizer.Domain) ([]int64, error) {
	file, err := c.ranking.Open(ctx, c.ranking.Name)
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	defer file.Close()
	if c.ranking.kind == shortlist.Counts {
		return shortlist.ReadCounts(section(file), c.model.Text.Vocab, domain.Count())
	} else if c.dry { // no plan depends on which tokens are chosen
		return make([]int64, domain.Count()), nil
	}
	encoder, loadErr := tokenizer.Load(c.resources[roleTokenizer].data, c.resources[roleTokenizerConfig].data)
	counts, err := domain.MergeOrder()
	if err = cmp.Or(loadErr, err); err != nil {
		return nil, fmt.Errorf("cannot be tokenized: %w", err)
	}
	tokens, err := shortlist.CountText(ctx, counts, section(file), encoder.Encode, func(done int64) { c.Progress("counting tokens", done, file.Size()) })
	if err == nil {
		c.notef("the proposal head is ranked by the %d tokens of %s, and then by merge order", tokens, c.Ranking)
	}
	return counts, err
}
