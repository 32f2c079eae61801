# yaml-language-server: $schema=recipe.schema.json
version: 1
description: Ornith-1.5-35B-A3B with its own MTP head and vision tower, a DFlash drafter, and Qwen's tokenizer and template.
extends: qwen3_6_35b_a3b

# No hash is given here, as none has been confirmed. Build once with --lock FILE
# to record every revision and SHA-256, and from then on with --locked.
build:
  model: {required: the BF16 checkpoint of Ornith-1.5-35B-A3B}
  sources:
    dflash: {required: a DFlash drafter for Ornith-1.5-35B-A3B}
  components: [text, vision, mtp, dflash]
  resources:
    tokenizer.json: Qwen/Qwen3.6-35B-A3B/tokenizer.json
    tokenizer_config.json: Qwen/Qwen3.6-35B-A3B/tokenizer_config.json
    chat_template.jinja: Qwen/Qwen3.6-35B-A3B/chat_template.jinja
  name: ornith-1.5-35b-a3b
  out: ornith_1_5_35b_a3b.ninfer
