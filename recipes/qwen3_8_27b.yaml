# yaml-language-server: $schema=recipe.schema.json
version: 1
description: Dense Qwen with Q4/Q5 layers, a Q8 embedding and head, and a Q8 MTP head.
extends: qwen3_6_27b
rules:
  - match: text/{token_embedding,output_head}
    format: q8_g32_fp16

build:
  model: null # give the BF16 checkpoint of Qwen3.8-27B with --model, and add --build
  sources:
    dflash2: z-lab/Qwen3.8-27B-DFlash2@50307d4c
  components: [text, vision, mtp, dflash2]
  resources:
    chat_template.jinja: {builtin: qwen3_8}
  name: qwen3.8-27b
  out: qwen3_8_27b.ninfer
