package tokenizer

// A trie finds added tokens in text.
type trie struct {
	starts [256]bool      // the bytes that begin a token
	edges  map[edge]int32 // state 0 is the root
	tokens []int32        // by state: the token that ends there, or none
}

type edge struct {
	from int32
	by   byte
}

func newTrie(tokens []addedToken) *trie {
	t := &trie{edges: map[edge]int32{}, tokens: []int32{none}}
	for _, token := range tokens {
		t.starts[token.Content[0]] = true
		state := int32(0)
		for _, b := range []byte(token.Content) {
			next, ok := t.edges[edge{state, b}]
			if !ok {
				next = int32(len(t.tokens))
				t.edges[edge{state, b}] = next
				t.tokens = append(t.tokens, none)
			}
			state = next
		}
		t.tokens[state] = token.ID
	}
	return t
}

// match returns the longest token that starts text, and its length, which is 0
// if there is none. open reports that a token could start with all of text.
func (t *trie) match(text string) (id int32, length int, open bool) {
	state := int32(0)
	for i := range len(text) {
		next, ok := t.edges[edge{state, text[i]}]
		if !ok {
			return id, length, false
		}
		if state = next; t.tokens[state] != none {
			id, length = t.tokens[state], i+1
		}
	}
	return id, length, true
}
