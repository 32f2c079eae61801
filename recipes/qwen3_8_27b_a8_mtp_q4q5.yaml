# yaml-language-server: $schema=recipe.schema.json
version: 1
description: qwen3_8_27b_a8, with the MTP layer in Q4/Q5 too.
extends: qwen3_8_27b_a8
rules:
  # This splits MTP attention into two objects, which NInfer's RTX 4090 fork
  # runs and NInfer itself does not.
  - match: mtp/layers/0/{attention/{query,key},mlp/{gate,up}}
    format: q4_g64_fp16
  - match: mtp/layers/0/{attention/{gate,value,output},mlp/down}
    format: q5_g64_fp16

build:
  out: qwen3_8_27b_a8_mtpq4q5.ninfer
