package upgrade

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"ninferkit/format"
	"ninferkit/internal/arch"
)

// A model is what an old file's model_id implies, as the file holds no config.
type model struct {
	id           string
	weights      []string // the weights_id that it was published with
	template     string   // the built-in one that replaces the file's
	proposalRows int64
	configs      map[string]string // by component; a drafter counts only if the file has its objects
}

var models = []model{
	{"qwen3.6-27b", []string{defaultWeights, "nvfp4"}, "qwen3_6", proposalRows, map[string]string{
		arch.ComponentText: denseText, arch.ComponentVision: vision("qwen3_5_vision"), arch.ComponentMTP: denseMTP,
	}},
	{"qwen3.8-27b", []string{defaultWeights, "nvfp4"}, "qwen3_8", proposalRows, map[string]string{
		arch.ComponentText: denseText, arch.ComponentVision: vision("qwen3_5_vision"), arch.ComponentMTP: denseMTP,
		arch.ComponentDFlash2: dflash2,
	}},
	{"qwen3.6-35b-a3b", []string{defaultWeights}, "qwen3_6", proposalRows, map[string]string{
		arch.ComponentText: moeText, arch.ComponentVision: vision("qwen3_5_moe_vision"), arch.ComponentMTP: moeMTP,
		arch.ComponentDFlash: dflash,
	}},
}

const (
	proposalRows = 131072
	normEps      = `"rms_norm_eps": 9.999999974752427e-07`
	denseMTP     = `{"architectures": ["Qwen3_5MTP"]}`
	moeMTP       = `{"architectures": ["Qwen3_5MoeMTP"]}`
	fiveSliding  = `"sliding_attention", "sliding_attention", "sliding_attention", "sliding_attention", "sliding_attention"`
)

var (
	denseText = text("Qwen3_5ForCausalLM", "qwen3_5_text", 5120, 64, 24, 4, 48, `"intermediate_size": 17408`)
	moeText   = text("Qwen3_5MoeForCausalLM", "qwen3_5_moe_text", 2048, 40, 16, 2, 32,
		`"num_experts": 256, "num_experts_per_tok": 8, "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512`)

	dflash = drafter("DFlashDraftModel", 6144, 6, fiveSliding+`, "full_attention"`, 4096,
		`"target_layer_ids": [1, 6, 11, 16, 22, 27, 32, 37], "mask_token_id": 248077`)
	dflash2 = drafter("DFlash2DraftModel", 17408, 5, fiveSliding, 2048,
		`"target_layer_ids": [5, 19, 33, 47, 61], "mask_token_id": 248070,
		"conv_kernel_size": 2, "conv_group_size": 16, "selector_rank": 256, "selector_top_k": 16`)
)

func text(architecture, modelType string, hidden, layers, heads, kvHeads, valueHeads int, ffn string) string {
	period := []string{`"linear_attention"`, `"linear_attention"`, `"linear_attention"`, `"full_attention"`}
	return fmt.Sprintf(`{"architectures": [%q], "model_type": %q, "hidden_size": %d, "vocab_size": 248320,
		"tie_word_embeddings": false, "num_hidden_layers": %d, "layer_types": [%s], "max_position_embeddings": 262144, %s,
		"num_attention_heads": %d, "num_key_value_heads": %d, "head_dim": 256,
		"rope_parameters": {"rope_theta": 10000000.0, "partial_rotary_factor": 0.25, "mrope_section": [11, 11, 10]},
		"linear_num_key_heads": 16, "linear_key_head_dim": 128, "linear_num_value_heads": %d, "linear_value_head_dim": 128,
		"linear_conv_kernel_dim": 4, %s}`,
		architecture, modelType, hidden, layers, strings.Join(slices.Repeat(period, layers/len(period)), ","), normEps, heads, kvHeads, valueHeads, ffn)
}

func vision(modelType string) string {
	return fmt.Sprintf(`{"model_type": %q, "depth": 27, "hidden_size": 1152, "intermediate_size": 4304, "num_heads": 16,
		"patch_size": 16, "temporal_patch_size": 2, "spatial_merge_size": 2, "num_position_embeddings": 2304}`, modelType)
}

func drafter(architecture string, intermediate, layers int, layerTypes string, window int, drafting string) string {
	return fmt.Sprintf(`{"architectures": [%q], "model_type": "qwen3", "intermediate_size": %d,
		"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "num_hidden_layers": %d, %s,
		"rope_parameters": {"rope_theta": 10000000.0}, "max_position_embeddings": 262144,
		"layer_types": [%s], "sliding_window": %d, "dflash_config": {%s}}`,
		architecture, intermediate, layers, normEps, layerTypes, window, drafting)
}

func findModel(known []model, id Identity) (model, error) {
	var names []string
	for _, m := range known {
		if m.id == id.ModelID && slices.Contains(m.weights, id.WeightsID) {
			return m, nil
		}
		names = append(names, fmt.Sprintf("%s (%s)", m.id, strings.Join(m.weights, ", ")))
	}
	return model{}, fmt.Errorf("it holds model %q with weights %q, and old files have no config, so only these can be upgraded: %s; convert the checkpoint again",
		id.ModelID, id.WeightsID, strings.Join(names, ", "))
}

// components returns the model's components in their order, still without resources.
func (m model) components(objects []format.Object) []format.Component {
	list := []format.Component{{Name: arch.ComponentText, Config: json.RawMessage(m.configs[arch.ComponentText]), Proposal: &format.Proposal{Rows: m.proposalRows}}}
	for _, name := range append([]string{arch.ComponentVision, arch.ComponentMTP}, arch.DrafterComponents...) {
		present := slices.ContainsFunc(objects, func(o format.Object) bool { return strings.HasPrefix(o.ID, name+"/") })
		if config, ok := m.configs[name]; ok && (present || !slices.Contains(arch.DrafterComponents, name)) {
			list = append(list, format.Component{Name: name, Config: json.RawMessage(config), Target: arch.ComponentText})
		}
	}
	return list
}
