// Package ordered reads and writes JSON without losing the order of members.
//
// Artifact directories and rendered prompts must equal, byte for byte, what
// Python's json module produces, so [Marshal] spells strings and numbers its
// way. [Parse] is strict where encoding/json is lenient.
//
// A parsed value is nil, a bool, a string, a json.Number, a []any or an [Object].
package ordered

import (
	"errors"
	"slices"
)

// maxDepth bounds nesting, so that no input can exhaust the stack.
const maxDepth = 200

// A Member is one key of an [Object] with its value.
type Member struct {
	Key   string
	Value any
}

// An Object is a JSON object whose members keep their order.
type Object []Member

// Get returns the value of key and whether the object has it.
func (o Object) Get(key string) (any, bool) {
	if i := o.index(key); i >= 0 {
		return o[i].Value, true
	}
	return nil, false
}

// Set replaces the value of key where it stands, or appends a new member.
func (o *Object) Set(key string, value any) {
	if i := o.index(key); i >= 0 {
		(*o)[i].Value = value
		return
	}
	*o = append(*o, Member{key, value})
}

func (o Object) index(key string) int {
	return slices.IndexFunc(o, func(m Member) bool { return m.Key == key })
}

// MarshalJSON implements json.Marshaler.
func (o Object) MarshalJSON() ([]byte, error) { return Marshal(o) }

// UnmarshalJSON implements json.Unmarshaler. As is usual, null changes nothing.
func (o *Object) UnmarshalJSON(data []byte) error {
	value, err := Parse(data)
	if err != nil || value == nil {
		return err
	}
	object, ok := value.(Object)
	if !ok {
		return errors.New("expected a JSON object")
	}
	*o = object
	return nil
}
