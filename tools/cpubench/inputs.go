package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"strings"

	"ninferkit/tools/internal/peer"
)

// geometry is the shape of a Llama model, the architecture for which both
// programs do just the same work.
type geometry struct {
	hidden, inner, layers, heads, kvHeads, tokens int
}

var geometries = map[string]geometry{
	// The widths of Qwen3.6-27B, and far more bytes than a cache holds.
	"wide": {hidden: 5120, inner: 17408, layers: 3, heads: 40, kvHeads: 8, tokens: 12288},
	// Those of Qwen3.5-0.8B, at which what surrounds the products counts too.
	"narrow": {hidden: 1024, inner: 3584, layers: 24, heads: 16, kvHeads: 4, tokens: 49152},
}

const (
	contextLength = 32768
	normEpsilon   = 1e-6
)

// recipe is llama_q4q5 with 8-bit activations allowed, which llama.cpp always uses.
const recipe = `version: 1
extends: llama_q4q5
rules:
  - match: text/layers/*
    kind: projection
    activation_policy: AllowA8
`

// ggufNames turns a checkpoint's names into llama.cpp's.
var ggufNames = strings.NewReplacer(
	"model.embed_tokens", "token_embd", "model.norm", "output_norm", "lm_head", "output", "model.layers", "blk",
	"input_layernorm", "attn_norm", "post_attention_layernorm", "ffn_norm",
	"self_attn.q_proj", "attn_q", "self_attn.k_proj", "attn_k", "self_attn.v_proj", "attn_v", "self_attn.o_proj", "attn_output",
	"mlp.gate_proj", "ffn_gate", "mlp.up_proj", "ffn_up", "mlp.down_proj", "ffn_down")

// writeInputs stores the same weights as a checkpoint and as a GGUF file.
func (g geometry) writeInputs(ctx context.Context, model, gguf string) error {
	config, err := json.Marshal(map[string]any{
		"architectures": []string{"LlamaForCausalLM"}, "model_type": "llama", "hidden_act": "silu", "tie_word_embeddings": false,
		"hidden_size": g.hidden, "intermediate_size": g.inner, "num_hidden_layers": g.layers, "vocab_size": g.tokens,
		"num_attention_heads": g.heads, "num_key_value_heads": g.kvHeads,
		"max_position_embeddings": contextLength, "rms_norm_eps": normEpsilon, "rope_theta": 10000,
	})
	if err != nil {
		return err
	}
	return peer.WriteModel(ctx, config, model, func(tensors []peer.Tensor) error {
		for i, t := range tensors {
			tensors[i].Name = ggufNames.Replace(t.Name)
			if len(t.Shape) == 1 { // llama.cpp runs only FP32 norms
				if err := widen(&tensors[i]); err != nil {
					return err
				}
			}
		}
		return peer.WriteGGUF(gguf, peer.Settings{
			"general.architecture": "llama", "tokenizer.ggml.model": "none", "llama.vocab_size": g.tokens,
			"llama.embedding_length": g.hidden, "llama.feed_forward_length": g.inner, "llama.block_count": g.layers,
			"llama.attention.head_count": g.heads, "llama.attention.head_count_kv": g.kvHeads,
			"llama.context_length": contextLength, "llama.attention.layer_norm_rms_epsilon": normEpsilon,
		}, tensors)
	})
}

// widen turns a BF16 tensor into an FP32 one.
func widen(t *peer.Tensor) error {
	words, err := io.ReadAll(t.Data)
	var wide []byte
	for i := 0; i+1 < len(words); i += 2 {
		wide = append(wide, 0, 0, words[i], words[i+1])
	}
	t.FP32, t.Data = true, io.NewSectionReader(bytes.NewReader(wide), 0, int64(len(wide)))
	return err
}
