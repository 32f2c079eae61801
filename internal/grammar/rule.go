package grammar

import (
	"math"
	"slices"
)

// unbounded stands for a count that has no limit.
const unbounded = math.MaxInt32

// A textRule describes a string or a number: an automaton and bounds on the length.
type textRule struct {
	dfa         dfa
	least, most int
	escapes     bool // it is spelled as inside a JSON string

	// shortest[n][state] is the length of the shortest text of at least n
	// characters that the state accepts. It tells which ways are dead ends.
	shortest [][]int
	farthest int // the largest of shortest[0]
	// The plain room of each state (see [terms.plainRoom]), and the same where
	// the text may also end after each character, as a limit on length needs.
	room, endingRoom []int
}

// newTextRule returns nil if no text fits.
func newTextRule(b *budget, d dfa, least, most int, escapes bool) *textRule {
	if len(d) == 0 || least > most {
		return nil
	}
	r := &textRule{dfa: d, least: least, most: most, escapes: escapes, shortest: [][]int{d.shortest()}}
	r.farthest = slices.Max(r.shortest[0])
	size := 0
	for _, state := range d {
		size += 2 + len(state.edges)
	}
	b.spend(2 * size)
	for n := range least {
		b.spend(size)
		row := slices.Repeat([]int{unbounded}, len(d))
		for i, state := range d {
			for _, e := range state.edges {
				row[i] = min(row[i]-1, r.shortest[n][e.to]) + 1
			}
		}
		r.shortest = append(r.shortest, row)
	}
	if !r.canEnd(0, least, most) {
		return nil
	}
	r.room = d.plainRooms(func(dfaState) bool { return true })
	r.endingRoom = d.plainRooms(func(s dfaState) bool { return s.accepts })
	return r
}

func (r *textRule) canEnd(state int32, least, most int) bool {
	length := r.shortest[least][state]
	return length != unbounded && length <= most
}

// plainRooms finds for each state the n such that a plain text leads on, and
// only through good states, exactly if it has at most n characters.
func (d dfa) plainRooms(good func(dfaState) bool) []int {
	takesPlain := func(e edge) bool { return len(overlapping(plainChars, e.low, e.high)) > 0 }
	rooms := d.distances(func(s dfaState) bool { return !good(s) || !takesAllPlain(s) }, takesPlain)
	nearestFirst := make([]int, len(d))
	for i := range d {
		nearestFirst[i] = i
	}
	slices.SortFunc(nearestFirst, func(a, b int) int { return rooms[a] - rooms[b] })
	for _, i := range nearestFirst {
		uneven := func(e edge) bool { return takesPlain(e) && (rooms[i] == 0 || rooms[e.to] != rooms[i]-1) }
		if rooms[i] != unbounded && (!good(d[i]) || slices.ContainsFunc(d[i].edges, uneven)) {
			rooms[i] = noPlainRoom
		}
	}
	return rooms
}

func takesAllPlain(s dfaState) bool {
	for _, plain := range plainChars {
		next := plain.low
		for _, e := range overlapping(s.edges, plain.low, plain.high) {
			if e.low > next {
				return false
			}
			next = e.high + 1
		}
		if next <= plain.high {
			return false
		}
	}
	return true
}
