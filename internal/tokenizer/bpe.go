package tokenizer

import (
	"slices"
	"strings"
)

const none = -1

// byteRunes is the alphabet in which a byte-level vocabulary is written. A
// printable Latin-1 character stands for itself, and the other bytes take the
// code points from U+0100 in order. runeBytes is the reverse, or none.
var byteRunes, runeBytes = func() (runes [256]rune, bytes []int) {
	bytes = slices.Repeat([]int{none}, 256)
	for b := range runes {
		if b > ' ' && b <= '~' || b > 0xA0 && b != 0xAD {
			runes[b], bytes[b] = rune(b), b
		} else {
			runes[b], bytes = rune(len(bytes)), append(bytes, b)
		}
	}
	return runes, bytes
}()

// writeBytes writes the bytes that a vocabulary entry stands for. An entry that
// is not in the alphabet stands for itself.
func writeBytes(w *strings.Builder, entry string) {
	if strings.ContainsFunc(entry, func(r rune) bool { return int(r) >= len(runeBytes) || runeBytes[r] == none }) {
		w.WriteString(entry)
		return
	}
	for _, r := range entry {
		w.WriteByte(byte(runeBytes[r]))
	}
}

// A bpe is the tables of byte-pair encoding.
type bpe struct {
	byteIDs [256]int32 // none for a byte that the vocabulary lacks
	rules   map[uint64]rule
}

// A rule is what can be done with a pair of tokens. A lower rank goes first.
type rule struct{ rank, result int32 }

func pairKey(left, right int32) uint64 { return uint64(left)<<32 | uint64(right) }

func newBPE(f *file) (*bpe, error) {
	ids, err := f.vocabIDs()
	if err != nil {
		return nil, err
	}
	b := &bpe{rules: make(map[uint64]rule, len(ids))}
	for i, r := range byteRunes {
		id, ok := ids[string(r)]
		if !ok {
			id = none
		}
		b.byteIDs[i] = id
	}
	rank := int32(0)
	return b, f.eachMerge(ids, func(m merge) bool {
		left, hasLeft := ids[m.left]
		right, hasRight := ids[m.right]
		b.rules[pairKey(left, right)] = rule{rank, m.result}
		rank++
		return hasLeft && hasRight
	})
}

// A merger encodes words one at a time, reusing its buffers. It keeps a word as
// a linked list and the possible merges in a heap, so n bytes take n log n.
type merger struct {
	*bpe
	nodes []node
	queue minHeap // rank<<32 | node: the leftmost of equal ranks goes first
}

type node struct {
	id, prev, next int32
	rule           rule // for this node and the next; its rank is none if they do not merge
}

// appendWord appends the tokens of word to ids.
func (m *merger) appendWord(ids []int32, word string) []int32 {
	m.nodes = slices.Grow(m.nodes[:0], len(word))
	for i := range len(word) {
		// The reference tokenizer, too, drops a byte that has no token.
		if id := m.byteIDs[word[i]]; id != none {
			n := int32(len(m.nodes))
			m.nodes = append(m.nodes, node{id: id, prev: n - 1, next: n + 1})
		}
	}
	end := int32(len(m.nodes))
	for i := range end {
		m.consider(i)
	}
	for len(m.queue) > 0 {
		// An entry is stale if either of its two nodes has changed since.
		entry := m.queue.pop()
		if i := int32(uint32(entry)); m.nodes[i].rule.rank == int32(entry>>32) {
			m.join(i)
		}
	}
	for i := int32(0); i < end; i = m.nodes[i].next {
		ids = append(ids, m.nodes[i].id)
	}
	return ids
}

// consider queues the merge of node i with the next, if there is one.
func (m *merger) consider(i int32) {
	n := &m.nodes[i]
	n.rule.rank = none
	if int(n.next) == len(m.nodes) {
		return
	}
	if r, ok := m.rules[pairKey(n.id, m.nodes[n.next].id)]; ok {
		n.rule = r
		m.queue.push(uint64(r.rank)<<32 | uint64(i))
	}
}

// join merges the node after i into i.
func (m *merger) join(i int32) {
	n := &m.nodes[i]
	gone := &m.nodes[n.next]
	n.id, n.next, gone.rule.rank = n.rule.result, gone.next, none
	if int(n.next) < len(m.nodes) {
		m.nodes[n.next].prev = i
	}
	if n.prev != none {
		m.consider(n.prev)
	}
	m.consider(i)
}

// A minHeap is a binary heap. container/heap would allocate for every entry.
type minHeap []uint64

func (h *minHeap) push(x uint64) {
	*h = append(*h, x)
	for s, i := *h, len(*h)-1; i > 0 && s[(i-1)/2] > s[i]; i = (i - 1) / 2 {
		s[i], s[(i-1)/2] = s[(i-1)/2], s[i]
	}
}

func (h *minHeap) pop() uint64 {
	s, last := *h, len(*h)-1
	top := s[0]
	s[0], *h = s[last], s[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && s[child+1] < s[child] {
			child++
		}
		if s[i] <= s[child] {
			break
		}
		s[i], s[child] = s[child], s[i]
	}
	return top
}
