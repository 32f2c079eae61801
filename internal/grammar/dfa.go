package grammar

import (
	"slices"
	"sort"
	"unicode/utf8"
)

const (
	surrogates      = 0xD800
	lowSurrogates   = 0xDC00
	afterSurrogates = 0xE000
)

// A dfa is a deterministic automaton over characters, which starts in state 0.
// Every state leads to an accepting one, so the empty language has no states.
type dfa []dfaState

type dfaState struct {
	accepts bool
	edges   []edge // rising and disjoint
}

type edge struct {
	low, high rune
	to        int32
}

var anyText = dfa{{accepts: true, edges: []edge{{0, surrogates - 1, 0}, {afterSurrogates, utf8.MaxRune, 0}}}}

// overlapping returns the edges that hold a character from low to high.
func overlapping(edges []edge, low, high rune) []edge {
	from := sort.Search(len(edges), func(i int) bool { return edges[i].high >= low })
	to := from
	for to < len(edges) && edges[to].low <= high {
		to++
	}
	return edges[from:to]
}

// leadingBytes returns the bytes with which the edges' characters may begin.
func leadingBytes(edges []edge) (set byteSet) {
	for _, e := range edges {
		set.addRange(string(e.low)[0], string(e.high)[0])
	}
	return set
}

func (d dfa) matches(text string) bool {
	if len(d) == 0 {
		return false
	}
	var state int32
	for _, r := range text {
		edges := overlapping(d[state].edges, r, r)
		if len(edges) == 0 {
			return false
		}
		state = edges[0].to
	}
	return d[state].accepts
}

// explore builds the automaton of the states that start leads to. For each,
// visit gives the edges in rising order and says whether it accepts.
func explore[S comparable](b *budget, start S, visit func(state S, add func(low, high rune, to S)) bool) dfa {
	states, index := []S{start}, map[S]int32{start: 0}
	var edges []edge
	add := func(low, high rune, state S) {
		b.spend(2)
		to, known := index[state]
		if !known {
			b.spend(16)
			to = int32(len(states))
			index[state], states = to, append(states, state)
		}
		if last := len(edges) - 1; last >= 0 && edges[last].to == to && edges[last].high+1 == low {
			edges[last].high = high
		} else {
			edges = append(edges, edge{low, high, to})
		}
	}
	var d dfa
	for i := 0; i < len(states); i++ {
		edges = nil
		accepts := visit(states[i], add)
		d = append(d, dfaState{accepts, edges})
	}
	return d.withoutDeadEnds()
}

// distances returns how many characters each state is from the nearest one that
// is a goal, or unbounded if there is no way. Only edges that count are taken.
func (d dfa) distances(goal func(dfaState) bool, counts func(edge) bool) []int {
	sources, distance := make([][]int32, len(d)), slices.Repeat([]int{unbounded}, len(d))
	var queue []int32
	for i, state := range d {
		for _, e := range state.edges {
			if counts(e) {
				sources[e.to] = append(sources[e.to], int32(i))
			}
		}
		if goal(state) {
			distance[i], queue = 0, append(queue, int32(i))
		}
	}
	for i := 0; i < len(queue); i++ {
		for _, source := range sources[queue[i]] {
			if distance[source] == unbounded {
				distance[source], queue = distance[queue[i]]+1, append(queue, source)
			}
		}
	}
	return distance
}

// shortest returns the length of the shortest text that each state accepts.
func (d dfa) shortest() []int {
	return d.distances(func(s dfaState) bool { return s.accepts }, func(edge) bool { return true })
}

func (d dfa) withoutDeadEnds() dfa {
	shortest, renumbered := d.shortest(), make([]int32, len(d))
	var live dfa
	for i, state := range d {
		if shortest[i] != unbounded {
			renumbered[i], live = int32(len(live)), append(live, state)
		}
	}
	for i := range live {
		live[i].edges = slices.DeleteFunc(live[i].edges, func(e edge) bool { return shortest[e.to] == unbounded })
		for j, e := range live[i].edges {
			live[i].edges[j].to = renumbered[e.to]
		}
	}
	return live
}

// and returns the texts that both automata accept, and minus those that only d does.
func (d dfa) and(b *budget, other dfa) dfa   { return d.product(b, other, true) }
func (d dfa) minus(b *budget, other dfa) dfa { return d.product(b, other, false) }

func (d dfa) product(b *budget, other dfa, wanted bool) dfa {
	const out = -1 // other has refused the text
	if len(d) == 0 {
		return nil
	}
	start := [2]int32{0, 0}
	if len(other) == 0 {
		start[1] = out
	}
	return explore(b, start, func(pair [2]int32, add func(low, high rune, to [2]int32)) bool {
		var theirs dfaState
		if pair[1] != out {
			theirs = other[pair[1]]
		}
		b.spend(len(d[pair[0]].edges))
		for _, e := range d[pair[0]].edges {
			next := e.low
			for _, o := range overlapping(theirs.edges, e.low, e.high) {
				if !wanted && o.low > next {
					add(next, o.low-1, [2]int32{e.to, out})
				}
				add(max(e.low, o.low), min(e.high, o.high), [2]int32{e.to, o.to})
				next = o.high + 1
			}
			if !wanted && next <= e.high {
				add(next, e.high, [2]int32{e.to, out})
			}
		}
		return d[pair[0]].accepts && theirs.accepts == wanted
	})
}

// oneOfWords returns the automaton that accepts just these texts.
func oneOfWords(b *budget, words []string) dfa {
	if len(words) == 0 {
		return nil
	}
	d := dfa{{}}
	for _, word := range slices.Sorted(slices.Values(words)) {
		b.spend(4 * len(word))
		var state int32
		for _, r := range word {
			if edges := d[state].edges; len(edges) == 0 || edges[len(edges)-1].low != r {
				d[state].edges = append(edges, edge{r, r, int32(len(d))})
				d = append(d, dfaState{})
			}
			state = d[state].edges[len(d[state].edges)-1].to
		}
		d[state].accepts = true
	}
	return d
}
