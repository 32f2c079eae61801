# yaml-language-server: $schema=recipe.schema.json
version: 1
description: Mixture-of-experts Qwen with Q4/Q5 experts, Q8 mixers and embedding, and a Q6 head.
extends: qwen_companions
requires: moe
rules:
  - match: text/token_embedding
    format: q8_g32_fp16
  - match: text/output_head
    format: q6_g64_fp16

  - match: text/layers/*
    kind: projection
    except: ["*/gdn/{a,b}_projection", "*/moe/{router,shared_score}"]
    optional: true # a model without linear layers has no gdn to except
    format: q8_g32_fp16

  - match: text/layers/*/moe/experts/*/{gate,up}
    format: q4_g64_fp16
  - match: text/layers/*/moe/experts/*/down
    format: q5_g64_fp16
  - match: text/layers/*/moe/experts/*/down
    layers: [34, 38, 39]
    optional: true # a smaller model lacks these layers
    format: q6_g64_fp16

build:
  model: Qwen/Qwen3.6-35B-A3B
  sources:
    dflash: z-lab/Qwen3.6-35B-A3B-DFlash
  components: [text, vision, mtp, dflash]
  resources:
    chat_template.jinja: {builtin: qwen3_6}
  proposal:
    rows: 131072
    # NInfer gives this model the 27B's shortlist.
    ranking: jgamboa/Qwen3.6-27B-NInfer-4090/qwen3_6_27b_a8_mtpq4q5.ninfer
  name: qwen3.6-35b-a3b
  out: qwen3_6_35b_a3b.ninfer
