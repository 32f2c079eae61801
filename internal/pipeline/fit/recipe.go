package fit

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ninferkit/format/quant"
	"ninferkit/recipes"
)

var (
	layerNumber = regexp.MustCompile(`/layers/(\d+)/`)
	anyNumber   = regexp.MustCompile(`/\d+/`)
)

// Class returns the unit's parameters with * for the numbers of layers and
// experts, as a YAML list of patterns. Units of one class play the same part.
func (u *Unit) Class() string {
	var patterns []string
	for _, name := range u.Parameters {
		if pattern := anyNumber.ReplaceAllString(name, "/*/"); !slices.Contains(patterns, pattern) {
			patterns = append(patterns, pattern)
		}
	}
	return "[" + strings.Join(patterns, ", ") + "]"
}

// A rule gives some layers of a class one format.
type rule struct {
	class  string
	format quant.Format
	method recipes.Method
}

// Recipe returns the text of a recipe that extends another and gives each unit
// its chosen format.
func Recipe(extends, description string, units []Unit, chosen []Option) []byte {
	var rules []rule
	layers, rank := map[rule][]int{}, map[string]int{}
	for i, u := range units {
		r := rule{u.Class(), chosen[i].Format, u.Method}
		if !slices.Contains(rules, r) {
			rules, rank[r.class] = append(rules, r), cmp.Or(rank[r.class], len(rules)+1)
		}
		if found := layerNumber.FindStringSubmatch(u.Parameters[0]); found != nil {
			layer, _ := strconv.Atoi(found[1]) // the architecture has printed it
			layers[r] = append(layers[r], layer)
		}
	}
	slices.SortStableFunc(rules, func(a, b rule) int { return cmp.Or(rank[a.class]-rank[b.class], a.format.Bits()-b.format.Bits()) })
	text := fmt.Appendf(nil, "version: 1\ndescription: %q\nextends: %q\nrules:\n", description, extends)
	for _, r := range rules {
		text = fmt.Appendf(text, "  - match: %s\n", r.class)
		if layers[r] != nil {
			text = fmt.Appendf(text, "    layers: [%s]\n", spellRanges(layers[r]))
		}
		text = fmt.Appendf(text, "    format: %s\n", r.format)
		if r.method != recipes.GroupedAbsmax {
			text = fmt.Appendf(text, "    method: %s\n", r.method)
		}
	}
	return text
}

func spellRanges(numbers []int) string {
	slices.Sort(numbers)
	var ranges []string
	for len(numbers) > 0 {
		run := 1
		for run < len(numbers) && numbers[run] <= numbers[run-1]+1 {
			run++
		}
		spelled := strconv.Itoa(numbers[0])
		if numbers[run-1] > numbers[0] {
			spelled += "-" + strconv.Itoa(numbers[run-1])
		}
		ranges, numbers = append(ranges, spelled), numbers[run:]
	}
	return strings.Join(ranges, ", ")
}
