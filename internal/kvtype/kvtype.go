// Package kvtype names the types of KV cache: those that our runtime has, and those
// of other engines, which a plan can size and a server answers with the nearest.
package kvtype

import (
	"fmt"
	"slices"
	"strings"

	"ninferkit/internal/suggest"
)

// Supported are the types that the runtime takes.
var Supported = []string{"bf16", "int8", "fp8", "rk8v4", "rk4v4", "rk4v4-e8"}

// HeadBytes is what the key and the value of one token take in a head of 256 values,
// scales included, for our types and NInfer's.
var HeadBytes = map[string]int64{
	"bf16": 1024, "int8": 528, "fp8": 516, "k8v4": 402, "rk8v4": 400,
	"nvfp4": 288, "rk4v4": 272, "rk4v4-e8": 272, "rk2v4-e8": 208,
}

// bySize matches other engines' types with ours.
var bySize = map[string]string{
	"f16": "bf16", "fp16": "bf16", "q8_0": "int8", "k8v4": "rk8v4",
	"nvfp4": "rk4v4", "rk2v4-e8": "rk4v4", "int4": "rk4v4", "q4_0": "rk4v4",
}

// Check returns an error that names the nearest supported type, unless this is one.
func Check(name string) error {
	if slices.Contains(Supported, name) {
		return nil
	}
	hint := suggest.Hint(name, Supported)
	if nearest, ok := bySize[name]; ok {
		hint = fmt.Sprintf("; the nearest is %q", nearest)
	}
	return fmt.Errorf("the KV type %q is not among %s%s", name, strings.Join(Supported, ", "), hint)
}
