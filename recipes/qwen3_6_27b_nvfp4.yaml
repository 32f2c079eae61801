# yaml-language-server: $schema=recipe.schema.json
version: 1
description: Dense Qwen with NVFP4 layers imported from the source "quantized", and a Q8 embedding and head.
extends: qwen3_6_27b
rules:
  - match: text/{token_embedding,output_head}
    format: q8_g32_fp16

  - match: text/layers/*
    kind: projection
    except: "*/{a,b}_projection"
    optional: true # a model without linear layers has nothing to except
    format: nvfp4
    source: quantized
    activation_policy: AllowA4

  # These stay as the model has them.
  - &unquantized
    match: text/layers/*/attention/{query,key,gate,value}
    layers: 0-23
    optional: true
    format: bf16
    source: base
    activation_policy: A16Only
  - <<: *unquantized
    match: text/layers/*/attention/output
    layers: [3, 7]
  - <<: *unquantized
    match: text/layers/*/gdn/output
    layers: 4

build:
  sources:
    quantized: {required: an NVFP4 checkpoint of Qwen3.6-27B in compressed-tensors form}
  out: qwen3_6_27b_nvfp4.ninfer
