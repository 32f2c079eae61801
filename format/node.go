package format

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ninferkit/internal/ordered"
)

// A node is a JSON value that knows where it stands. Its accessors return zero
// values on a fault and keep the first one, so decoding needs one check at the end.
type node struct {
	value  any
	parent *node
	key    string
	fault  *error
}

func (n *node) child(key string, value any) *node { return &node{value, n, key, n.fault} }

func (n *node) path() string {
	if n.parent == nil {
		return "directory"
	}
	if _, inArray := n.parent.value.([]any); inArray {
		return n.parent.path() + "[" + n.key + "]"
	}
	return n.parent.path() + "." + n.key
}

func (n *node) require(ok bool, complaint string) {
	if !ok && *n.fault == nil {
		*n.fault = fmt.Errorf("%s %s", n.path(), complaint)
	}
}

func (n *node) object() ordered.Object {
	object, ok := n.value.(ordered.Object)
	n.require(ok, "must be an object")
	return object
}

// closed requires an object with no members but these.
func (n *node) closed(keys ...string) {
	for _, m := range n.object() {
		if !slices.Contains(keys, m.Key) {
			n.require(false, fmt.Sprintf("has the unknown member %.100q", m.Key))
			return
		}
	}
}

// optional returns nil for an absent member.
func (n *node) optional(key string) *node {
	if value, ok := n.object().Get(key); ok {
		return n.child(key, value)
	}
	return nil
}

func (n *node) member(key string) *node {
	value, ok := n.object().Get(key)
	member := n.child(key, value)
	member.require(ok, "is missing")
	return member
}

var (
	longName = fmt.Sprintf("is longer than the limit of %d bytes", maxNameBytes)
	longKey  = "has a key that " + longName
)

func validID(s string) bool { return s != "" && !strings.Contains(s, "\x00") }

// id returns "" for an absent node.
func (n *node) id() string {
	if n == nil {
		return ""
	}
	s, _ := n.value.(string)
	n.require(validID(s), "must be a non-empty string without U+0000")
	n.require(len(s) <= maxNameBytes, longName)
	return s
}

func (n *node) unsigned() int64 {
	text, _ := n.value.(json.Number)
	v, err := strconv.ParseUint(string(text), 10, 63)
	n.require(err == nil, "must be an integer from 0 to 2^63-1")
	return int64(v)
}

func (n *node) positive() int64 {
	v := n.unsigned()
	n.require(v > 0, "must not be 0")
	return v
}

// open returns the text of an object with free contents, or nil for an absent node.
func (n *node) open() json.RawMessage {
	if n == nil {
		return nil
	}
	text, err := ordered.Marshal(n.object())
	n.require(err == nil, "must be valid JSON")
	return text
}

// elements decodes each element of an array.
func elements[T any](n *node, decode func(*node) T) []T {
	array, ok := n.value.([]any)
	n.require(ok, "must be an array")
	var items []T
	for i := 0; i < len(array) && *n.fault == nil; i++ {
		items = append(items, decode(n.child(strconv.Itoa(i), array[i])))
	}
	return items
}

// entries decodes each member of an object whose keys are ids; an absent node has none.
func entries[T any](n *node, decode func(*node) T) []T {
	if n == nil {
		return nil
	}
	var items []T
	for _, m := range n.object() {
		n.require(validID(m.Key), "has a key that is empty or holds U+0000")
		if n.require(len(m.Key) <= maxNameBytes, longKey); *n.fault != nil {
			break
		}
		items = append(items, decode(n.child(m.Key, m.Value)))
	}
	return items
}
