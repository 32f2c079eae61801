# yaml-language-server: $schema=recipe.schema.json
version: 1
description: Dense Qwen with Q4/Q5 layers, a Q6 embedding and head, and a Q8 MTP head.
extends: qwen_companions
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

build:
  model: Qwen/Qwen3.6-27B@6a9e13bd
  components: [text, vision, mtp]
  resources:
    chat_template.jinja: {builtin: qwen3_6}
  proposal:
    rows: 131072
    # The token ids are copied from this artifact, of which only they are fetched.
    ranking: jgamboa/Qwen3.6-27B-NInfer-4090/qwen3_6_27b_a8_mtpq4q5.ninfer
  name: qwen3.6-27b
  out: qwen3_6_27b.ninfer
