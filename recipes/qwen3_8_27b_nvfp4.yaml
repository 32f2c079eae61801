# yaml-language-server: $schema=recipe.schema.json
version: 1
description: Dense Qwen with NVFP4 MLPs and FP8 mixers and head, imported from the source "quantized".
extends: qwen3_8_27b
rules:
  # The norms too, since calibration may have moved scales into them.
  - match: text/*
    source: quantized
  - match: text/token_embedding
    source: base
    format: fp8_e4m3fn_row_bf16

  - match: text/*
    kind: projection
    except: "*/{a,b}_projection"
    optional: true # a model without linear layers has nothing to except
    format: fp8_e4m3fn_row_bf16
    method: import_encoded
    activation_policy: AllowA8
  - match: text/layers/*/gdn/{a,b}_projection
    optional: true
    separate: false
  - match: text/layers/*/mlp/*
    layers: 0-55
    format: nvfp4
    activation_policy: AllowA4

build:
  sources:
    quantized: {required: an NVFP4 and FP8 checkpoint of Qwen3.8-27B in compressed-tensors form}
  out: qwen3_8_27b_nvfp4.ninfer
