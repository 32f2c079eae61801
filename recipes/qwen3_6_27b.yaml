# yaml-language-server: $schema=recipe.schema.json
version: 1
description: Dense Qwen with Q4/Q5 layers, a Q6 embedding and head, and a Q8 MTP head.
requires: dense
rules:
  - match: text/{token_embedding,output_head}
    format: q6_g64_fp16

  # The mixers are optional because a model need not have layers of both kinds.
  - match: text/layers/*/{attention,gdn}/{query,key}
    optional: true
    format: q4_g64_fp16
  - match: text/layers/*/{attention/{gate,value,output},gdn/{value,z,output}}
    optional: true
    format: q5_g64_fp16
  - match: text/layers/*/gdn/{a,b}_projection
    optional: true
    separate: true

  - match: text/layers/*/mlp/{gate,up}
    format: q4_g64_fp16
  - match: text/layers/*/mlp/down
    format: q5_g64_fp16

  - match: mtp/*
    kind: projection
    format: q8_g32_fp16

  - match: vision/patch_embedding
    format: q6_g64_fp16
  - match: vision/layers/*/{attention/{query,key,value},mlp/fc1}
    format: q4_g64_fp16
  - match: vision/layers/*/{attention/output,mlp/fc2}
    format: q5_g64_fp16
  - match: vision/merger/{fc1,fc2}
    format: q8_g32_fp16
