package recipes

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ninferkit/format"
	"ninferkit/format/quant"
)

// A rule is one item of a recipe's rules. The exported fields are as written.
type rule struct {
	Match    any    `json:"match"`
	Except   any    `json:"except,omitempty"`
	Layers   any    `json:"layers,omitempty"`
	Kind     string `json:"kind,omitempty"`
	Optional bool   `json:"optional,omitempty"`
	When     *struct {
		Source string `json:"source"`
	} `json:"when,omitempty"`

	Format     quant.Format   `json:"format,omitempty"`
	Method     Method         `json:"method,omitempty"`
	Layout     string         `json:"layout,omitempty"`
	Parameters map[string]any `json:"parameters,omitzero"`
	Source     string         `json:"source,omitempty"`
	Rows       []int64        `json:"rows,omitempty"`

	Input       any           `json:"input,omitempty"`
	Policy      format.Policy `json:"activation_policy,omitempty"`
	Auxiliaries *struct {
		InputDivisor float32 `json:"activation_input_divisor"`
	} `json:"auxiliaries,omitempty"`

	Separate *bool   `json:"separate,omitempty"`
	Group    bool    `json:"group,omitempty"`
	Shape    []int64 `json:"shape,omitempty"`
	Share    string  `json:"share,omitempty"`

	node                 *node
	match, except, input []pattern
	layers               []layerRange
}

// A layerRange includes both ends.
type layerRange struct{ first, last int }

// at returns where the rule gives the first of these keys that it has.
func (r *rule) at(keys ...string) position {
	for _, key := range keys {
		if n := r.node.field(key); n != nil {
			return n.at
		}
	}
	return r.node.at
}

// assigns reports whether the rule says anything about the stored values.
func (r *rule) assigns() bool {
	return r.Format != "" || r.Method != "" || r.Layout != "" || r.Parameters != nil || r.Source != ""
}

func (r *rule) coversLayer(layer int) bool {
	return r.layers == nil || slices.ContainsFunc(r.layers, func(l layerRange) bool { return l.first <= layer && layer <= l.last })
}

// A compiler makes the checks on one file's rules that a schema cannot express.
type compiler struct {
	faults *faults
	*tally
}

// compileRules skips the rules that failed the schema.
func compileRules(list *node, used *tally, faults *faults) []*rule {
	c := compiler{faults, used}
	var rules []*rule
	for _, n := range list.items() {
		if !n.faulty && !faults.full() && used.globs <= maxGlobs {
			rules = append(rules, c.rule(n))
		}
	}
	return rules
}

func (c *compiler) rule(n *node) *rule {
	r := &rule{node: n}
	text, err := json.Marshal(n.plain())
	if err == nil {
		err = json.Unmarshal(text, r)
	}
	if err != nil {
		c.faults.add(n.at, "%v", err)
	}
	r.match = c.patterns(n.field("match"))
	r.except = c.patterns(n.field("except"))
	r.input = c.patterns(n.field("input"))
	r.layers = c.layers(n.field("layers"))
	if r.Rows != nil && r.Rows[0] >= r.Rows[1] {
		c.faults.add(r.at("rows"), "rows [%d, %d] is empty; the end is excluded, so it must be above the beginning", r.Rows[0], r.Rows[1])
	}
	return r
}

func (c *compiler) patterns(list *node) []pattern {
	var patterns []pattern
	for _, n := range list.each() {
		if c.globs > maxGlobs {
			break
		}
		globs, err := expand(n.text(), maxGlobs-c.globs)
		if err != nil {
			c.faults.add(n.at, "pattern %q: %v", n.text(), err)
		}
		if errors.Is(err, errTooManyGlobs) {
			c.globs = maxGlobs + 1 // said once
		}
		c.globs += len(globs)
		patterns = append(patterns, pattern{n.at, globs})
	}
	return patterns
}

func (c *compiler) layers(list *node) []layerRange {
	var ranges []layerRange
	for _, n := range list.each() {
		// The schema has checked that these are short runs of digits.
		ends := strings.Split(fmt.Sprint(n.value), "-")
		first, _ := strconv.Atoi(ends[0])
		last, _ := strconv.Atoi(ends[len(ends)-1])
		if first > last {
			c.faults.add(n.at, "the range %d-%d runs backwards; write %d-%d", first, last, last, first)
		}
		ranges = append(ranges, layerRange{first, last})
	}
	return ranges
}
