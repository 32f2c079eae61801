package engine

import "math/bits"

const (
	ngramLength  = 8
	ngramEntries = 1 << 22

	// A shorter extension does not repay the wider step.
	ngramMinExtension = 3
)

// An ngramTable maps a run of tokens to the one that last followed it, in any
// request. It forgets on a collision, and a false hit only wastes a draft.
type ngramTable struct {
	entries   []uint32 // a tag from the hash, then token+1; 0 is empty
	tokenMask uint32
}

func newNGramTable(tokens int) *ngramTable {
	return &ngramTable{make([]uint32, ngramEntries), 1<<bits.Len(uint(tokens)) - 1}
}

func (t *ngramTable) locate(run []int32) (entry *uint32, tag uint32) {
	var hash uint64
	for _, token := range run {
		hash = hash*6364136223846793005 + uint64(token)
	}
	hash = mix(hash)
	return &t.entries[hash%ngramEntries], uint32(hash>>32) &^ t.tokenMask
}

// learn records what precedes each token of history from the given index on.
func (t *ngramTable) learn(history []int32, from int) {
	for i := max(from, ngramLength); i < len(history); i++ {
		entry, tag := t.locate(history[i-ngramLength : i])
		*entry = tag | uint32(history[i]+1)
	}
}

// extend lengthens the drafts that follow history, to at most limit.
func (t *ngramTable) extend(history, drafts []int32, limit int) []int32 {
	var buffer [ngramLength + maxDrafts]int32
	run := append(append(buffer[:0], history[max(len(history)-ngramLength, 0):]...), drafts...)
	given := len(drafts)
	for len(drafts) < limit && len(run) >= ngramLength {
		entry, tag := t.locate(run[len(run)-ngramLength:])
		if *entry == 0 || *entry&^t.tokenMask != tag {
			break
		}
		token := int32(*entry&t.tokenMask) - 1
		run, drafts = append(run, token), append(drafts, token)
	}
	if len(drafts) < given+ngramMinExtension {
		return drafts[:given]
	}
	return drafts
}
