package checkpoint

import (
	"slices"
	"strings"
)

// wrappers are what tools put around a model when they save it.
var wrappers = []string{"model", "language_model", "base_model", "module", "_orig_mod"}

// Role returns a tensor's name without its wrappers, so that all spellings of
// one tensor compare equal.
func Role(name string) string {
	for {
		head, rest, found := strings.Cut(name, ".")
		if !found || !slices.Contains(wrappers, head) {
			return name
		}
		name = rest
	}
}

// family returns what the tensors that together hold one weight have in common:
// its codes and scales, or all the experts of a layer, stacked or not.
func family(name string) string {
	name = Role(name)
	if layer, _, ok := strings.Cut(name, ".mlp.experts."); ok {
		return layer + ".mlp.experts"
	}
	module, last := splitName(name)
	if strings.HasPrefix(last, "weight") || last == inputDivisorName {
		return module
	}
	return name
}

func splitName(name string) (module, last string) {
	i := strings.LastIndexByte(name, '.')
	return name[:max(i, 0)], name[i+1:]
}
