package pipeline

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/checkpoint"
	"ninferkit/internal/tokenizer"
)

const (
	countBytes     = 8 // a file of counts holds little-endian int64
	artifactMagic  = "NINFER\x00"
	sniffBytes     = 64 << 10
	corpusPiece    = 1 << 20 // how much text is tokenized at a time
	mergeOrderBits = 24      // more than a tokenizer has merges
)

// A ranking is the file that chooses the proposal head's tokens.
type ranking struct {
	loneFile
	ids  []int32 // an artifact's own choice; nil for other files
	text bool
}

// openRanking finds out what kind of file Ranking is. Of an artifact it reads
// only the ids, which also give the number of rows if no one else has.
func (c *conversion) openRanking(ctx context.Context) error {
	if c.Ranking == "" {
		return nil
	}
	r := new(ranking)
	file, err := r.find(ctx, c.repositories, c.Ranking)
	if err != nil {
		return err
	}
	defer file.Close()
	c.ranking = r
	start, err := io.ReadAll(io.NewSectionReader(file, 0, min(file.Size(), sniffBytes)))
	switch r.text = len(start) > 0 && !bytes.Contains(start, []byte{0}); {
	case err != nil:
		return err
	case bytes.HasPrefix(start, []byte(artifactMagic)):
		if r.ids, err = c.readProposalIDs(ctx, file); c.ProposalRows == 0 {
			c.ProposalRows = len(r.ids)
		}
		return err
	case bytes.HasPrefix(start, []byte("version https://git-lfs")):
		return fmt.Errorf("%s is a Git LFS pointer; run 'git lfs pull' in its folder", c.Ranking)
	case r.hub == nil:
		return nil
	}
	return r.hub.Fetch(ctx, r.name)
}

func (c *conversion) readProposalIDs(ctx context.Context, entry checkpoint.File) ([]int32, error) {
	dir, _ := filepath.Split(c.ranking.name)
	var parts []checkpoint.File
	defer func() {
		for _, part := range parts {
			_ = part.Close() // it was only read
		}
	}()
	artifact, err := format.NewReader(c.Ranking, io.NewSectionReader(entry, 0, entry.Size()), func(name string) (*io.SectionReader, error) {
		part, err := c.ranking.open(ctx, dir+name)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
		return io.NewSectionReader(part, 0, part.Size()), nil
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
	case err != nil || config.Vocab != c.model.Text.Vocab || text.Proposal.Rows > int64(config.Vocab):
		return nil, fmt.Errorf("%s lists %d tokens for a vocab_size of %d, and this model's is %d; give an artifact with this model's tokenizer",
			c.Ranking, text.Proposal.Rows, config.Vocab, c.model.Text.Vocab)
	}
	pieces, err := artifact.Rows(arch.ProposalTokenIDs, 1, int(text.Proposal.Rows))
	if err != nil {
		return nil, err
	}
	values, ids := make([]float32, text.Proposal.Rows), make([]int32, text.Proposal.Rows)
	pieces[0].DecodeRow(values, 0)
	for i, value := range values {
		ids[i] = int32(value)
	}
	return ids, nil
}

// countTokens returns a count for each token from a file of counts or of text.
func (c *conversion) countTokens(ctx context.Context, domain *tokenizer.Domain) ([]int64, error) {
	file, err := c.ranking.open(ctx, c.ranking.name)
	if err != nil {
		return nil, fmt.Errorf("--ranking: %w", err)
	}
	defer file.Close()
	content := io.NewSectionReader(file, 0, file.Size())
	if c.ranking.text && c.dry { // no plan depends on which tokens are chosen
		return make([]int64, domain.Count()), nil
	} else if c.ranking.text {
		return c.countCorpus(ctx, content, domain)
	}
	vocab := c.model.Text.Vocab
	if rowBytes := int64(vocab) * countBytes; file.Size() == 0 || file.Size()%rowBytes != 0 {
		return nil, fmt.Errorf("the ranking %s has %d bytes, which is not one or more rows of %d 64-bit counts (%d bytes each); "+
			"give counts for this model's vocabulary, UTF-8 text, or an artifact", c.Ranking, file.Size(), vocab, rowBytes)
	}
	counts := make([]int64, vocab)
	if err := binary.Read(content, binary.LittleEndian, counts); err != nil {
		return nil, fmt.Errorf("reading the ranking %s: %w", c.Ranking, err)
	}
	return counts, nil
}

// countCorpus ranks tokens by their number in a text. Merge order settles ties,
// which above all are among the many tokens that a text never uses.
func (c *conversion) countCorpus(ctx context.Context, corpus *io.SectionReader, domain *tokenizer.Domain) ([]int64, error) {
	encoder, err := tokenizer.Load(c.resources[roleTokenizer].data, c.resources[roleTokenizerConfig].data)
	if err != nil {
		return nil, fmt.Errorf("counting the tokens of %s: %w", c.Ranking, err)
	}
	counts, err := domain.MergeOrder()
	if err != nil {
		return nil, err
	}
	pieces := bufio.NewScanner(corpus)
	pieces.Buffer(make([]byte, 2*corpusPiece), 2*corpusPiece)
	pieces.Split(splitCorpus)
	var done, tokens int64
	for pieces.Scan() && ctx.Err() == nil {
		if !utf8.Valid(pieces.Bytes()) {
			return nil, fmt.Errorf("the ranking %s is not UTF-8 text, token counts or an artifact; unpack it, or save it as UTF-8", c.Ranking)
		}
		text := strings.TrimPrefix(strings.ReplaceAll(pieces.Text(), "\r\n", "\n"), string(byteOrderMark))
		for _, id := range encoder.Encode(text) {
			counts[id] += 1 << mergeOrderBits
			tokens++
		}
		done += int64(len(pieces.Bytes()))
		c.Progress("counting tokens", done, corpus.Size())
	}
	if err := errors.Join(pieces.Err(), ctx.Err()); err != nil {
		return nil, fmt.Errorf("reading the ranking %s: %w", c.Ranking, err)
	}
	c.notef("the proposal head is ranked by the %d tokens of %s, and then by merge order", tokens, c.Ranking)
	return counts, nil
}

// splitCorpus cuts text into pieces that depend on its bytes alone: after a line
// if it can, or else before a word or a character.
func splitCorpus(data []byte, atEOF bool) (int, []byte, error) {
	if len(data) <= corpusPiece {
		if !atEOF || len(data) == 0 {
			return 0, nil, nil
		}
		return len(data), data, nil
	}
	end := bytes.LastIndexByte(data[:corpusPiece], '\n') + 1
	if end == 0 {
		end = bytes.LastIndexByte(data[:corpusPiece], ' ')
	}
	if end <= 0 {
		for end = corpusPiece; end > corpusPiece-utf8.UTFMax && !utf8.RuneStart(data[end]); {
			end--
		}
	}
	return end, data[:end], nil
}
