package grammar

import (
	"encoding/json"
	"math/big"
	"net/url"
	"strconv"
	"strings"

	"ninferkit/internal/ordered"
)

// A keyword is one member of a schema that is being read.
type keyword struct {
	reader   *reader
	schema   *schema
	siblings ordered.Object
	name     string
	value    any
}

func (k keyword) refuse(format string, args ...any) { refuse(k.schema.path, k.name, format, args...) }

func (k keyword) sibling(name string) any {
	value, _ := k.siblings.Get(name)
	return value
}

func (k keyword) readGeneral() bool {
	switch s := k.schema; k.name {
	case "type":
		s.types &= k.types()
	case "nullable": // OpenAPI's; "type" looks at it
	case "enum":
		s.enums = append(s.enums, as[[]any](k, k.value, "a list"))
	case "const":
		s.enums = append(s.enums, []any{k.value})
	case "$ref":
		s.allOf = append(s.allOf, k.reference())
	case "allOf":
		s.allOf = append(s.allOf, k.schemas()...)
	case "anyOf":
		s.anyOf = k.schemas()
	case "oneOf":
		s.oneOf = k.schemas()
	case "not":
		if object, ok := k.value.(ordered.Object); !ok || len(object) > 0 {
			return false
		}
		s.types = 0
	default:
		return false
	}
	return true
}

func (k keyword) readScalar() bool {
	switch s := k.schema; k.name {
	case "minimum":
		s.bounds = append(s.bounds, bound{k.number(), +1, k.sibling("exclusiveMinimum") == true})
	case "maximum":
		s.bounds = append(s.bounds, bound{k.number(), -1, k.sibling("exclusiveMaximum") == true})
	case "exclusiveMinimum":
		k.readExclusive(+1)
	case "exclusiveMaximum":
		k.readExclusive(-1)
	case "multipleOf":
		if s.multipleOf = k.number(); s.multipleOf.Sign() <= 0 {
			k.refuse("must be above 0")
		}
	case "minLength":
		s.length.least = k.count()
	case "maxLength":
		s.length.most = k.count()
	case "pattern":
		s.pattern = as[string](k, k.value, "a string")
	case "format":
		s.format = as[string](k, k.value, "a string")
		if bits := map[string]uint{"int32": 31, "int64": 63}[s.format]; bits > 0 {
			limit := new(big.Rat).SetUint64(1 << bits)
			s.bounds = append(s.bounds, bound{limit, -1, true}, bound{new(big.Rat).Neg(limit), +1, false})
		}
	default:
		return false
	}
	return true
}

func (k keyword) readExclusive(side int) {
	if _, draft4 := k.value.(bool); !draft4 {
		k.schema.bounds = append(k.schema.bounds, bound{k.number(), side, true})
	}
}

func (k keyword) readContainer() bool {
	switch s := k.schema; k.name {
	case "prefixItems":
		s.prefix = k.schemas()
	case "items":
		if _, tuple := k.value.([]any); tuple { // prefixItems, as drafts up to 2019 spell it
			s.prefix = k.schemas()
		} else {
			s.item = k.subschema()
		}
	case "additionalItems":
		if _, tuple := k.sibling("items").([]any); tuple {
			s.item = k.subschema()
		}
	case "minItems":
		s.items.least = k.count()
	case "maxItems":
		s.items.most = k.count()
	case "uniqueItems":
		s.unique = as[bool](k, k.value, "a boolean")
	case "properties":
		s.properties = map[string]*schema{}
		for _, member := range as[ordered.Object](k, k.value, "an object") {
			s.names = append(s.names, member.Key)
			s.properties[member.Key] = k.reader.read(member.Value, s.path+"/properties/"+escapePointer.Replace(member.Key))
		}
	case "required":
		for _, name := range as[[]any](k, k.value, "a list of strings") {
			s.required = append(s.required, as[string](k, name, "a list of strings"))
		}
	case "additionalProperties":
		s.other = k.subschema()
	case "propertyNames":
		s.keys = k.subschema()
	case "minProperties":
		s.members.least = k.count()
	case "maxProperties":
		s.members.most = k.count()
	default:
		return false
	}
	return true
}

func as[T any](k keyword, value any, wanted string) T {
	typed, ok := value.(T)
	if !ok {
		k.refuse("must be %s", wanted)
	}
	return typed
}

func (k keyword) types() (types typeSet) {
	names, ok := k.value.([]any)
	if !ok {
		names = []any{k.value}
	}
	for _, name := range names {
		named := typeNames[as[string](k, name, "a type's name or a list of them")]
		if named == 0 {
			k.refuse("names the unknown type %.40q", name)
		}
		types |= named
	}
	if k.sibling("nullable") == true {
		types |= typeNull
	}
	return types
}

func (k keyword) number() *big.Rat {
	value, ok := rational(as[json.Number](k, k.value, "a number"))
	if !ok {
		k.refuse("has too many digits; the limit is %d", maxDigits)
	}
	return value
}

func (k keyword) count() int {
	value := k.number()
	if !value.IsInt() || value.Sign() < 0 {
		k.refuse("must be a whole number, 0 or more")
	}
	if value.Cmp(big.NewRat(unbounded, 1)) > 0 {
		return unbounded
	}
	return int(value.Num().Int64())
}

func (k keyword) subschema() *schema { return k.reader.read(k.value, k.schema.path+"/"+k.name) }

func (k keyword) schemas() (list []*schema) {
	for i, value := range as[[]any](k, k.value, "a list of schemas") {
		list = append(list, k.reader.read(value, k.schema.path+"/"+k.name+"/"+strconv.Itoa(i)))
	}
	if len(list) == 0 && strings.HasSuffix(k.name, "Of") {
		k.refuse("must not be empty")
	}
	return list
}

func (k keyword) reference() *schema {
	target := as[string](k, k.value, "a string")
	pointer, err := url.PathUnescape(target)
	if err != nil || pointer != "#" && !strings.HasPrefix(pointer, "#/") {
		k.refuse("must point into this schema, as #/$defs/name does; %.80q is not fetched or looked up", target)
	}
	if _, _, rebased := k.reader.find(k.schema.path); rebased {
		k.refuse("is not supported below a nested $id")
	}
	value, found, _ := k.reader.find(pointer)
	if !found {
		k.refuse("points to %.80q, which does not exist", target)
	}
	return k.reader.read(value, pointer)
}
