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

// foreignMarks are segments of tensor names that give away a form of weights
// that cannot be read.
var foreignMarks = map[string]string{
	"qweight":             "GPTQ or AWQ integers",
	"weight_zero_point":   "integers with zero points",
	"weight_shape":        "compressed-tensors integers",
	"weight_scale_2":      "ModelOpt's NVFP4",
	"pre_quant_scale":     "ModelOpt's AWQ",
	"quant_state":         "bitsandbytes 4-bit codes",
	"SCB":                 "bitsandbytes 8-bit codes",
	"biases":              "MLX integers",
	"trellis":             "EXL3 codes",
	"gate_up_proj_blocks": "MXFP4",
	"lora_A":              "a LoRA adapter that has not been merged",
}

// foreignTensor returns the first of these tensors whose name marks such a form.
func foreignTensor(names []string) (name, form string) {
	for _, name := range names {
		for segment := range strings.SplitSeq(name, ".") {
			if form := foreignMarks[segment]; form != "" {
				return name, form
			}
		}
	}
	return "", ""
}
