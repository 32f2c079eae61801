# Which engines run which artifacts. docs/inspect.md explains the keys.
#
# The rules for NInfer come from reading its source at commit 672c0eb8, and those
# for its fork, JGamboa/ninfer-4090-windows, at 9e4d2928. Neither was run.

engines:
  - id: ninfer
    title: NInfer
    formats: &formats [bf16, fp32, int32, q4, q5, q6, q8, fp8, nvfp4]
  - id: ninfer-4090
    title: NInfer, 4090 fork
    formats: [bf16, fp32, int32, q4, q5, q6, q8, fp8]
    unverified: [nvfp4, t5] # the card has no FP4 units; which shapes take t5 is unknown
  - id: ninferkit
    title: serve, GPU
    formats: *formats
  - id: ninferkit-cpu
    title: serve, CPU
    formats: *formats

# Short names of formats, for this file and for messages.
formats:
  q4_g64_fp16: q4
  q5_g64_fp16: q5
  q6_g64_fp16: q6
  q8_g32_fp16: q8
  fp8_e4m3fn_row_bf16: fp8
  t5_g128_fp16: t5

features:
  - {engine: ninfer-4090, name: ternary weights (t5_g128_fp16), formats: [t5]}
  - engine: ninfer-4090
    name: 8-bit activations in the prefill of q4 and q5 weights
    formats: [q4, q5]
    policy: AllowA8
    optional: true # NInfer accepts the policy and ignores it

# Text configs that rules can be limited to.
geometries:
  - name: 27B
    config:
      model_type: qwen3_5_text
      hidden_size: 5120
      vocab_size: 248320
      intermediate_size: 17408
      num_attention_heads: 24
      num_key_value_heads: 4
      head_dim: 256
      linear_num_key_heads: 16
      linear_key_head_dim: 128
      linear_num_value_heads: 48
      linear_value_head_dim: 128
  - name: 35B-A3B
    config:
      model_type: qwen3_5_moe_text
      hidden_size: 2048
      vocab_size: 248320
      num_experts: 256
      num_experts_per_tok: 8
      moe_intermediate_size: 512
      shared_expert_intermediate_size: 512
      num_attention_heads: 16
      num_key_value_heads: 2
      head_dim: 256
      linear_num_key_heads: 16
      linear_key_head_dim: 128
      linear_num_value_heads: 32
      linear_value_head_dim: 128

sections:
  - engines: [ninferkit]
    rules:
      - {in: [text], at_most: {head_dim: 256, linear_key_head_dim: 128, linear_value_head_dim: 128, linear_conv_kernel_dim: 4}}
      - {in: [dflash, dflash2], at_most: {head_dim: 256}}
      - in: [text/layers/*/moe/experts/*, mtp/layers/*/moe/experts/*]
        one_format: [[gate, up], [down]]

  - engines: [ninfer, ninfer-4090]
    checks: [geometry, config-keys, uncut, direct, auxiliaries]

  - engines: [ninfer, ninfer-4090]
    geometries: [27B]
    rules:
      - {in: [text], each: [token_embedding], runs: [bf16, q6, q8, fp8]}
      - {in: [text], each: [output_head], runs: [q6, q8, fp8], unverified: [any]}
      - {in: [text/layers/*/attention], fused: [[query, key, gate, value]], runs: [2 q4 + 2 q5, nvfp4, fp8, bf16]}
      - {in: [text/layers/*/gdn], fused: [[query, key, value, z]], runs: [2 q4 + 2 q5, nvfp4, fp8]}
      - {in: [text/layers/*/gdn], fused: [[a_projection, b_projection]], runs: [bf16, 1 bf16 + 1 bf16]}
      - {in: [text/layers/*], each: [attention/output, gdn/output], runs: [q4, q5, q8, nvfp4, fp8, bf16]}
      - {in: [text/layers/*/mlp], fused: [[gate, up]], runs: [q4, q8, nvfp4, fp8]}
      - {in: [text/layers/*/mlp], each: [down], runs: [q5, q8, nvfp4, fp8], unverified: [q4]}

      - in: [mtp/layers/*/attention]
        fused: [[query, key, gate, value]]
        runs: [q8]
        unverified: [one]
        also: {engine: ninfer-4090, runs: [2 q4 + 2 q5], feature: MTP attention as a q4 and a q5 object}
      - in: [mtp/layers/*/mlp]
        fused: [[gate, up]]
        runs: [q8]
        unverified: [one]
        also: {engine: ninfer-4090, runs: [q4]}
      - in: [mtp/layers/*]
        each: [attention/output, mlp/down]
        runs: [q8]
        unverified: [any]
        also: {engine: ninfer-4090, runs: [q5]}

  - engines: [ninfer, ninfer-4090]
    geometries: [35B-A3B]
    rules:
      - {in: [text], each: [token_embedding], runs: [bf16, q6, q8]}
      - {in: [text], each: [output_head], runs: [q6], unverified: [any]}
      - {in: [text/layers/*/attention], fused: [[query, key, gate, value]], runs: [q8]}
      - {in: [text/layers/*/gdn], fused: [[query, key, value, z]], runs: [q8]}
      - {in: [text/layers/*/gdn], fused: [[a_projection, b_projection]], runs: [bf16]}
      - {in: [text/layers/*], each: [attention/output, gdn/output], runs: [q8]}
      - {in: &moe [text/layers/*/moe, mtp/layers/*/moe], fused: [[router, shared_score]], runs: [bf16]}
      - {in: *moe, fused: [[experts/*/gate, experts/*/up], [experts/*/down]], runs: [q4 with q5, q4 with q6, q8 with q8]}
      - {in: *moe, fused: [[shared/gate, shared/up]], runs: [q8]}
      - {in: *moe, each: [shared/down], runs: [q8]}
      - {in: [mtp/layers/*/attention], fused: [[query, key, gate, value]], runs: [q8], unverified: [one]}
      - {in: [mtp/layers/*], each: [attention/output], runs: [q8], unverified: [any]}

  - engines: [ninfer, ninfer-4090]
    geometries: [27B, 35B-A3B]
    rules:
      - {in: [mtp], each: [input_projection], runs: [q8], unverified: [any]}
      - {in: [proposal], each: [head], runs: [q4], unverified: [any]}
      - {in: [proposal], equal: {rows: 131072}, unverified: [any]}

      - {in: [vision], equal: {hidden_size: 1152, intermediate_size: 4304}}
      - {in: [vision], each: [patch_embedding], runs: [q6], unverified: [any]}
      - {in: [vision/layers/*/attention], fused: [[query, key, value]], runs: [q4], unverified: [any]}
      - {in: [vision/layers/*/attention], fused: [[query_bias, key_bias, value_bias]], runs: [bf16], unverified: [any]}
      - {in: [vision/layers/*], each: [mlp/fc1], runs: [q4], unverified: [any]}
      - {in: [vision/layers/*], each: [attention/output, mlp/fc2], runs: [q5], unverified: [any]}
      - {in: [vision/merger], each: [fc1, fc2], runs: [q8], unverified: [any]}

      - {in: [dflash, dflash2], equal: {num_attention_heads: 32, num_key_value_heads: 8, head_dim: 128}}
      - {in: [dflash, dflash2], each: [feature_projection], runs: [q8], unverified: [any]}
      - {in: &drafters [dflash/layers/*, dflash2/layers/*], fused: [[attention/query, attention/key, attention/value]], runs: [q8]}
      - {in: *drafters, fused: [[mlp/gate, mlp/up]], runs: [q8], unverified: [any]}
      - {in: *drafters, each: [attention/context_key, attention/context_value, attention/output, mlp/down], runs: [q8], unverified: [any]}
      - {in: *drafters, each: [attention_conv/kernel_projection, mlp_conv/kernel_projection], runs: [bf16], unverified: [any]}
      - {in: [dflash2/candidate_selector], each: [hidden_projection], runs: [bf16], unverified: [any]}
