"""Write what DFlash2 drafts, computed in plain float64 PyTorch.

Usage: python tools/reference/dflash2.py testdata

The drafter is models/tiny-dense-dflash2, whose weights are random. The target's
layer outputs are those that transformers gave for the case text_function.
reference/dflash2.safetensors gets `anchors`, the indices of some of its tokens,
the `drafts` that follow each, and the `logits` of the last block.
"""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import pad, silu

CASE = "text_function/"
DRAFTS = 7
TOKENS = 2033  # the rows behind these are padding
# At its stored size the selector changes no draft, so the test raises it alike.
SELECTOR_GAIN = 256


def load(*paths: Path) -> dict[str, Tensor]:
    return {
        name: tensor.double() if tensor.is_floating_point() else tensor.long()
        for path in paths
        for name, tensor in load_file(path).items()
    }


class Drafter:
    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_text())
        self.own = self.config["dflash_config"]
        self.weights = load(folder / "model.safetensors")
        self.weights["candidate_selector.hidden_projection.weight"] *= SELECTOR_GAIN

    def linear(self, name: str, x: Tensor) -> Tensor:
        return x @ self.weights[name + ".weight"].T

    def norm(self, name: str, x: Tensor) -> Tensor:
        square = x.square().mean(-1, keepdim=True) + self.config["rms_norm_eps"]
        return x * torch.rsqrt(square) * self.weights[name + ".weight"]

    def heads(self, name: str, x: Tensor) -> Tensor:
        """Returns [heads, tokens, size], with a copy for each query head."""
        y = self.linear(name, x).view(len(x), -1, self.config["head_dim"])
        copies = self.config["num_attention_heads"] // y.shape[1]
        return y.repeat_interleave(copies, dim=1).transpose(0, 1)

    def rope(self, x: Tensor, indices: Tensor) -> Tensor:
        half = x.shape[-1] // 2
        theta = self.config["rope_parameters"]["rope_theta"]
        angles = indices[:, None] * theta ** (-torch.arange(half).double() / half)
        turned = torch.complex(x[..., :half], x[..., half:]) * torch.exp(1j * angles)
        return torch.cat([turned.real, turned.imag], -1)

    def attend(self, layer: int, context: Tensor, x: Tensor) -> Tensor:
        own = f"layers.{layer}.self_attn."
        seen = torch.cat([context, x])
        keys = torch.arange(len(seen))
        queries = keys[len(context) :]
        q = self.rope(self.norm(own + "q_norm", self.heads(own + "q_proj", x)), queries)
        k = self.rope(self.norm(own + "k_norm", self.heads(own + "k_proj", seen)), keys)
        scores = q @ k.transpose(1, 2) / q.shape[-1] ** 0.5
        if self.config["layer_types"][layer] == "sliding_attention":
            far = (queries[:, None] - keys).abs() >= self.config["sliding_window"]
            scores = scores.masked_fill(far, -torch.inf)
        mixed = scores.softmax(-1) @ self.heads(own + "v_proj", seen)
        return self.linear(own + "o_proj", mixed.transpose(0, 1).flatten(1))

    def mlp(self, layer: int, x: Tensor) -> Tensor:
        own = f"layers.{layer}.mlp."
        gate, up = self.linear(own + "gate_proj", x), self.linear(own + "up_proj", x)
        return self.linear(own + "down_proj", silu(gate) * up)

    def kernels(self, name: str, n: Tensor) -> Tensor:
        """Returns [side, tap, column, channel]."""
        base = self.weights[name + ".base_kernel"]
        dynamic = self.linear(name + ".kernel_projection", n)
        dynamic = dynamic.view(len(n), 2, base.shape[1], -1).permute(1, 2, 0, 3)
        spread = dynamic.repeat_interleave(self.own["conv_group_size"], dim=-1)
        return base[:, :, None] + spread

    def block(self, features: Tensor, x: Tensor) -> Tensor:
        context = self.norm("hidden_norm", self.linear("fc", features))
        for layer in range(self.config["num_hidden_layers"]):
            own = f"layers.{layer}."
            n = self.norm(own + "input_layernorm", x)
            before, after = self.kernels(own + "attention_conv", n)
            x = x + convolve(after, self.attend(layer, context, convolve(before, n)))
            n = self.norm(own + "post_attention_layernorm", x)
            before, after = self.kernels(own + "mlp_conv", n)
            x = x + convolve(after, self.mlp(layer, convolve(before, n)))
        return self.norm("norm", x)[1:]

    def walk(self, anchor: int, hidden: Tensor, logits: Tensor) -> list[int]:
        own = "candidate_selector."
        path = [anchor]
        for h, column in zip(self.linear(own + "hidden_projection", hidden), logits):
            best, ids = column[:TOKENS].topk(self.own["selector_top_k"])
            query = self.weights[own + "predecessor_codebook"][path[-1]] * h
            scores = best + self.weights[own + "successor_codebook"][ids] @ query
            path.append(int(ids[scores.argmax()]))
        return path[1:]


def convolve(kernel: Tensor, x: Tensor) -> Tensor:
    earlier = [pad(x, (0, 0, tap, 0))[: len(x)] for tap in range(len(kernel))]
    return (kernel * torch.stack(earlier)).sum(0)


def main(testdata: Path) -> None:
    drafter = Drafter(testdata / "models/tiny-dense-dflash2")
    target = load(*(testdata / "models/tiny-dense").glob("*.safetensors"))
    trace = load(testdata / "reference/tiny-dense/tensors.safetensors")
    ids = trace[CASE + "input_ids"].tolist()
    taps = [trace[f"{CASE}layer.{i}.output"] for i in drafter.own["target_layer_ids"]]
    features = torch.cat(taps, dim=1)
    embedding = target["model.language_model.embed_tokens.weight"]

    anchors = list(range(len(ids) - 1, 0, -5))[::-1]
    drafts, moved = [], 0
    for anchor in anchors:
        tokens = [ids[anchor]] + [drafter.own["mask_token_id"]] * DRAFTS
        hidden = drafter.block(features[:anchor], embedding[tokens])
        logits = hidden @ target["lm_head.weight"].T
        drafts.append(drafter.walk(ids[anchor], hidden, logits))
        moved += int((torch.tensor(drafts[-1]) != logits[:, :TOKENS].argmax(-1)).sum())
    print(f"anchors {anchors}: the selector changed {moved} drafts")
    tensors = {
        "anchors": torch.tensor(anchors, dtype=torch.int32),
        "drafts": torch.tensor(drafts, dtype=torch.int32),
        "logits": logits.float(),
    }
    save_file(tensors, testdata / "reference/dflash2.safetensors")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
