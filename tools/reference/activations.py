"""Write fingerprints of the input of each projection, as transformers computes it.

Usage: python tools/reference/activations.py testdata

Both tiny checkpoints read the first tokens of the held-out text, as two sequences.
reference/activations.json gets the sequences, and for each activation x its tokens,
the sum of |x|^2, and the sum of (x . r)^2 with r[i] = cos(i^2).
"""

import json
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import silu
from transformers import AutoModelForImageTextToText, AutoTokenizer

LENGTHS = [150, 70]
INPUTS = {
    "self_attn.q_proj": "mixer_input",
    "self_attn.o_proj": "attention/gated_output",
    "linear_attn.in_proj_qkv": "mixer_input",
    "linear_attn.out_proj": "gdn/gated_output",
    "mlp": "ffn_input",
    "mlp.down_proj": "mlp/product",
    "mlp.shared_expert.down_proj": "moe/shared/product",
}


def fingerprint(x: Tensor) -> dict[str, float]:
    r = torch.arange(x.shape[1]).double().square().cos()
    return {
        "tokens": len(x),
        "squares": float(f"{x.square().sum():.7g}"),
        "along": float(f"{(x @ r).square().sum():.7g}"),
    }


def trace(folder: Path, sequences: list[Tensor]) -> dict[str, dict[str, float]]:
    model = AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    seen: dict[str, list[Tensor]] = defaultdict(list)

    def keep(name: str) -> Callable[[nn.Module, tuple[Tensor, ...]], None]:
        return lambda _, args: seen[name].append(args[0].flatten(0, -2).double())

    def keep_products(prefix: str) -> Callable[[nn.Module, tuple[Tensor, ...]], None]:
        def hook(experts: nn.Module, args: tuple[Tensor, ...]) -> None:
            x, chosen = args[:2]
            for e, weight in enumerate(experts.get_parameter("gate_up_proj")):
                gate, up = (x[(chosen == e).any(-1)] @ weight.T).chunk(2, -1)
                if len(gate):
                    name = f"{prefix}moe/experts/{e}/product"
                    seen[name].append((silu(gate) * up).double())

        return hook

    model.lm_head.register_forward_pre_hook(keep("text/final_hidden"))
    for i, layer in enumerate(model.model.language_model.layers):
        prefix = f"text/layers/{i}/"
        for name, module in layer.named_modules():
            if name in INPUTS:
                module.register_forward_pre_hook(keep(prefix + INPUTS[name]))
            elif name == "mlp.experts":
                module.register_forward_pre_hook(keep_products(prefix))
    for ids in sequences:
        model(input_ids=ids[None])
    return {name: fingerprint(torch.cat(seen[name])) for name in sorted(seen)}


@torch.no_grad()
def main(testdata: Path) -> None:
    text = (testdata / "reference/tiny-dense/heldout.txt").read_text()
    tokenizer = AutoTokenizer.from_pretrained(testdata / "models/tiny-dense")
    ids = torch.tensor(tokenizer(text, add_special_tokens=False).input_ids)
    sequences = list(ids[: sum(LENGTHS)].split(LENGTHS))
    figures = {
        "sequences": [sequence.tolist() for sequence in sequences],
        "models": {
            name: trace(testdata / "models" / name, sequences)
            for name in ("tiny-dense", "tiny-moe")
        },
    }
    (testdata / "reference/activations.json").write_text(json.dumps(figures) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
