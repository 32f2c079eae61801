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
	} else if g.terms.dropped {
		// The token may have been allowed by a reading that was kept before the caches
		// were trimmed, and not after. Stopping would pass half an answer off as whole.
		m.ids = nil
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
	if n := g.terms.plainRoom(state); n != noPlainRoom {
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
	m.ids = append([]int32(nil), m.ids...) // the walk's list is only borrowed
	g.terms.bytes += 4 * len(m.ids)
	return m
}

// walk returns the tokens of a trie that may follow state. If that is too much
// work, the rest of the walk takes only single bytes, which still spell everything.
func (g *Grammar) walk(state *term, t *trie) []int32 {
	ts, ids := g.terms, g.found[:0]
	states := make([]*term, g.vocabulary.longest+1) // by depth
	states[0] = state
	limit := ts.derived + maxMaskWork
	for i := 0; i < len(t.nodes); {
		node := &t.nodes[i]
		next := ts.read(states[node.depth], node.char)
		if next != nil {
			for j := node.from; j < node.to; j++ { // mostly none or one, for which a copy is slow
				ids = append(ids, t.ids[j])
			}
			states[node.depth+1] = next
		}
		if i++; next == nil || ts.derived > limit {
			i = int(node.after)
		}
	}
	g.found = ids
	return ids
}

// noPlainRoom says that plain tokens have to be tried one by one.
const noPlainRoom = -1

// plainRoom returns n if a token of plain characters may follow t exactly when
// it has at most n of them. What follows a string never begins with one.
func (ts *terms) plainRoom(t *term) int {
	if t.head != nil {
		return ts.plainRoom(t.head)
	}
	if t.unfold != nil {
		ts.first(t)
		return ts.plainRoom(t.unfolded)
	}
	switch leaf := t.leaf.(type) {
	case prose:
		return unbounded
	case text:
		return leaf.plainRoom()
	}
	if t.room == nil { // choices share their parts, so without this the work could be exponential
		t.room = new(ts.widestRoom(t.choices))
	}
	return *t.room
}

func (ts *terms) widestRoom(choices []*term) int {
	widest, known := noPlainRoom, true
	for _, option := range choices {
		if ts.first(option).meets(&plainBytes) {
			room := ts.plainRoom(option)
			widest, known = max(widest, room), known && room != noPlainRoom
		}
	}
	if !known && widest != unbounded {
		return noPlainRoom
	}
	return widest
}
