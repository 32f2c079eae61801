# yaml-language-server: $schema=recipe.schema.json
version: 1
description: Dense Qwen for a 24 GB card, with Q4/Q5 text and MTP layers, a Q6 embedding and head, and 8-bit activations.
extends: qwen3_8_27b_a8_mtp_q4q5
rules:
  - match: text/{token_embedding,output_head}
    format: q6_g64_fp16
  - match: text/{token_embedding,output_head}
    when: {source: reference}
    method: import_encoded

build:
  model: Qwen/Qwen3.6-27B@6a9e13bd
  sources: null
  components: [text, vision, mtp]
  resources:
    chat_template.jinja: {builtin: qwen3_6}
  name: qwen3.6-27b
  out: qwen3_6_27b_a8_mtpq4q5.ninfer
