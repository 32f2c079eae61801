// Package fit decides which format each object gets under a limit on their total
// size, and writes that down as a recipe.
//
// It takes the harm of several objects to be the sum of their harms, which holds
// while each is small. It reads no files.
package fit

import (
	"cmp"
	"container/heap"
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
	chosen, queue := make([]Option, len(units)), new(steps)
	offer := func(unit int) {
		if s := bestStep(units[unit], chosen[unit], spare); s.gain > 0 {
			s.unit = unit
			heap.Push(queue, s)
		}
	}
	for i, u := range units {
		chosen[i] = u.Options[0]
		offer(i)
	}
	// A step that no longer fits only hides a worse one of its unit.
	for queue.Len() > 0 {
		s := heap.Pop(queue).(step)
		if extra := s.Bytes - chosen[s.unit].Bytes; extra <= spare {
			spare, chosen[s.unit] = spare-extra, s.Option
		}
		offer(s.unit)
	}
	return chosen
}

// A step gives a unit a larger option.
type step struct {
	Option
	unit int
	gain float64 // in harm for each byte
}

func bestStep(u Unit, from Option, spare int64) (best step) {
	for _, o := range u.Options {
		if extra := o.Bytes - from.Bytes; extra > 0 && extra <= spare {
			if gain := (from.Harm - o.Harm) / float64(extra); gain > best.gain {
				best = step{Option: o, gain: gain}
			}
		}
	}
	return best
}

// steps is a heap with the greatest gain on top, and among equals the first unit.
type steps []step

func (s steps) Len() int { return len(s) }
func (s steps) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(s[j].gain, s[i].gain), s[i].unit-s[j].unit) < 0
}
func (s steps) Swap(i, j int) { s[i], s[j] = s[j], s[i] }
func (s *steps) Push(x any)   { *s = append(*s, x.(step)) }

func (s *steps) Pop() (last any) {
	*s, last = (*s)[:len(*s)-1], (*s)[len(*s)-1]
	return last
}

// Keep drops the options whose format is not listed.
func (u *Unit) Keep(formats []quant.Format) {
	u.Options = slices.DeleteFunc(u.Options, func(o Option) bool { return !slices.Contains(formats, o.Format) })
}
