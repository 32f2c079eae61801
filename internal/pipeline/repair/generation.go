package repair

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"ninferkit/internal/ordered"
)

// checkGeneration makes sure that the model stops at the end of its turn. The
// engine takes stop tokens from the generation config alone.
func (c *checker) checkGeneration() {
	if c.Domain == nil {
		return
	}
	c.edit(Generation, func(config *ordered.Object) {
		value := member(*config, "eos_token_id")
		stops, isList := value.([]any)
		if !isList && value != nil {
			stops = []any{value}
		}
		if slices.ContainsFunc(stops, func(stop any) bool { id, ok := integer(stop); return !ok || id < 0 || id >= int64(c.Domain.Count()) }) {
			c.refuse(Generation, "eos_token_id", value, fmt.Sprintf("one or more token ids below %d", c.Domain.Count()))
			return
		}
		needed := []string{endOfTurn}
		if len(stops) == 0 {
			needed = append(needed, endOfText)
		}
		var added []string
		for _, token := range needed {
			id, known := c.Domain.AddedID(token)
			if number := any(json.Number(fmt.Sprint(id))); known && !slices.Contains(stops, number) {
				stops, added = append(stops, number), append(added, token)
			}
		}
		if len(stops) == 0 {
			c.faultf(Generation, "it has no eos_token_id, and the tokenizer has no %s to stop at", endOfTurn)
		} else if len(added) > 0 {
			config.Set("eos_token_id", stops)
			c.changef(Generation, "added %s to the stop tokens", strings.Join(added, " and "))
		}
	})
}

// integer reads a number that is written without a fraction.
func integer(value any) (int64, bool) {
	number, _ := value.(json.Number)
	n, err := number.Int64()
	return n, err == nil
}
