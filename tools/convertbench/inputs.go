package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"ninferkit/internal/checkpoint"
	"ninferkit/internal/checkpoint/synth"
)

// writeInputs stores the same weights as a checkpoint and as a GGUF file, and
// returns their size.
func writeInputs(ctx context.Context, config, model, gguf string) (int64, error) {
	shortConfig := model + ".json"
	if err := writeShortConfig(config, shortConfig); err != nil {
		return 0, err
	}
	random, err := synth.Open(shortConfig, 0)
	if err != nil {
		return 0, err
	}
	if err := random.Write(ctx, model, nil); err != nil {
		return 0, err
	}
	stored, err := checkpoint.Open(model)
	if err != nil {
		return 0, err
	}
	defer stored.Close()
	if _, err := stored.Load(ctx, nil); err != nil {
		return 0, err
	}
	var tensors []*checkpoint.Tensor
	var size int64
	for _, name := range stored.TensorNames() {
		t, err := stored.Tensor(name)
		if err != nil {
			return 0, err
		}
		tensors, size = append(tensors, t), size+t.Data.Size()
	}
	file, err := os.Create(gguf)
	if err != nil {
		return 0, err
	}
	// Synced, so that writing it back does not fall into a timed run.
	return size, errors.Join(writeGGUF(file, tensors), file.Sync(), file.Close())
}

// writeShortConfig keeps a model's widths but only three text layers, and a
// vocabulary that leaves the embeddings about the share they have in the whole.
func writeShortConfig(from, to string) error {
	text, err := os.ReadFile(from)
	if err != nil {
		return fmt.Errorf("%w; run this in a checkout, or give -config", err)
	}
	var config map[string]any
	if err := json.Unmarshal(text, &config); err != nil {
		return fmt.Errorf("%s: %w", from, err)
	}
	model, ok := config["text_config"].(map[string]any)
	if !ok {
		return fmt.Errorf("%s has no text_config; give the config of a Qwen3.5 or 3.6 model", from)
	}
	model["layer_types"] = []string{"linear_attention", "linear_attention", "full_attention"}
	model["num_hidden_layers"], model["mtp_num_hidden_layers"], model["vocab_size"] = 3, 0, 12288
	delete(config, "vision_config")
	if text, err = json.Marshal(config); err != nil {
		return err
	}
	return os.WriteFile(to, text, 0o666)
}
