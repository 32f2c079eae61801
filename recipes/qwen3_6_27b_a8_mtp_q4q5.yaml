# yaml-language-server: $schema=recipe.schema.json
version: 1
description: Dense Qwen for a 24 GB card, with Q4/Q5 text and MTP layers, a Q6 embedding and head, and 8-bit activations.
extends: qwen3_8_27b_a8_mtp_q4q5
rules:
  - match: text/{token_embedding,output_head}
    format: q6_g64_fp16
