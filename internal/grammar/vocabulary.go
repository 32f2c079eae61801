package grammar

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

// plainChars are those that mean nothing special in a JSON string, in a tag or
// to a pattern's dot. Nearly all tokens are made of them alone, so inside a
// string nearly all are settled at once, by their length.
var plainChars = []edge{
	{low: ' ', high: '!'}, {low: '#', high: ';'}, {low: '?', high: '['}, {low: ']', high: 0x2027},
	{low: 0x202A, high: surrogates - 1}, {low: afterSurrogates, high: utf8.MaxRune},
}

// plainBytes are those with which a plain character may begin.
var plainBytes = leadingBytes(plainChars)

// maxPlainLength bounds the number of masks kept by length.
const maxPlainLength = 128

// A vocabulary holds a model's tokens in the forms that finding masks needs.
// Special tokens have no text of their own in an answer, and are left out.
type vocabulary struct {
	tokens     Tokens
	stop       []int32
	thinkClose []int32 // the token </think>, if it is a special one
	longest    int     // in bytes

	all, mixed trie       // mixed lacks the tokens of plain
	plain      [][]uint32 // plain[n] has the tokens of at most n characters, all plain
}

type piece struct {
	text string
	id   int32
}

func newVocabulary(tokens Tokens, stop []int32) *vocabulary {
	v := &vocabulary{tokens: tokens, stop: slices.Clone(stop)}
	pieces := make([]piece, 0, tokens.Count())
	for id := range int32(tokens.Count()) {
		switch text := tokens.Bytes(id); {
		case text == "" || slices.Contains(stop, id):
		case !tokens.IsSpecial(id):
			pieces = append(pieces, piece{text, id})
			v.longest = max(v.longest, len(text))
		case text == thinkClose:
			v.thinkClose = append(v.thinkClose, id)
		}
	}
	slices.SortFunc(pieces, func(a, b piece) int { return cmp.Or(strings.Compare(a.text, b.text), cmp.Compare(a.id, b.id)) })
	v.all = newTrie(pieces)
	v.mixed = newTrie(v.takePlain(pieces))
	return v
}

// takePlain fills v.plain and returns the other pieces.
func (v *vocabulary) takePlain(pieces []piece) (mixed []piece) {
	v.plain = make([][]uint32, min(v.longest, maxPlainLength)+1)
	for n := range v.plain {
		v.plain[n] = make([]uint32, (v.tokens.Count()+31)/32)
	}
	for _, p := range pieces {
		if n := utf8.RuneCountInString(p.text); n < len(v.plain) && isPlain(p.text) {
			allow(v.plain[n], p.id)
		} else {
			mixed = append(mixed, p)
		}
	}
	for n := 1; n < len(v.plain); n++ {
		for i, shorter := range v.plain[n-1] {
			v.plain[n][i] |= shorter
		}
	}
	return mixed
}

func isPlain(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return len(overlapping(plainChars, r, r)) == 0 })
}

// A trie lists its nodes in depth-first order, so that a walk reads memory in order.
type trie struct {
	nodes []trieNode
	ids   []int32
}

type trieNode struct {
	char     byte
	depth    int32 // the number of bytes before char
	after    int32 // the first node outside this one's subtree
	from, to int32 // ids[from:to] are the tokens that end here
}

func newTrie(sorted []piece) trie {
	t := trie{ids: make([]int32, len(sorted))}
	var path []int32 // the nodes of the previous piece
	leave := func(depth int) {
		for _, node := range path[depth:] {
			t.nodes[node].after = int32(len(t.nodes))
		}
		path = path[:depth]
	}
	for i, p := range sorted {
		shared := 0
		for shared < min(len(path), len(p.text)) && t.nodes[path[shared]].char == p.text[shared] {
			shared++
		}
		leave(shared)
		for depth := shared; depth < len(p.text); depth++ {
			path = append(path, int32(len(t.nodes)))
			t.nodes = append(t.nodes, trieNode{char: p.text[depth], depth: int32(depth), from: int32(i), to: int32(i)})
		}
		t.ids[i] = p.id
		t.nodes[len(t.nodes)-1].to++
	}
	leave(0)
	return t
}
