"""Write the perplexities and divergences that transformers gives on overlapping windows.

Usage: python tools/reference/evaluation.py testdata

The two tiny checkpoints share a tokenizer, so models/tiny-moe is compared against
models/tiny-dense, in float32. The figures go to reference/evaluation.json.
"""

import json
import sys
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModelForImageTextToText, AutoTokenizer

CONTEXT = 384
STRIDE = 300
TOKENS = 2033  # the rows behind these are padding


def log_probabilities(folder: Path, ids: Tensor) -> Tensor:
    """Returns a row for each token but the first."""
    model = AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    rows = []
    first, end = 1, min(len(ids), CONTEXT)
    while first < len(ids):
        begin = max(end - CONTEXT, 0)
        logits = model(input_ids=ids[None, begin:end]).logits[0, :, :TOKENS]
        rows.append(logits[first - begin - 1 : -1].double().log_softmax(-1))
        first, end = end, min(len(ids), end + STRIDE)
    return torch.cat(rows)


@torch.no_grad()
def main(testdata: Path) -> None:
    dense, moe = testdata / "models/tiny-dense", testdata / "models/tiny-moe"
    text = (testdata / "reference/tiny-dense/heldout.txt").read_text()
    tokenizer = AutoTokenizer.from_pretrained(dense)
    ids = torch.tensor(tokenizer(text, add_special_tokens=False).input_ids)
    p, q = log_probabilities(dense, ids), log_probabilities(moe, ids)
    divergence = (p.exp() * (p - q)).sum(-1)
    figures = {
        "context": CONTEXT,
        "stride": STRIDE,
        "scored_tokens": len(p),
        "perplexity": (-q.gather(1, ids[1:, None]).mean()).exp().item(),
        "reference_perplexity": (-p.gather(1, ids[1:, None]).mean()).exp().item(),
        "mean_kld": divergence.mean().item(),
        "p99_kld": divergence.quantile(0.99).item(),
        "max_kld": divergence.max().item(),
        "top1_agreement": (p.argmax(-1) == q.argmax(-1)).double().mean().item(),
    }
    out = testdata / "reference/evaluation.json"
    out.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
