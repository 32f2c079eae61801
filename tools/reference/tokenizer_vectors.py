"""Record how Hugging Face's tokenizers library splits and encodes random text.

The model's vocabulary is tried under each pipeline that internal/tokenizer supports.
The committed vectors come from:

    python tools/reference/tokenizer_vectors.py testdata/models/tiny-dense \
        > internal/tokenizer/testdata/vectors.jsonl

For a larger check, or another vocabulary:

    python tools/reference/tokenizer_vectors.py MODEL --count 5000 > VECTORS
    go test ./internal/tokenizer -run Vectors -args -model MODEL -vectors VECTORS
"""

import argparse
import json
import random
import unicodedata
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

Json = dict[str, Any]

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"

ALPHABETS = [
    "etaoinshrdlu",
    "ABCSTREVMLD",
    "0123456789",
    "\u0663\u0967\u00b2\u00bd\u2167\uff15",  # other numbers
    "    \t\n\r",
    " \u00a0\u2003\u3000\u2028\u0085\x0b\x0c\x1c\u200b\ufeff",  # more or less spaces
    ".,;:!?'\"-_()[]{}<>|/\\#=+*&",
    "\x00\x04\x1b\x7f\u00ad\ufffd\ufdd0",
    "\u00e9\u00fc\u00df\u00f1\u212b\u2126\u0130\u017f\u212a",
    "ae\u0301\u0308\u0323\u0327\u034f",  # combining marks
    "\u043f\u0440\u0438\u0432\u0435\u0442\u03b1\u03b2",
    "\u4f60\u597d\u4e16\u754c\u3042\u304b\u3099\u30ab\uf900\u3002",
    "\ud55c\uae00\u1112\u1161\u11ab",
    "\u0928\u092e\u0938\u094d\u0924\u0947\u093c\u0958",
    "\u0645\u0631\u062d\u0628\u064e\u0651\u05e9\u05c1",
    "\u0e2a\u0e27\u0e31\u0e14\u0e35\u0e48",
    "\U0001f600\U0001f469\u200d\U0001f4bb\ufe0f\u2764\U0001f1eb",
]
WORDS = [
    *["'s", "'T", "'re", "'VE", "'m", "'Ll", "'d", "'\u017f", "'l", " the", "\r\n"],
    *["<|im_start|>", "<|im_end|>", "<think>", "</think>", "<|im_end", "<tts_pad>"],
]
EDGE_CASES = [
    "",
    "a" * 70,
    " " * 33 + "x",
    "a  1  b \n\n  c",
    "e" + "\u0323\u0301" * 20 + "\u1112\u1161\u11ab\u034f",
    "<think>\u0338",  # NFC would join the ">" to the mark
]


def qwen(letters: str, word: str) -> Json:
    """Return a Qwen pipeline whose words are made of the given character classes."""
    pattern = (
        rf"{CONTRACTIONS}|[^\r\n\p{{L}}\p{{N}}]?{word}+|\p{{N}}"
        rf"| ?[^\s{letters}\p{{N}}]+[\r\n]*|{SPACES}"
    )
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}
    return pipeline({"type": "NFC"}, split | {"invert": False}, use_regex=False)


def pipeline(normalizer: Json | None, first: Json, *, use_regex: bool) -> Json:
    """Return the members of tokenizer.json that come before the model."""
    last = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    stages = [first, last | {"use_regex": use_regex}]
    return {
        "normalizer": normalizer,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": stages},
    }


PIPELINES = {
    "qwen3.5": qwen(r"\p{L}\p{M}", r"[\p{L}\p{M}]"),
    "qwen2": qwen(r"\p{L}", r"\p{L}"),
    "smollm2": pipeline(
        None, {"type": "Digits", "individual_digits": True}, use_regex=True
    ),
}


def random_text(rng: random.Random) -> str:
    """Return a few short runs, each from one script or kind of character."""
    runs = []
    for _ in range(rng.randint(1, 12)):
        kind = rng.random()
        if kind < 0.15:
            runs.append(rng.choice(WORDS))
        elif kind < 0.2:
            # Only characters old enough for every library's tables to agree on.
            char = chr(rng.randrange(0x3400))
            runs.append(char if unicodedata.ucd_3_2_0.category(char) != "Cn" else " ")
        else:
            alphabet = rng.choice(ALPHABETS + ALPHABETS[:1] * 3 + ALPHABETS[4:5] * 3)
            runs.append("".join(rng.choices(alphabet, k=rng.randint(1, 5))))
    return "".join(runs)


def load(model: Path, fields: Json) -> Tokenizer:
    """Load a model's tokenizer, with the added tokens of both its files."""
    spec = json.loads((model / "tokenizer.json").read_bytes())
    config = json.loads((model / "tokenizer_config.json").read_bytes())
    added = config["added_tokens_decoder"].items()
    spec["added_tokens"] = [token | {"id": int(key)} for key, token in added]
    return Tokenizer.from_str(json.dumps(spec | fields))


def record(tokenizer: Tokenizer, text: str) -> Json:
    """Return the ids of text, and the length in bytes of each of its words."""
    normalizer = tokenizer.normalizer
    normal = normalizer.normalize_str(text) if normalizer else text
    words = [len(word) for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(normal)]
    return {"text": text, "words": words, "ids": tokenizer.encode(text).ids}


def main() -> None:
    """Print one line for each pipeline, followed by one for each of its texts."""
    parser = argparse.ArgumentParser(description="Record tokenizer test vectors.")
    parser.add_argument("model", type=Path, help="a folder with the tokenizer's files")
    parser.add_argument("--count", type=int, default=100, help="texts per pipeline")
    args = parser.parse_args()

    rng = random.Random(1)
    for name, fields in PIPELINES.items():
        tokenizer = load(args.model, fields)
        texts = EDGE_CASES + [random_text(rng) for _ in range(args.count)]
        lines = [{"pipeline": name, "fields": fields}]
        for line in lines + [record(tokenizer, text) for text in texts]:
            print(json.dumps(line, separators=(",", ":")))


if __name__ == "__main__":
    main()
