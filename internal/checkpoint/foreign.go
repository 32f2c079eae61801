package checkpoint

import (
	"slices"
	"strings"
)

const supplySafetensors = "supply the model as BF16, F16 or F32 safetensors"

// foreignForm describes the weights among these files if they are in a form
// that cannot be read, and says what to supply instead.
func foreignForm(names []string) string {
	has := func(match func(name, part string) bool, parts ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			return slices.ContainsFunc(parts, func(part string) bool { return match(name, part) })
		})
	}
	switch {
	case has(strings.HasPrefix, "adapter_config.", "adapter_model."):
		return "a LoRA adapter; merge it into its base model and supply the result"
	case has(strings.HasSuffix, ".gguf"):
		return "a GGUF model; " + supplySafetensors
	case has(strings.HasSuffix, ".ninfer"):
		return "a finished artifact; " + supplySafetensors
	case has(strings.HasSuffix, ".bin", ".pt", ".pth"):
		return "a pickled PyTorch model; " + supplySafetensors
	}
	return ""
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
