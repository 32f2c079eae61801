package grammar

// maxMaskWork bounds the derivatives taken for one mask, during which every
// request waits. Ordinary schemas stay far below it.
const maxMaskWork = 100_000

// A mask is a set of tokens: a bitmap, which may be shared or absent, and a list.
type mask struct {
	bits []uint32
	ids  []int32
}

func allow(bits []uint32, ids ...int32) {
	for _, id := range ids {
		if word := int(id >> 5); word < len(bits) {
			bits[word] |= 1 << (id & 31)
		}
	}
}

func (g *Grammar) writeMask(state *term, allowed []uint32) {
	m := &mask{ids: g.vocabulary.stop}
	if state != nil {
		state = g.withinReach(state)
		if g.terms.first(state); state.mask == nil {
			state.mask = g.findMask(state)
		}
		m = state.mask
	}
	clear(allowed[copy(allowed, m.bits):])
	allow(allowed, m.ids...)
}

// withinReach drops a limit on a string's length that no one token can reach,
// so that the positions of a long string share a mask.
func (g *Grammar) withinReach(state *term) *term {
	if state.head == nil {
		return state
	}
	t, ok := state.head.leaf.(text)
	if !ok || t.least > 0 || t.most == unbounded || t.most <= g.vocabulary.longest+t.rule.farthest {
		return state
	}
	t.most = unbounded
	return g.terms.join(g.terms.leaf(t), state.tail)
}

func (g *Grammar) findMask(state *term) *mask {
	v, m := g.vocabulary, new(mask)
	candidates := &v.all
	if n, ok := g.terms.plainRoom(state); ok {
		m.bits, candidates = v.plain[min(n, len(v.plain)-1)], &v.mixed
	}
	m.ids = g.walk(state, candidates)
	if state.head != nil {
		if p, ok := state.head.leaf.(prose); ok && p.marker == thinkClose {
			m.ids = append(m.ids, v.thinkClose...)
		}
	}
	// A vocabulary that lacks some bytes may leave no way on but to stop.
	if state.complete || m.bits == nil && len(m.ids) == 0 {
		m.ids = append(m.ids, v.stop...)
	}
	if words := len(v.plain[0]); len(m.ids) > words/8 {
		bits := make([]uint32, words)
		copy(bits, m.bits)
		allow(bits, m.ids...)
		m.bits, m.ids = bits, nil
		g.terms.bytes += 4 * words
	}
	g.terms.bytes += 4 * cap(m.ids)
	return m
}

// walk returns the tokens of a trie that may follow state. If that is too much
// work, the rest of the walk takes only single bytes, which still spell everything.
func (g *Grammar) walk(state *term, t *trie) (ids []int32) {
	ts := g.terms
	states := make([]*term, g.vocabulary.longest+1) // by depth
	states[0] = state
	limit := ts.derived + maxMaskWork
	for i := 0; i < len(t.nodes); {
		node := &t.nodes[i]
		next := ts.derive(states[node.depth], node.char)
		if next != nil {
			for _, id := range t.ids[node.from:node.to] {
				ids = append(ids, id)
			}
			states[node.depth+1] = next
		}
		if i++; next == nil || ts.derived > limit {
			i = int(node.after)
		}
	}
	return ids
}

// plainRoom reports whether a token of plain characters may follow t exactly if
// it has at most n of them. What follows a string never begins with one.
func (ts *terms) plainRoom(t *term) (n int, ok bool) {
	if t.head != nil {
		return ts.plainRoom(t.head)
	}
	switch leaf := t.leaf.(type) {
	case prose:
		return unbounded, true
	case text:
		return leaf.plainRoom()
	}
	rivals := 0
	for _, option := range t.choices {
		if !ts.first(option).meets(&plainBytes) {
			continue
		}
		if n, ok = ts.plainRoom(option); ok && n == unbounded {
			return n, true
		}
		rivals++
	}
	return n, ok && rivals == 1
}
