version: 1
description: The edits behind NInfer's dense-edits artifact.
rules:
  - match: text/layers/3/attention/{query,key,gate,value}
    format: fp8_e4m3fn_row_bf16
    activation_policy: AllowA8
  - match: text/layers/0/mlp/down
    rows: [32, 96]
    format: q8_g32_fp16
  - match: text/layers/1/mlp/up
    format: q6_g64_fp16
  - match: text/layers/[01]/gdn/output
    format: bf16
    method: cast_direct
  - match: text/layers/2/mlp/gate
    separate: true
  - match: [text/layers/2/gdn/b_projection, text/layers/2/gdn/a_projection]
    group: true
  - match: text/*/input_norm
    group: true
    shape: [4, 128]
  - match: mtp/final_norm
    share: text/final_norm
  - match: text/output_head
    input: mtp/final_hidden
    activation_policy: AllowA8
    auxiliaries: {activation_input_divisor: 2.5}
  - match: proposal/head
    format: q8_g32_fp16
