# yaml-language-server: $schema=recipe.schema.json
version: 1
description: Dense Qwen with Q4/Q5 layers, a Q8 embedding and head, and a Q8 MTP head.
extends: qwen3_6_27b
rules:
  - match: text/{token_embedding,output_head}
    format: q8_g32_fp16
