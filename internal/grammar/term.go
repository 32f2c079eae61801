package grammar

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// A term is a set of byte strings: those that may still follow. It is never
// empty, for the empty set is nil. Equal terms are one value, so a term serves as
// a state of an automaton that is built as far as it is used.
//
// A term is a leaf, a sequence, a choice or deferred, and has only those fields.
type term struct {
	id       uint64
	complete bool // it holds the empty string

	leaf       machine
	head, tail *term
	choices    []*term
	unfold     func() *term // never complete; this is how a grammar recurses

	room *int // see [terms.plainRoom]

	// What has been found out about it, which [terms.trim] may drop.
	unfolded *term
	first    *byteSet
	low      byte
	next     []*term // derivatives by low, low+1 and so on; unknown if not yet taken
	mask     *mask
}

// A machine is the state of a matcher without recursion. It must be comparable.
type machine interface {
	// step returns the state after b, or nil if no match goes on that way.
	step(b byte) machine
	complete() bool
	// first returns the bytes that step may take; a few too many do no harm.
	first() byteSet
}

var unknown = new(term)

const (
	// maxCacheBytes is roughly what one grammar may hold in states and masks.
	maxCacheBytes = 32 << 20
	termBytes     = 256

	// maxReadings bounds the options that are tried for one byte. Alternatives that
	// look alike multiply when they nest; beyond the limit, each choice keeps only
	// its first option that fits, from which a valid answer can still be finished.
	maxReadings = 16 * maxAlternatives
)

// terms makes terms, each once.
type terms struct {
	end *term // just the empty string

	made      map[any]*term // by machine, by choiceKey or by the key of a deferred term
	sequences map[[2]*term]*term
	studied   []*term // those with something to drop
	count     uint64
	bytes     int
	derived   int  // derivatives taken, as a measure of work
	readings  int  // options tried for the byte being read
	dropped   bool // maxReadings has been reached
}

type choiceKey string

func newTerms() *terms {
	ts := &terms{made: map[any]*term{}, sequences: map[[2]*term]*term{}}
	ts.end = ts.add(&term{complete: true, leaf: literal("")})
	return ts
}

func (ts *terms) add(t *term) *term {
	ts.count++
	ts.bytes += termBytes + 16*len(t.choices)
	t.id = ts.count
	return t
}

// trim forgets everything once the caches are full. Terms in use stay valid.
func (ts *terms) trim() {
	if ts.bytes < maxCacheBytes {
		return
	}
	for _, t := range ts.studied {
		t.unfolded, t.first, t.next, t.mask = nil, nil, nil, nil
	}
	ts.made, ts.sequences, ts.studied, ts.bytes = map[any]*term{}, map[[2]*term]*term{}, nil, 0
}

func (ts *terms) leaf(m machine) *term {
	switch m {
	case nil:
		return nil
	case literal(""):
		return ts.end
	}
	t := ts.made[m]
	if t == nil {
		t = ts.add(&term{leaf: m, complete: m.complete()})
		ts.made[m] = t
	}
	return t
}

func (ts *terms) literal(text string) *term { return ts.leaf(literal(text)) }

// deferred returns the term that unfold will make when it is reached. It must
// not be empty, be complete or begin with itself.
func (ts *terms) deferred(key any, unfold func() *term) *term {
	t := ts.made[key]
	if t == nil {
		t = ts.add(&term{unfold: unfold})
		ts.made[key] = t
	}
	return t
}

func (ts *terms) seq(parts ...*term) *term {
	t := ts.end
	for _, part := range slices.Backward(parts) {
		t = ts.join(part, t)
	}
	return t
}

// join keeps sequences leaning right, like a stack, so that a derivative
// touches only the top however deeply the document is nested.
func (ts *terms) join(head, tail *term) *term {
	switch {
	case head == nil || tail == nil:
		return nil
	case head == ts.end:
		return tail
	case tail == ts.end:
		return head
	case head.head != nil:
		return ts.join(head.head, ts.join(head.tail, tail))
	}
	key := [2]*term{head, tail}
	t := ts.sequences[key]
	if t == nil {
		t = ts.add(&term{head: head, tail: tail, complete: head.complete && tail.complete})
		ts.sequences[key] = t
	}
	return t
}

func (ts *terms) either(a, b *term) *term {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return ts.choice([]*term{a, b})
}

func (ts *terms) choice(options []*term) *term {
	var flat []*term
	for _, option := range options {
		if option != nil && option.choices != nil {
			flat = append(flat, option.choices...)
		} else if option != nil {
			flat = append(flat, option)
		}
	}
	slices.SortFunc(flat, func(a, b *term) int { return cmp.Compare(a.id, b.id) })
	switch flat = slices.Compact(flat); len(flat) {
	case 0:
		return nil
	case 1:
		return flat[0]
	}
	ids, complete := make([]byte, 0, 4*len(flat)), false
	for _, option := range flat {
		ids, complete = binary.AppendUvarint(ids, option.id), complete || option.complete
	}
	t := ts.made[choiceKey(ids)]
	if t == nil {
		t = ts.add(&term{choices: flat, complete: complete})
		ts.made[choiceKey(ids)] = t
	}
	return t
}

// first returns the bytes with which t may begin, and unfolds it if it is deferred.
func (ts *terms) first(t *term) *byteSet {
	if t.first != nil {
		return t.first
	}
	var set byteSet
	switch {
	case t.leaf != nil:
		set = t.leaf.first()
	case t.head != nil:
		if set = *ts.first(t.head); t.head.complete {
			set.addAll(ts.first(t.tail))
		}
	case t.unfold != nil:
		t.unfolded = t.unfold()
		set = *ts.first(t.unfolded)
	}
	for _, option := range t.choices {
		set.addAll(ts.first(option))
	}
	t.first, ts.studied = &set, append(ts.studied, t)
	return t.first
}

// read returns what may follow once b has been read.
func (ts *terms) read(t *term, b byte) *term {
	ts.readings = 0
	return ts.derive(t, b)
}

// derive is read for a part of a term.
func (ts *terms) derive(t *term, b byte) *term {
	if i := int(b - t.low); i < len(t.next) && t.next[i] != unknown {
		return t.next[i]
	}
	first := ts.first(t)
	if !first.has(b) {
		return nil
	}
	if t.next == nil {
		low, high := first.bounds()
		t.low, t.next = byte(low), slices.Repeat([]*term{unknown}, high-low+1)
		ts.bytes += 8 * len(t.next)
	}
	next := ts.derivative(t, b)
	t.next[b-t.low] = next
	return next
}

func (ts *terms) derivative(t *term, b byte) *term {
	ts.derived += 1 + len(t.choices)/8
	switch {
	case t.leaf != nil:
		return ts.leaf(t.leaf.step(b))
	case t.unfold != nil:
		return ts.derive(t.unfolded, b)
	case t.head != nil:
		next := ts.join(ts.derive(t.head, b), t.tail)
		if t.head.complete {
			next = ts.either(next, ts.derive(t.tail, b))
		}
		return next
	}
	ts.readings += min(len(t.choices), maxAlternatives) // a long enum is no ambiguity
	options := make([]*term, 0, 8)
	for _, option := range t.choices {
		if next := ts.derive(option, b); next != nil {
			if options = append(options, next); ts.readings > maxReadings {
				ts.dropped = true
				break
			}
		}
	}
	return ts.choice(options)
}
