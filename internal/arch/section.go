package arch

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"

	"ninferkit/internal/ordered"
)

// A section is one JSON object of a config. Its getters record a fault and
// return a harmless value, so that one pass finds every fault.
type section struct {
	path   string // such as "text_config."
	values ordered.Object
	faults *[]error
}

func (s section) err() error { return errors.Join(*s.faults...) }

func (s section) fail(key, message string, args ...any) {
	*s.faults = append(*s.faults, fmt.Errorf("%s%s %w", s.path, key, fmt.Errorf(message, args...)))
}

// require checks a relation between values. It stays silent after a fault,
// because the values may then be stand-ins.
func (s section) require(holds bool, key, message string, args ...any) {
	if !holds && len(*s.faults) == 0 {
		s.fail(key, message, args...)
	}
}

// get returns nil for a key that is absent or null.
func (s section) get(key string) any {
	value, _ := s.values.Get(key)
	return value
}

func (s section) has(key string) bool { return s.get(key) != nil }

// child returns the object under key, which is empty if absent or null.
func (s section) child(key string) section {
	object, ok := s.get(key).(ordered.Object)
	if !ok && s.has(key) {
		s.fail(key, "must be an object, not %s", spell(s.get(key)))
	}
	return section{path: s.path + key + ".", values: object, faults: s.faults}
}

// count returns a required integer in 1..limit.
func (s section) count(key string, limit int) int {
	if !s.has(key) {
		s.fail(key, "is missing")
	}
	return s.countOr(key, limit, 1)
}

func (s section) countOr(key string, limit, fallback int) int {
	if !s.has(key) {
		return fallback
	}
	n, ok := integer(s.get(key))
	if !ok || n < 1 || n > limit {
		s.fail(key, "must be an integer from 1 to %d, not %s", limit, spell(s.get(key)))
		return 1
	}
	return n
}

// index returns a required integer from 0 up to, but excluding, limit.
func (s section) index(key string, limit int) int {
	n, ok := integer(s.get(key))
	if !ok || n < 0 || n >= limit {
		s.fail(key, "must be an integer from 0 to %d, not %s", limit-1, spell(s.get(key)))
		return 0
	}
	return n
}

// real returns a positive number, rounded to binary32 as the engine holds it.
func (s section) real(key string, fallback float32) float32 {
	value, present := s.values.Get(key)
	if !present {
		return fallback
	}
	x, ok := number(value)
	if !ok || x > math.MaxFloat32 || float32(x) <= 0 {
		s.fail(key, "must be a number above 0 that fits in 32 bits, not %s", spell(value))
		return fallback
	}
	return float32(x)
}

func (s section) flag(key string, fallback bool) bool {
	value, present := s.values.Get(key)
	if !present {
		return fallback
	}
	b, ok := value.(bool)
	if !ok {
		s.fail(key, "must be true or false, not %s", spell(value))
	}
	return b
}

// fixed refuses every value of an optional key but one, given as JSON text.
func (s section) fixed(key, want string) {
	if value, present := s.values.Get(key); present && !same(value, json.Number(want)) && spell(value) != want {
		s.fail(key, "is %s, which is %w; it must be %s", spell(value), ErrUnsupported, want)
	}
}

// rope merges the two objects in which configs describe rotary positions, and
// refuses every kind of scaling.
func (s section) rope() section {
	merged := section{path: s.path + "rope_parameters.", faults: s.faults}
	for _, key := range []string{"rope_scaling", "rope_parameters"} {
		part := s.child(key)
		part.fixed("type", `"default"`)
		part.fixed("rope_type", `"default"`)
		part.fixed("factor", "1")
		for _, name := range []string{"rope_theta", "partial_rotary_factor", "mrope_section", "mrope_interleaved"} {
			value, present := part.values.Get(name)
			if !present {
				continue
			}
			if earlier, both := merged.values.Get(name); both && !same(earlier, value) {
				part.fail(name, "is %s, but rope_scaling has %s", spell(value), spell(earlier))
			}
			merged.values.Set(name, value)
		}
	}
	return merged
}

func integer(value any) (int, bool) {
	text, _ := value.(json.Number)
	n, err := strconv.Atoi(string(text))
	return n, err == nil
}

func number(value any) (float64, bool) {
	text, _ := value.(json.Number)
	x, err := text.Float64()
	return x, err == nil
}

// same compares two JSON values, numbers by value.
func same(a, b any) bool {
	x, aIsNumber := number(a)
	y, bIsNumber := number(b)
	if aIsNumber || bIsNumber {
		return aIsNumber && bIsNumber && x == y
	}
	return spell(a) == spell(b)
}

// spell returns a value as JSON text short enough for a message.
func spell(value any) string {
	text, err := ordered.Marshal(value)
	if err != nil {
		return fmt.Sprintf("%.80v", value)
	}
	return fmt.Sprintf("%.80s", text)
}
