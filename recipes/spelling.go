package recipes

import (
	"slices"
	"strings"

	"ninferkit/format/quant"
)

// spellings maps, for each key, what people type to the names of the schema.
// The schema stays strict, so that editors complete the full names.
var spellings = map[string]map[string]string{
	"format": {
		"q4": string(quant.Q4), "q5": string(quant.Q5), "q6": string(quant.Q6), "q8": string(quant.Q8), "fp8": string(quant.FP8),
		"bfloat16": string(quant.BF16), "f32": string(quant.FP32), "float32": string(quant.FP32),
	},
	"activation_policy": {
		"a16only": "A16Only", "allowa8": "AllowA8", "allowa4": "AllowA4", "a16": "A16Only", "a8": "AllowA8", "a4": "AllowA4",
	},
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// respell rewrites short names and other cases of a name, before the schema sees them.
func respell(root *node) {
	respellValue(root.field("requires"), "requires")
	for _, rule := range root.field("rules").items() {
		for _, key := range []string{"format", "method", "layout", "kind", "activation_policy"} {
			respellValue(rule.field(key), key)
		}
	}
	respellComponents(root.field("build").field("components"))
	keepDigits(root.field("build"), "")
}

func respellComponents(list *node) {
	items := list.items()
	if list.text() != "" { // as the flag takes them
		for _, name := range strings.SplitN(list.text(), ",", maxFaults) {
			items = append(items, &node{at: list.at, value: name})
		}
	}
	if len(items) > 0 {
		// A list this long is wrong anyway, and the schema seeks repeats in quadratic time.
		list.value = items[:min(len(items), maxFaults)]
	}
	for _, item := range list.items() {
		respellValue(item, "components")
	}
}

func respellValue(n *node, key string) {
	text := strings.ToLower(strings.TrimSpace(n.text()))
	if full, ok := spellings[key][separators.Replace(text)]; ok {
		n.value = full
	} else if text != "" && key != "activation_policy" {
		n.value = text
	}
}

// keepDigits turns numbers back into text where text is meant. YAML takes the
// revision 1234567, and even 12345e7, for a number.
func keepDigits(n *node, key string) {
	if n != nil && n.digits != "" && slices.Contains([]string{"revision", "sha256", "name"}, key) {
		n.value = n.digits
	}
	for name, field := range n.fields() {
		if key == "sha256" {
			name = key
		}
		keepDigits(field, name)
	}
}
