package grammar

import (
	"math/big"
	"slices"
	"strconv"
	"strings"

	"ninferkit/internal/ordered"
)

// typeSet is a set of JSON types. JSON Schema's "number" is two of them.
type typeSet uint8

const (
	typeNull typeSet = 1 << iota
	typeBoolean
	typeInteger
	typeFraction
	typeString
	typeArray
	typeObject
	allTypes = 1<<iota - 1
)

var typeNames = map[any]typeSet{
	"null": typeNull, "boolean": typeBoolean, "integer": typeInteger, "number": typeInteger | typeFraction,
	"string": typeString, "array": typeArray, "object": typeObject,
}

// annotations say nothing about which values are valid. Nor do keywords that start "x-".
var annotations = strings.Fields(`$schema $id id $anchor $comment $defs definitions title description default
	examples example deprecated readOnly writeOnly contentMediaType contentEncoding discriminator
	markdownDescription enumNames enumDescriptions propertyOrdering`)

// A schema is one JSON Schema object with its keywords checked.
type schema struct {
	id   int
	path string

	types typeSet
	enums [][]any // a value must be in each

	bounds     []bound
	multipleOf *big.Rat
	pattern    string
	format     string

	length, items, members span
	prefix                 []*schema
	item                   *schema
	unique                 bool

	names       []string // of the properties, in order
	properties  map[string]*schema
	required    []string
	other, keys *schema // additionalProperties and propertyNames

	allOf, anyOf, oneOf []*schema // a $ref is among the first

	// See [builder.expand].
	expanding bool
	expanded  *[]conjunction
}

// A span is the bounds of a count.
type span struct{ least, most int }

var anyCount = span{0, unbounded}

func (s span) within(other span) span {
	return span{max(s.least, other.least), min(s.most, other.most)}
}

// A reader turns a document into schemas, each once, so that references may form cycles.
type reader struct {
	budget *budget
	root   any
	byPath map[string]*schema
}

var (
	escapePointer   = strings.NewReplacer("~", "~0", "/", "~1")
	unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")
)

func (r *reader) read(value any, path string) *schema {
	r.budget.spend(200 + len(path))
	if s := r.byPath[path]; s != nil {
		return s
	}
	s := &schema{id: len(r.byPath), path: path, types: allTypes, length: anyCount, items: anyCount, members: anyCount}
	r.byPath[path] = s
	switch value := value.(type) {
	case bool:
		if !value {
			s.types = 0
		}
	case ordered.Object:
		for _, member := range value {
			k := keyword{r, s, value, member.Key, member.Value}
			if !k.readGeneral() && !k.readScalar() && !k.readContainer() &&
				!slices.Contains(annotations, k.name) && !strings.HasPrefix(k.name, "x-") {
				k.refuse("is not supported")
			}
		}
	default:
		refuse(path, "", "%.200s must be an object or a boolean", path)
	}
	return s
}

// find follows a JSON pointer, and says whether it passed an $id that changes the base of references.
func (r *reader) find(pointer string) (value any, found, rebased bool) {
	value = r.root
	for _, step := range strings.Split(pointer, "/")[1:] {
		found = false
		switch parent := value.(type) {
		case ordered.Object:
			r.budget.spend(1 + len(parent)/8)
			value, found = parent.Get(unescapePointer.Replace(step))
		case []any:
			if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(parent) {
				value, found = parent[i], true
			}
		}
		if !found {
			return nil, false, false
		}
		object, _ := value.(ordered.Object)
		r.budget.spend(len(object) / 8)
		if id, ok := member(object, "$id").(string); ok && !strings.HasPrefix(id, "#") {
			rebased = true
		}
	}
	return value, true, rebased
}

// member returns nil unless value is an object with this key.
func member(value any, key string) any {
	object, _ := value.(ordered.Object)
	found, _ := object.Get(key)
	return found
}
