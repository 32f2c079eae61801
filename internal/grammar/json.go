package grammar

import (
	"strings"

	"ninferkit/internal/ordered"
)

// jsonWriter makes the terms that spell shapes as JSON.
type jsonWriter struct{ *terms }

// A marks value is a set of small numbers that can be part of a key.
type marks string

// maxUnordered bounds the things that may come in any order, each once. Every
// step through them makes a set of marks for each that is left.
const maxUnordered = 1024

func (m marks) has(i int) bool { return i/8 < len(m) && m[i/8]>>(i%8)&1 != 0 }

func (m marks) with(i int) marks {
	set := make([]byte, max(len(m), i/8+1))
	copy(set, m)
	set[i/8] |= 1 << (i % 8)
	return marks(set)
}

// hideTags respells the tags that would cut short the markup around a constant.
var hideTags = strings.NewReplacer(
	callOpen, `\u003c`+callOpen[1:], parameterOpen, `\u003c`+parameterOpen[1:], parameterClose, `\u003c`+parameterClose[1:])

func (w jsonWriter) constant(value any) *term {
	// The spec's digest has shown that its values can be written.
	text, _ := ordered.Style{ItemSeparator: ", ", KeySeparator: ": "}.Marshal(value)
	return w.literal(hideTags.Replace(string(text)))
}

func (w jsonWriter) gap() *term { return w.leaf(gap{}) }

// value returns nil for a shape that has no value.
func (w jsonWriter) value(s *shape) *term {
	if !s.possible {
		return nil
	}
	return w.deferred(s, func() *term {
		var options []*term
		for _, value := range s.constants {
			options = append(options, w.constant(value))
		}
		for _, rule := range s.numbers {
			options = append(options, w.leaf(rule.start()))
		}
		for _, rule := range s.strings {
			options = append(options, w.seq(w.literal(`"`), w.leaf(rule.start()), w.literal(`"`)))
		}
		for _, a := range s.arrays {
			options = append(options, w.seq(w.literal("["), w.items(arrayPlace{array: a})))
		}
		for _, o := range s.objects {
			options = append(options, w.seq(w.literal("{"), w.members(objectPlace{object: o, required: o.required})))
		}
		return w.choice(options)
	})
}

// listRest matches the rest of a list: one of next, which goes on by itself, or the closer.
func (w jsonWriter) listRest(started bool, next []*term, closer string, mayClose bool) *term {
	more := w.seq(w.gap(), w.choice(next))
	if started {
		more = w.seq(w.literal(","), more)
	}
	if mayClose {
		return w.either(more, w.seq(w.gap(), w.literal(closer)))
	}
	return more
}

type arrayPlace struct {
	array *arrayShape
	count int // items so far, counted as far as it matters
	used  marks
}

func (w jsonWriter) items(at arrayPlace) *term {
	return w.deferred(at, func() *term {
		a, after := at.array, at
		if a.most != unbounded || at.count < max(1, a.least, len(a.prefix)) {
			after.count++
		}
		var next []*term
		switch {
		case at.count == a.most:
		case a.unique:
			for i, value := range a.rest.constants {
				if !at.used.has(i) {
					after.used = at.used.with(i)
					next = append(next, w.seq(w.constant(value), w.items(after)))
				}
			}
		default:
			next = append(next, w.seq(w.value(a.item(at.count)), w.items(after)))
		}
		return w.listRest(at.count > 0, next, "]", at.count >= a.least)
	})
}

type objectPlace struct {
	object   *objectShape
	from     int // the first property that may still come
	required int // those that still must
	count    int // members so far, counted as far as it matters
}

// members matches properties in the schema's order, on which prompts that ask
// for reasons before a verdict rely.
func (w jsonWriter) members(at objectPlace) *term {
	return w.deferred(at, func() *term {
		o, after := at.object, at
		if o.most != unbounded || at.count == 0 {
			after.count++
		}
		hasRoom := at.count+at.required < o.most
		var next []*term
		for _, p := range o.properties[at.from:] {
			if after.from++; p.required {
				after.required--
			}
			if p.required || hasRoom {
				next = append(next, w.member(w.constant(p.name), p.value, after))
			}
			if p.required {
				break
			}
		}
		if at.required == 0 && hasRoom {
			next = append(next, w.member(w.value(o.otherKeys), o.otherValues, after))
		}
		return w.listRest(at.count > 0, next, "}", at.required == 0 && (at.count > 0 || o.least == 0))
	})
}

func (w jsonWriter) member(key *term, value *shape, after objectPlace) *term {
	return w.seq(key, w.literal(":"), w.gap(), w.value(value), w.members(after))
}
