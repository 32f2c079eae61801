package server

import (
	"encoding/json"
	"fmt"
	"iter"
	"math"
	"regexp"
	"strconv"

	"ninferkit/internal/ordered"
)

// Fields reads the members of a JSON object by type. Null counts as absent.
//
// The first mistake, here or in any object reached from here, is kept for
// [Fields.Err] under the member's full path, so a parser needs one check at its end.
type Fields struct {
	object ordered.Object
	prefix string
	read   map[string]bool
	*reading
}

// reading is what all the objects of one request share.
type reading struct {
	err      error
	tools    int // read so far
	noEffect func(field string)
}

// NewFields reads an object that came in no request, so hints are not logged.
func NewFields(object ordered.Object) *Fields {
	return newFields(object, "", &reading{noEffect: func(string) {}})
}

func newFields(object ordered.Object, prefix string, shared *reading) *Fields {
	return &Fields{object: object, prefix: prefix, read: map[string]bool{}, reading: shared}
}

// Err returns the first mistake.
func (f *Fields) Err() error { return f.err }

// Finish ignores the members that nothing has asked for, and returns the first mistake.
func (f *Fields) Finish() error {
	f.IgnoreRest()
	return f.err
}

// Path returns the full name of a member, such as "tools[0].name".
func (f *Fields) Path(key string) string { return f.prefix + key }

// IsEmpty reports whether the object is absent or has no members.
func (f *Fields) IsEmpty() bool { return len(f.object) == 0 }

// Invalid records that a member is malformed. The message continues its path.
func (f *Fields) Invalid(key, format string, args ...any) {
	f.Refuse(key, "", format, args...)
}

// Refuse records that a member will not be served. The message continues its path.
func (f *Fields) Refuse(key, code, format string, args ...any) {
	if f.err == nil {
		path := fmt.Sprintf("%.200s", f.Path(key)) // the key may be the client's, and the path is logged
		f.err = Refused(path, code, "%s %s", path, fmt.Sprintf(format, args...))
	}
}

// Unread returns the keys of the members that nothing has asked for.
func (f *Fields) Unread() []string {
	var keys []string
	for _, member := range f.object {
		if member.Value != nil && !f.read[member.Key] {
			keys = append(keys, member.Key)
		}
	}
	return keys
}

// Ignore accepts members that are mere hints. Each that is there is logged, once
// in the server's life, as having no effect.
func (f *Fields) Ignore(keys ...string) {
	for _, key := range keys {
		if f.Value(key) != nil {
			f.notice(key)
		}
	}
}

// IgnoreRest is [Fields.Ignore] for the members that nothing has asked for.
func (f *Fields) IgnoreRest() {
	f.notice(f.Unread()...)
}

func (f *Fields) notice(keys ...string) {
	if f.err != nil || len(keys) == 0 {
		return
	}
	prefix := listIndex.ReplaceAllString(f.prefix, "[]")
	for _, key := range keys[:min(len(keys), maxNoticedFields)] {
		f.noEffect(prefix + key)
	}
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// Value returns a member as it was parsed, or nil.
func (f *Fields) Value(key string) any {
	f.read[key] = true
	value, _ := f.object.Get(key)
	return value
}

// member returns the member if it is a T, and nil otherwise.
func member[T any](f *Fields, key, kind string) *T {
	value := f.Value(key)
	if typed, ok := value.(T); ok {
		return &typed
	}
	if value != nil {
		f.Invalid(key, "must be %s", kind)
	}
	return nil
}

// Text returns a member that must be a string, or "".
func (f *Fields) Text(key string) string { return firstOr("", member[string](f, key, "a string")) }

// Require records a mistake if a member is absent.
func (f *Fields) Require(key string) {
	if f.Value(key) == nil {
		f.Invalid(key, "is required")
	}
}

// RequiredText returns a member that must be a string and must be there.
func (f *Fields) RequiredText(key string) string {
	f.Require(key)
	return f.Text(key)
}

// Bool returns a member that must be a boolean, or nil.
func (f *Fields) Bool(key string) *bool { return member[bool](f, key, "true or false") }

// IsTrue reports whether a member that must be a boolean is there and true.
func (f *Fields) IsTrue(key string) bool { return firstOr(false, f.Bool(key)) }

// Float returns a member that must be a number, or nil.
func (f *Fields) Float(key string) *float64 {
	number := member[json.Number](f, key, "a number")
	if number == nil {
		return nil
	}
	value, _ := number.Float64() // an overflow gives an infinity, which no range admits
	return &value
}

// Count returns a member that must be a whole number of 0 or more, or nil.
// A huge one is lowered to a number that is still beyond every limit.
func (f *Fields) Count(key string) *int {
	value := f.Float(key)
	if value == nil {
		return nil
	}
	if *value < 0 || *value != math.Trunc(*value) {
		f.Invalid(key, "must be a whole number, 0 or more")
		return nil
	}
	return new(int(min(*value, math.MaxInt32)))
}

// Seed returns a member that must be a signed or unsigned 64-bit integer, or nil.
func (f *Fields) Seed(key string) *uint64 {
	number := member[json.Number](f, key, "an integer")
	if number == nil {
		return nil
	}
	seed, err := ParseSeed(number.String())
	if err != nil {
		f.Invalid(key, "must be an integer of at most 64 bits")
	}
	return &seed
}

// ParseSeed reads a signed or unsigned 64-bit integer as its bits.
func ParseSeed(text string) (uint64, error) {
	if signed, err := strconv.ParseInt(text, 10, 64); err == nil {
		return uint64(signed), nil
	}
	return strconv.ParseUint(text, 10, 64)
}

// RawObject returns a member that must be an object, as it was parsed, or nil.
func (f *Fields) RawObject(key string) ordered.Object {
	return firstOr(nil, member[ordered.Object](f, key, "an object"))
}

// Object returns a member that must be an object. An absent one has no members.
func (f *Fields) Object(key string) *Fields {
	return newFields(f.RawObject(key), f.prefix+key+".", f.reading)
}

// Objects yields the items of a member that must be a list of objects. It stops at the first mistake.
func (f *Fields) Objects(key string) iter.Seq[*Fields] {
	items := firstOr(nil, member[[]any](f, key, "a list"))
	if len(items) > maxItems {
		f.Invalid(key, "may hold %d items, not %d; send fewer", maxItems, len(items))
	}
	return func(yield func(*Fields) bool) {
		for i, item := range items {
			place := fmt.Sprintf("%s[%d]", key, i)
			object, ok := item.(ordered.Object)
			if !ok {
				f.Invalid(place, "must be an object")
			}
			if f.Err() != nil || !yield(newFields(object, f.prefix+place+".", f.reading)) {
				return
			}
		}
	}
}
