"""Write what transformers computes from the real checkpoint of `make test-real`.

Usage: python tools/reference/real_model.py testdata/reference/smollm2-135m.safetensors

The file holds a question with its greedy reply, every 32nd logit at each of
their positions, and all logits at the last. The arithmetic is float32 on a CPU.
"""

import sys
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
QUESTION = "Why is the sky blue? Answer in 2 sentences."
REPLY_TOKENS = 48
LOGIT_STRIDE = 32


def main(out: str) -> None:
    tokenizer: Any = AutoTokenizer.from_pretrained(MODEL, revision=REVISION)
    model: Any = AutoModelForCausalLM.from_pretrained(
        MODEL, revision=REVISION, dtype=torch.float32
    )
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": QUESTION}],
        add_generation_prompt=True,
        return_tensors="pt",
    )
    with torch.no_grad():
        ids = model.generate(**prompt, max_new_tokens=REPLY_TOKENS, do_sample=False)
        logits = model(ids).logits[0]
    print(tokenizer.decode(ids[0]))
    tensors = {
        "input_ids": ids[0].to(torch.int32),
        "sampled_logits": logits[:, ::LOGIT_STRIDE].contiguous(),
        "last_logits": logits[-1].clone(),
    }
    save_file(tensors, out)


if __name__ == "__main__":
    main(sys.argv[1])
