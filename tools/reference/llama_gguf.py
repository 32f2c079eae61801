"""Write a Llama-architecture checkpoint with SmolLM2's tokenizer as a BF16 GGUF file.

docs/quality.md compares llama.cpp's quantization of that file with our methods.
Needs the packages gguf, safetensors and torch.

    python llama_gguf.py CHECKPOINT OUT.gguf
"""

import json
import sys
from pathlib import Path

import gguf
import torch
from safetensors.torch import load_file


def add_geometry(writer: gguf.GGUFWriter, config: dict) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict) -> None:
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [kinds.CONTROL if t in special else kinds.NORMAL for t in tokens]
    )
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_add_bos_token(False)


def add_tensors(writer: gguf.GGUFWriter, config: dict, tensors: dict) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, values in tensors.items():
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbouring rows, and transformers rows half a head apart.
            values = values.unflatten(0, (-1, 2, half)).transpose(1, 2).flatten(0, 2)
        stored = names.get_name(name, try_suffixes=(".weight",))
        if values.dim() == 1:
            writer.add_tensor(stored, values.float().numpy())
        else:
            words = values.contiguous().view(torch.uint8).numpy()
            writer.add_tensor(stored, words, raw_dtype=gguf.GGMLQuantizationType.BF16)


def main(checkpoint: Path, out: str) -> None:
    config = json.loads((checkpoint / "config.json").read_text(encoding="utf-8"))
    writer = gguf.GGUFWriter(out, "llama")
    add_geometry(writer, config)
    add_tokenizer(
        writer, json.loads((checkpoint / "tokenizer.json").read_text(encoding="utf-8"))
    )
    add_tensors(writer, config, load_file(checkpoint / "model.safetensors"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
