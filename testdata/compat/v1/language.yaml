version: 1
description: With parent.yaml, every key of the language.
extends: ./parent.yaml
rules:
  - &coarse
    match: text/layers/*/mlp/{gate,up}
    layers: [0, 1-63]
    format: q4_g64_fp16
    method: grouped_absmax
    parameters: {}
  - <<: *coarse
    match: mtp/layers/?/mlp/[gu]*
    layers: 0
    format: q5
    separate: true
  - match: text/layers/1/attention/output
    when: {source: reference}
    source: reference
    format: q5_g64_fp16
    method: import_encoded
  - match: text/layers/*/attention/[!q]alue
    when: {source: absent}
    format: bf16
  - match: text/layers/0/gdn/output
    source: twin
    format: fp8_e4m3fn_row_bf16
    method: fp8_row_maxabs
    layout: row_scale_v1
  - match: text/layers/0/mlp/down
    rows: [16, 48]
    format: q6_g64_fp16
    layout: auto
  - match: text/layers/*/mlp/*
    kind: quantized
    activation_policy: A8
  - match: text/output_head
    share: text/token_embedding
  - match: text/output_head
    input: mtp/final_hidden
    activation_policy: AllowA4
    auxiliaries: {activation_input_divisor: 2.5}
  - match: mtp/hidden_norm
    share: ./embedding_norm
  - match: text/layers/*/input_norm
    kind: stored
    format: fp32
    method: cast_direct
    group: true
    shape: [2, 64]
  - match: text/layers/*/moe/router
    optional: true
    format: bf16
build:
  sources:
    twin: example/mini@0123abc
    reference: {required: the stored artifact}
  resources:
    chat_template.jinja: {builtin: qwen3_8}
    tokenizer.json:
      from: example/mini/tokenizer.json
      revision: 0123abc
      sha256: 993e4def341979d80873d36efe135c30cfca4c0e995b09ab1a1e9ef7d74bdfb3
    tokenizer_config.json: checkpoint/tokenizer_config.json
    generation_config.json: {required: the checkpoint's own}
    preprocessor_config.json: example/mini/preprocessor_config.json@0123abc
    video_preprocessor_config.json: null
  proposal: false
  name: null
  out: language.ninfer
