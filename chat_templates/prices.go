package chattemplates

import (
	"errors"
	"math"
	"strings"

	"github.com/ardanlabs/jinja"
)

// This file says what the engine's operations cost. Read their code again when
// upgrading it: any that can cost more than [budget.general] charges needs a case.

const (
	itemBytes  = 32  // an item of a list
	entryBytes = 128 // an entry of a map, or an item that is a new list or string
	mapBytes   = 384

	// growth is the most bytes that changing case, escaping or decoding takes for one.
	growth = 8
	// A search can compare the needle at many places, but this many bytes of it count as one.
	searchSpeed = 4096
)

// charge pays for an operation before it is performed.
func (b *budget) charge(operation string, subject jinja.Value, args []jinja.Value) {
	if name, ok := strings.CutPrefix(operation, "."); ok && subject.IsDict() && replacements[operation] == nil {
		if held, ok := subject.AsDict().Get(name); ok { // a key hides the method of its name
			if !held.IsCallable() { // the engine's message would spell it out
				b.fail(errNotCallable)
			}
			return
		}
	}
	switch operation {
	case ".append", ".insert", ".update", ".pop": // transformers refuses these too
		b.fail(errors.New("a template cannot change a list or map in place; build a new one"))
	case "|default", "|d", "|first", "|last", "|safe":
	case "|length", "|count":
		b.spend(textLength(subject))
	case "==", "!=":
		b.measure(subject)
	case "in", "not in":
		if !args[0].IsDict() {
			b.search(subject, args)
		}
		b.spend(textLength(subject))
	case "[]", ".get":
		b.rebuild(args...)
		b.allocate(growth * textLength(subject))
	case "|trim", "|string", ".strip", ".lstrip", ".rstrip", ".startswith", ".endswith", ".find", ".count":
		b.search(subject, args)
		b.asText(subject)
		b.rebuild(args...)
	case "+", "~":
		b.concatenate(operation, subject, args[0])
	case "*":
		b.repeat(subject, args[0])
	default:
		b.chargeCollection(operation, subject, args)
	}
}

// chargeCollection pays for the operations that make or go through many items.
func (b *budget) chargeCollection(operation string, subject jinja.Value, args []jinja.Value) {
	items := itemCount(subject)
	switch operation {
	case "for", "|list":
		b.spend(4 * mapBytes) // the variables of a loop, which a namespace can keep alive
		if !subject.IsList() {
			b.allocate(entryBytes * (items + textLength(subject)))
		}
	case "[:]", "|reverse":
		b.allocate(itemBytes*items + growth*textLength(subject))
	case "|items", ".items", ".keys", ".values", "|batch":
		b.allocate(entryBytes * items)
		b.rebuild(args...)
	case "|select", "|reject", "|selectattr", "|rejectattr", "|map":
		b.search(subject, args)
		b.spend(items * (stepWork + b.rebuild(args...).size()))
		b.allocate(itemBytes * items)
	case "|sort", "|min", "|max", "|dictsort":
		b.spend(items * math.Log2(items+1) * (stepWork + b.measure(subject).longest))
		b.allocate(entryBytes * items)
	default:
		b.chargeText(operation, subject, args)
	}
}

// chargeText pays for all other operations, and more for those whose result can
// be far larger than their operands.
func (b *budget) chargeText(operation string, subject jinja.Value, args []jinja.Value) {
	text, inserted := b.general(subject, args)
	if b.err != nil {
		return
	}
	// occurrences bounds how often the subject has a string.
	occurrences := func(s string) float64 {
		if !subject.IsString() {
			return text.size()
		}
		return float64(strings.Count(subject.AsString(), s))
	}
	var first string // stays empty, and so is found everywhere, if it is not a string
	if len(args) > len(b.kwargs) && args[0].IsString() {
		first = args[0].AsString()
	}
	switch operation {
	case "|replace", ".replace":
		b.allocate(occurrences(first) * b.measure(args[min(1, len(args)):]...).size())
	case ".format":
		b.allocate(occurrences("{") * inserted.size() * (inserted.depth + 1))
	case "|join":
		b.allocate(itemCount(subject) * inserted.size())
	case "|indent":
		b.allocate((occurrences("\n") + 1) * (itemBytes + b.widest(args)))
	case ".split":
		b.allocate(2 * itemBytes * occurrences(first))
	case "|wordcount", "|fromjson", "|from_json":
		b.allocate(entryBytes * text.size())
	case "|tojson":
		if len(args) > 0 { // an indent and separators
			b.allocate(text.values * (text.depth + 1) * (inserted.bytes + min(maxIndent, largestInteger(args))))
		}
	}
}

// general pays for an operation that may read, search and rebuild all its operands.
func (b *budget) general(subject jinja.Value, args []jinja.Value) (ofSubject, ofArgs extent) {
	ofSubject, ofArgs = b.rebuild(subject), b.rebuild(args...)
	b.spend(ofSubject.size() * ofArgs.size() / searchSpeed)
	return ofSubject, ofArgs
}

func (b *budget) search(subject jinja.Value, args []jinja.Value) {
	b.spend(b.measure(subject).size() * b.measure(args...).size() / searchSpeed)
}

func (b *budget) concatenate(operation string, left, right jinja.Value) {
	if operation == "+" && left.IsList() && right.IsList() {
		b.allocate(itemBytes * (itemCount(left) + itemCount(right)))
		return
	}
	b.asText(left)
	b.asText(right)
	b.allocate(textLength(left) + textLength(right))
}

func (b *budget) repeat(left, right jinja.Value) {
	if !left.IsString() && !right.IsString() && !left.IsList() && !right.IsList() {
		return
	}
	if right.IsFloat() { // as the engine's powers are
		b.allocate(textLength(left) * math.Abs(right.AsFloat()))
	}
	if !left.IsString() || !right.IsInt() || right.AsInt() < 0 {
		b.fail(errors.New("only a string can be repeated, and only as in 'text' * 3"))
		return
	}
	b.allocate(textLength(left) * float64(right.AsInt()))
}

// widest returns the largest width among the arguments of indent.
func (b *budget) widest(args []jinja.Value) float64 {
	for _, arg := range args {
		if arg.IsString() || arg.IsFloat() { // the engine would make a number of it
			b.fail(errors.New("the width of an indent must be an integer"))
		}
	}
	return largestInteger(args)
}

func largestInteger(values []jinja.Value) (largest float64) {
	for _, v := range values {
		if v.IsInt() {
			largest = max(largest, float64(v.AsInt()))
		}
	}
	return largest
}

// asText pays for reading a string, or for making one of another value.
func (b *budget) asText(v jinja.Value) {
	if v.IsString() {
		b.spend(textLength(v))
	} else {
		b.rebuild(v)
	}
}

// rebuild pays for making text or a copy of values.
func (b *budget) rebuild(values ...jinja.Value) extent {
	e := b.measure(values...)
	b.spend(e.size() * e.depth) // the engine copies the text of a list into that of its parent
	b.allocate(growth*e.bytes + 2*itemBytes*(e.values-float64(len(values))))
	return e
}

// An extent is the size of values with all that they hold. What is held twice counts twice.
type extent struct {
	values, depth  float64
	bytes, longest float64 // of strings and keys
}

// size bounds the length of the values as text.
func (e extent) size() float64 { return e.bytes + itemBytes*e.values }

// measure pays for reading values to their ends. It gives up at the first limit.
func (b *budget) measure(values ...jinja.Value) (e extent) {
	for _, v := range values {
		b.add(&e, v, 0, 0)
	}
	return e
}

func (b *budget) add(e *extent, v jinja.Value, keyBytes int, depth float64) {
	bytes := textLength(v) + float64(keyBytes)
	if v.IsCallable() { // which prints its name
		bytes += float64(len(v.AsCallable().Name))
	}
	e.values, e.depth, e.bytes, e.longest = e.values+1, max(e.depth, depth), e.bytes+bytes, max(e.longest, bytes)
	if b.spend(itemBytes + bytes); depth > maxValueDepth {
		b.fail(errNested)
	}
	switch {
	case v.IsList():
		for i, items := 0, v.AsList().Items; i < len(items) && b.err == nil; i++ {
			b.add(e, items[i], 0, depth+1)
		}
	case v.IsDict():
		for i, dict := 0, v.AsDict(); i < len(dict.Keys) && b.err == nil; i++ {
			b.add(e, dict.Data[dict.Keys[i]], len(dict.Keys[i]), depth+1)
		}
	}
}

func textLength(v jinja.Value) float64 {
	if v.IsString() {
		return float64(len(v.AsString()))
	}
	return 0
}

func itemCount(v jinja.Value) float64 {
	switch {
	case v.IsList():
		return float64(v.AsList().Len())
	case v.IsDict():
		return float64(v.AsDict().Len())
	}
	return 0
}
