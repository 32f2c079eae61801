package model

import (
	"math"

	"ninferkit/format"
	"ninferkit/internal/arch"
)

// An extent counts the values of a binding, and those of the objects that they come from.
type extent struct{ values, stored int64 }

func extents(directory *format.Directory) map[string]extent {
	elements := make(map[string]int64, len(directory.Objects))
	for _, object := range directory.Objects {
		elements[object.ID] = object.Elements()
	}
	sum := func(a, b int64) int64 { return a + min(b, math.MaxInt64-a) }
	byName, lastUser := make(map[string]extent, len(directory.Bindings)), map[string]string{}
	for _, binding := range directory.Bindings {
		e := extent{elements[binding.Object], elements[binding.Object]}
		for _, part := range binding.Parts {
			if e.values = sum(e.values, part.End-part.Begin); lastUser[part.Object] != binding.Name {
				e.stored, lastUser[part.Object] = sum(e.stored, elements[part.Object]), binding.Name
			}
		}
		byName[binding.Name] = e
	}
	return byName
}

// WeightBytes returns the stored size of the weights that config describes: the
// least that a device which copies them must have free.
func WeightBytes(directory *format.Directory, config *arch.Model) (total int64) {
	wanted, objects := map[string]bool{}, map[string]bool{}
	for _, p := range config.Parameters() {
		wanted[p.Name] = p.Inputs != nil || p.Name == "text/token_embedding"
	}
	for _, binding := range directory.Bindings {
		if wanted[binding.Name] {
			objects[binding.Object] = true
			for _, part := range binding.Parts {
				objects[part.Object] = true
			}
		}
	}
	for _, object := range directory.Objects {
		if objects[object.ID] {
			total += object.Bytes
		}
	}
	return total
}
