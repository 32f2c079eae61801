package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"ninferkit/tools/internal/peer"
)

// ggufSettings are all that llama-quantize looks for. The file is not a model that runs.
var ggufSettings = peer.Settings{
	"general.architecture": "llama", "llama.block_count": 1, "llama.context_length": 4096, "llama.embedding_length": 5120,
	"llama.attention.head_count": 40, "llama.attention.layer_norm_rms_epsilon": 1e-6,
}

// writeInputs stores the same weights as a checkpoint and as a GGUF file, and
// returns their size.
func writeInputs(ctx context.Context, configPath, model, gguf string) (size int64, err error) {
	config, err := shortConfig(configPath)
	if err != nil {
		return 0, err
	}
	err = peer.WriteModel(ctx, config, model, func(tensors []peer.Tensor) error {
		for i, t := range tensors {
			tensors[i].Name, size = fmt.Sprintf("blk.0.tensor%d.weight", i), size+t.Data.Size()
			if len(t.Shape) != 2 { // llama-quantize copies vectors, as convert does
				tensors[i].Shape = []int64{t.Data.Size() / 2}
			}
		}
		return peer.WriteGGUF(gguf, ggufSettings, tensors)
	})
	return size, err
}

// shortConfig keeps a model's widths but only three text layers, and a
// vocabulary that leaves the embeddings about the share they have in the whole.
func shortConfig(from string) ([]byte, error) {
	text, err := os.ReadFile(from)
	if err != nil {
		return nil, fmt.Errorf("%w; run this in a checkout, or give -config", err)
	}
	var config map[string]any
	if err := json.Unmarshal(text, &config); err != nil {
		return nil, fmt.Errorf("%s: %w", from, err)
	}
	model, ok := config["text_config"].(map[string]any)
	if !ok {
		return nil, fmt.Errorf("%s has no text_config; give the config of a Qwen3.5 or 3.6 model", from)
	}
	model["layer_types"] = []string{"linear_attention", "linear_attention", "full_attention"}
	model["num_hidden_layers"], model["mtp_num_hidden_layers"], model["vocab_size"] = 3, 0, 12288
	delete(config, "vision_config")
	return json.Marshal(config)
}
