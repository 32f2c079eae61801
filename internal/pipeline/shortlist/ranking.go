package shortlist

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"ninferkit/internal/checkpoint"
)

const (
	countBytes     = 8 // a file of counts holds little-endian int64
	sniffBytes     = 64 << 10
	corpusPiece    = 1 << 20 // how much text is tokenized at a time
	mergeOrderBits = 24      // more than a tokenizer has merges
)

// A Kind is what a ranking file holds.
type Kind int

// The kinds.
const (
	Counts Kind = iota
	Text
	Artifact
)

// KindOf tells a ranking's kind from its first bytes. The name is for messages.
func KindOf(file *io.SectionReader, name string) (Kind, error) {
	start, err := io.ReadAll(io.NewSectionReader(file, 0, min(file.Size(), sniffBytes)))
	switch {
	case err != nil:
		return 0, err
	case bytes.HasPrefix(start, []byte("NINFER\x00")):
		return Artifact, nil
	case len(start) == 0 || bytes.Contains(start, []byte{0}):
		return Counts, nil
	}
	return Text, checkpoint.CheckNotPointer(start, name)
}

// ReadCounts returns the counts of the tokenizer's tokens, which are the first
// of a row as long as the model's vocabulary.
func ReadCounts(file *io.SectionReader, vocab, tokens int) ([]int64, error) {
	if rowBytes := int64(vocab) * countBytes; file.Size() == 0 || file.Size()%rowBytes != 0 {
		return nil, fmt.Errorf("has %d bytes, which is not one or more rows of %d 64-bit counts (%d bytes each); "+
			"give counts for this model's vocabulary, UTF-8 text, or an artifact", file.Size(), vocab, rowBytes)
	}
	counts := make([]int64, tokens)
	if err := binary.Read(file, binary.LittleEndian, counts); err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	return counts, nil
}

// CountText adds each token's number in a text to counts, above the merge order
// that they start as. That then settles ties, which above all are among the many
// tokens that a text never uses. It returns the length of the text in tokens.
func CountText(ctx context.Context, counts []int64, corpus io.Reader, encode func(string) []int32, progress func(done int64)) (tokens int64, err error) {
	pieces := bufio.NewScanner(corpus)
	pieces.Buffer(nil, 2*corpusPiece)
	pieces.Split(splitCorpus)
	for done := int64(0); pieces.Scan() && ctx.Err() == nil; progress(done) {
		if !utf8.Valid(pieces.Bytes()) {
			return 0, errors.New("is not UTF-8 text, token counts or an artifact; unpack it, or save it as UTF-8")
		}
		for _, id := range encode(strings.TrimPrefix(strings.ReplaceAll(pieces.Text(), "\r\n", "\n"), "\ufeff")) {
			counts[id] += 1 << mergeOrderBits
			tokens++
		}
		done += int64(len(pieces.Bytes()))
	}
	if err := errors.Join(pieces.Err(), ctx.Err()); err != nil {
		return 0, fmt.Errorf("cannot be read: %w", err)
	}
	return tokens, nil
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
