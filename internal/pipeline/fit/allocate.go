// Package fit decides which format each object gets under a limit on their total
// size, and writes that down as a recipe.
//
// It takes the harm of several objects to be the sum of their harms, which holds
// while each is small. It reads no files.
package fit

import (
	"slices"

	"ninferkit/format/quant"
	"ninferkit/recipes"
)

// Formats are those that an object may be given, from the smallest.
var Formats = []quant.Format{quant.Q4, quant.Q5, quant.Q6, quant.Q8}

// A Unit is parameters that share an object, and so a format.
type Unit struct {
	Parameters []string
	Method     recipes.Method
	Options    []Option // from the smallest; at least one
}

// An Option is one way to store a unit.
type Option struct {
	Format quant.Format
	Bytes  int64
	Harm   float64
}

// Allocate returns an option for each unit. It starts from the smallest, and
// keeps taking the step that removes the most harm for each byte until none fits
// into so many spare bytes.
func Allocate(units []Unit, spare int64) []Option {
	chosen := make([]Option, len(units))
	for i, u := range units {
		chosen[i] = u.Options[0]
	}
	for {
		unit, step, bestGain := -1, Option{}, 0.0
		for i, u := range units {
			for _, o := range u.Options {
				if extra := o.Bytes - chosen[i].Bytes; extra > 0 && extra <= spare {
					if gain := (chosen[i].Harm - o.Harm) / float64(extra); gain > bestGain {
						unit, step, bestGain = i, o, gain
					}
				}
			}
		}
		if unit < 0 {
			return chosen
		}
		spare, chosen[unit] = spare-(step.Bytes-chosen[unit].Bytes), step
	}
}

// Keep drops the options whose format is not listed.
func (u *Unit) Keep(formats []quant.Format) {
	u.Options = slices.DeleteFunc(u.Options, func(o Option) bool { return !slices.Contains(formats, o.Format) })
}
