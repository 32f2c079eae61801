# yaml-language-server: $schema=recipe.schema.json
version: 1
description: Llama-architecture models with Q4/Q5 layers and a Q8 embedding and head.
requires: dense
rules:
  - match: text/{token_embedding,output_head}
    format: q8_g32_fp16
  - match: text/layers/*/{attention/{query,key},mlp/{gate,up}}
    format: q4_g64_fp16
  - match: text/layers/*/{attention/{value,output},mlp/down}
    format: q5_g64_fp16
